"""The `%%torchwhy` cell magic. `%load_ext torchwhy` registers it."""

from typing import Any

from torchwhy.api.recording import Profile


def load_ipython_extension(shell: Any) -> None:
    def torchwhy(line: str, cell: str) -> Profile:
        """Record this cell and explain it. `%%torchwhy FOLDER` also keeps the run."""
        source = shell.transform_cell(cell)
        # Through IPython's cache, so that tracebacks and the recorder can find the cell's lines.
        code = shell.compile(source, shell.compile.cache(source, shell.execution_count), "exec")
        with Profile(line.strip() or None) as recorded:
            exec(code, shell.user_global_ns, shell.user_ns)
        return recorded

    shell.register_magic_function(torchwhy, magic_kind="cell")
