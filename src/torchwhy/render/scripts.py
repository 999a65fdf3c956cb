"""Joins a page's ES modules into one inline script: modules cannot import each other from inside one file."""

import base64
import hashlib
import re
from pathlib import Path

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "\./([\w.]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async )?(?:function|class|const) (\w+))", re.MULTILINE)


def linked(entry: Path) -> str:
    """Each module keeps a scope of its own, and follows those that it imports."""
    bodies: dict[str, str] = {}

    def add(name: str) -> None:
        if name in bodies:
            return
        source = entry.with_name(name).read_text(encoding="utf-8")
        for _, imported in _IMPORT.findall(source):
            add(imported)
        exports = ", ".join(exported for _, exported in _EXPORT.findall(source))
        body = _EXPORT.sub(r"\1", _IMPORT.sub(r'const \1 = modules["\2"];', source))
        bodies[name] = f'modules["{name}"] = (() => {{\n{body}return {{ {exports} }};\n}})();\n'

    add(entry.name)
    return "const modules = {};\n" + "".join(bodies.values())


def digest(script: str) -> str:
    """What a Content-Security-Policy names to allow this script and no other."""
    return f"sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}"
