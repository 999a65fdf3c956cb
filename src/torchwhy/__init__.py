"""Tells you why your PyTorch program is slow. Names load on first use, so this import is cheap."""

from importlib import import_module

__version__ = "0.1.0"
__all__ = ["Explanation", "Table", "TorchwhyError", "Trace", "explain", "load", "table"]

TYPE_CHECKING = False  # typing itself is slow to import
if TYPE_CHECKING:
    from torchwhy.api.reading import explain, load, table
    from torchwhy.api.shown import Explanation, Table
    from torchwhy.errors import TorchwhyError
    from torchwhy.trace.public import Trace

_HOMES = {
    "Explanation": "api.shown",
    "Table": "api.shown",
    "TorchwhyError": "errors",
    "Trace": "trace.public",
    "explain": "api.reading",
    "load": "api.reading",
    "table": "api.reading",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'torchwhy' has no attribute {name!r}")
    return getattr(import_module(f"torchwhy.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
