"""The `sitecustomize` of a recorded job: `launch` copies this file to a folder on its PYTHONPATH.

It imports nothing heavy, waits for the job's own `import torch`, and then loads the recorder by path, so
no other package of ours becomes importable. Every Python that the job starts runs it, whatever its age.
In a run of `torchwhy tune`, it first puts up the guard on the user's files.
"""

import os
import sys

TYPE_CHECKING = False  # Importing typing would slow every Python that the job starts.
if TYPE_CHECKING:
    from typing import Any

PACKAGE = "_torchwhy_record"


def _load(name: str) -> "Any":
    import importlib.util

    if sys.version_info[:2] < (3, 10):  # noqa: UP036
        raise RuntimeError("the recorder needs Python 3.10 or newer")
    if PACKAGE not in sys.modules:
        spec = importlib.util.spec_from_file_location(PACKAGE, os.path.join(_settings()["package"], "__init__.py"))
        assert spec is not None and spec.loader is not None
        sys.modules[PACKAGE] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[PACKAGE])
    return importlib.import_module(PACKAGE + "." + name)


def _settings() -> "Any":
    import json

    return json.loads(os.environ["TORCHWHY_RECORD"])


def _attach(torch: object) -> None:
    try:
        _load("attach").attach(_settings())
    except Exception as error:
        sys.stderr.write(f"torchwhy: could not start recording ({error}). The job goes on.\n")


def _prepare_trial(finder: "_AfterImport") -> None:
    try:
        calls = _load("guard.calls").Calls(_load("guard.view").View(**_settings()["guard"]))
        calls.install()
        _load("guard.native").install(calls, finder.add)
        _load("trial.seeds").install(finder.add)
    except BaseException as error:  # Python would print this and run the job unguarded.
        sys.stderr.write(f"torchwhy: cannot guard your files ({error!r}), so the job was not run.\n")
        sys.stderr.flush()
        os._exit(1)


class _AfterImport:
    """Lets the other finders find a module, and acts once it has been imported."""

    def __init__(self) -> None:
        self._actions: dict[str, list[Any]] = {}
        self._searching: set[str] = set()

    def add(self, name: str, action: "Any") -> None:
        if name in sys.modules:
            action(sys.modules[name])
        else:
            self._actions.setdefault(name, []).append(action)

    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in self._actions or name in self._searching:
            return None
        import importlib.util

        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        # A loader that is a class or an archive serves other modules too, and must stay as it is.
        if spec is None or spec.loader is None or getattr(spec.loader, "name", None) != name:
            return spec
        loader = spec.loader

        def exec_module(module: object) -> None:
            del loader.exec_module
            loader.exec_module(module)  # type: ignore[arg-type]
            actions = self._actions.pop(name, [])
            if not self._actions:
                sys.meta_path[:] = [finder for finder in sys.meta_path if finder is not self]  # type: ignore[comparison-overlap]
            for action in actions:
                action(sys.modules.get(name, module))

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
        _finder = _AfterImport()
        sys.meta_path.insert(0, _finder)  # type: ignore[arg-type]
        if "TORCHWHY_TRIAL" in os.environ:
            _prepare_trial(_finder)
        _finder.add("torch", _attach)
    _run_shadowed_sitecustomize()
