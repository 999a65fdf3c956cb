"""The `sitecustomize` of a recorded job: `launch` copies this file to a folder on its PYTHONPATH.

It imports nothing heavy, waits for the job's own `import torch`, and then loads the recorder by path, so
no other package of ours becomes importable. Every Python that the job starts runs it, whatever its age.
"""

import os
import sys

PACKAGE = "_torchwhy_record"


def _attach() -> None:
    try:
        import importlib.util
        import json

        if sys.version_info[:2] < (3, 10):  # noqa: UP036
            raise RuntimeError("the recorder needs Python 3.10 or newer")
        settings = json.loads(os.environ["TORCHWHY_RECORD"])
        path = os.path.join(settings["package"], "__init__.py")
        spec = importlib.util.spec_from_file_location(PACKAGE, path)
        assert spec is not None and spec.loader is not None
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[PACKAGE])
        importlib.import_module(PACKAGE + ".attach").attach(settings)
    except Exception as error:
        sys.stderr.write(f"torchwhy: could not start recording ({error}). The job goes on.\n")


class _TorchFinder:
    """Lets the other finders find torch, and attaches once it has been imported."""

    searching = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name != "torch" or self.searching:
            return None
        import importlib.util

        self.searching = True
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching = False
        # A loader that is a class or an archive serves other modules too, and must stay as it is.
        if spec is None or spec.loader is None or getattr(spec.loader, "name", None) != name:
            return spec
        loader = spec.loader

        def exec_module(module: object) -> None:
            del loader.exec_module
            loader.exec_module(module)  # type: ignore[arg-type]
            sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]  # type: ignore[comparison-overlap]
            _attach()

        loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec


def _run_shadowed_sitecustomize() -> None:
    this = sys.modules.pop("sitecustomize")
    try:
        import sitecustomize  # type: ignore[import-not-found] # noqa: F401
    except ImportError as error:
        if error.name != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", this)


if __name__ == "sitecustomize":
    sys.path[:] = [entry for entry in sys.path if entry != os.path.dirname(__file__)]
    if "TORCHWHY_RECORD" in os.environ:
        sys.meta_path.insert(0, _TorchFinder())  # type: ignore[arg-type]
    _run_shadowed_sitecustomize()
