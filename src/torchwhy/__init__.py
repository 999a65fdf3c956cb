"""Tells you why your PyTorch program is slow. Names load on first use, so this import is cheap."""

from importlib import import_module

__version__ = "0.3.0"
__all__ = [
    "Comparison",
    "Efficiency",
    "Explanation",
    "Report",
    "Table",
    "TorchwhyError",
    "Trace",
    "critical_path",
    "diff",
    "efficiency",
    "explain",
    "export",
    "handler",
    "label",
    "load",
    "profile",
    "report",
    "table",
    "what",
]

TYPE_CHECKING = False  # typing itself is slow to import
if TYPE_CHECKING:
    from torchwhy.api.cycles import handler
    from torchwhy.api.diff import diff
    from torchwhy.api.export import export
    from torchwhy.api.labels import label
    from torchwhy.api.reading import critical_path, efficiency, explain, load, table
    from torchwhy.api.recording import profile
    from torchwhy.api.report import Report, report
    from torchwhy.api.shown import Efficiency, Explanation, Table
    from torchwhy.api.shown_comparison import Comparison
    from torchwhy.api.what import what
    from torchwhy.errors import TorchwhyError
    from torchwhy.trace.public import Trace

_HOMES = {
    "Comparison": "api.shown_comparison",
    "Efficiency": "api.shown",
    "Explanation": "api.shown",
    "Report": "api.report",
    "Table": "api.shown",
    "TorchwhyError": "errors",
    "Trace": "trace.public",
    "critical_path": "api.reading",
    "diff": "api.diff",
    "efficiency": "api.reading",
    "explain": "api.reading",
    "export": "api.export",
    "handler": "api.cycles",
    "label": "api.labels",
    "load": "api.reading",
    "load_ipython_extension": "api.magic",
    "profile": "api.recording",
    "report": "api.report",
    "table": "api.reading",
    "what": "api.what",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'torchwhy' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"torchwhy.{_HOMES[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
