"""The lines of the user's code at which a change would be made by hand."""

from __future__ import annotations

import os
import sys
from typing import Any

from ..patches import hide_from_dynamo
from ..user_code import nearest_user_frame

_MAX_SITES = 8


class Sites:
    def __init__(self) -> None:
        self.by_subject: dict[str, list[dict[str, Any]]] = {}
        self._by_dataset: dict[int, list[dict[str, Any]]] = {}

    def note_loader(self, loader: Any) -> None:
        # Libraries build a loader of their own from the user's, on the same dataset.
        self._by_dataset.setdefault(id(loader.dataset), []).append(self.note("loader", loader))

    def note_batch(self, dataset: object) -> None:
        """The loader of this dataset feeds the steps."""
        for site in self._by_dataset.pop(id(dataset), []):
            site["in_use"] = True

    def note(self, subject: str, thing: object = None) -> dict[str, Any]:
        """Note that the job is making, setting or calling this now."""
        frame = nearest_user_frame(sys._getframe())
        if frame is None:
            return {}
        # A subclass's constructor only passes on what it was given.
        while thing is not None and frame.f_back is not None and frame.f_code.co_name == "__init__":
            if frame.f_locals.get("self") is not thing:
                break
            frame = nearest_user_frame(frame.f_back) or frame.f_back
        names = {**frame.f_globals, **frame.f_locals} if thing is not None else {}
        site = {
            "file": os.path.abspath(frame.f_code.co_filename),
            "line": frame.f_lineno,
            "class_name": type(thing).__name__ if thing is not None else "",
            "is_torchs": getattr(getattr(thing, "forward", None), "__module__", "").startswith("torch.nn."),
            "variable": next((name for name, value in names.items() if value is thing and name != "self"), None),
        }
        known = self.by_subject.setdefault(subject, [])
        for earlier in known:
            if all(earlier[key] == site[key] for key in ("file", "line", "class_name")):
                return earlier
        if len(known) < _MAX_SITES:
            known.append(site)
        return site


hide_from_dynamo(Sites)
