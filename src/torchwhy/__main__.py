from torchwhy.cli.main import main

main()
