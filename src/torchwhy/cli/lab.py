from torchwhy.errors import TorchwhyError


def lab() -> None:
    """Run a guided experiment on this machine."""
    raise TorchwhyError("This command is not built yet.")
