from torchwhy.errors import TorchwhyError


def diff() -> None:
    """Say what changed between two recordings."""
    raise TorchwhyError("This command is not built yet.")
