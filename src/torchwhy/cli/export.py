from torchwhy.errors import TorchwhyError


def export() -> None:
    """Write a repaired Chrome trace for Perfetto."""
    raise TorchwhyError("This command is not built yet.")
