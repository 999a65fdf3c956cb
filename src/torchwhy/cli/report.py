from torchwhy.errors import TorchwhyError


def report() -> None:
    """Write one HTML file that explains a recorded job and opens offline."""
    raise TorchwhyError("This command is not built yet.")
