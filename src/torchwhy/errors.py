"""The one exception that bad input raises."""


class TorchwhyError(Exception):
    """Something the user can fix. The message is one line that says what, and how."""
