"""The public Python names. The command line calls the same functions."""
