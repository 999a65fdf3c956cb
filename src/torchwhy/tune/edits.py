"""How to make a change by hand: in words, and as new text for the user's own lines. Files are only read."""

import ast
import contextlib
import os
import re
import textwrap
import tokenize
from collections.abc import Callable, Iterable
from typing import NamedTuple

from torchwhy.results.tuning import Edit, Setting
from torchwhy.tune.run_report import Site

_LOADER_KEYWORDS = {
    "workers": "num_workers",
    "prefetch": "prefetch_factor",
    "persistent-workers": "persistent_workers",
    "pin-memory": "pin_memory",
    "batch-size": "batch_size",
}
_LOADER_POSITIONS = {"batch_size": 1, "num_workers": 5, "pin_memory": 7}
# The line that makes a setting, and how a line that sets it otherwise begins.
_SETTINGS = {
    "cudnn-benchmark": ("torch.backends.cudnn.benchmark = True", r"[\w.]*cudnn\.benchmark ="),
    "tf32": (
        'torch.set_float32_matmul_precision("high")',
        r"[\w.]*(set_float32_matmul_precision\(|matmul\.(allow_tf32|fp32_precision) =)",
    ),
}
_CAUTIONS = {
    "autocast": "The model then returns bfloat16: compute the loss inside the block, or call .float() on the result.",
    "anomaly-off": "A NaN will no longer stop the run.",
    "workers": "Workers have copies of the dataset, and miss changes that the loop makes to it within an epoch.",
    "persistent-workers": "Workers will not see changes made to the dataset between epochs.",
    "channels-last": "Tensor.view may then need to be Tensor.reshape, in code that these steps did not reach.",
}

_Advised = tuple[str, Iterable[Edit | None]]


class Advice(NamedTuple):
    fix: str
    edits: list[Edit]
    caution: str | None


class Editor:
    """Remembers its own edits to a call, so that a second change to it builds on the first."""

    def __init__(self, sites: dict[str, list[Site]], on_gpu: bool) -> None:
        self._sites = sites
        self._models = sites.get("model", [])
        self._device = "cuda" if on_gpu else "cpu"
        self._lines: dict[str, list[str]] = {}

    def advise(self, name: str, value: Setting) -> Advice:
        if name in _LOADER_KEYWORDS:
            fix, edits = self._for_loaders(_LOADER_KEYWORDS[name], value)
        elif name == "optimizer":
            fix, edits = self._for_optimizers(str(value))
        elif name == "anomaly-off":
            sites = self._sites.get("anomaly", [])
            fix, edits = f"Switch off anomaly detection{_at(sites, ', set at')}.", map(self._anomaly_off, sites)
        elif name == "threads":
            fix, edits = self._for_threads(value)
        elif name in _SETTINGS:
            fix, edits = self._for_setting(*_SETTINGS[name])
        elif name == "inference-mode":
            fix, edits = self._for_context("torch.inference_mode()")
        elif name == "autocast":
            fix, edits = self._for_context(f'torch.autocast("{self._device}", torch.{value})')
        elif name == "channels-last":
            fix, edits = self._for_method("to(memory_format=torch.channels_last)")
        else:
            fix, edits = self._for_compile("" if value == "default" else f'mode="{value}"')
        return Advice(fix, list(dict.fromkeys(filter(None, edits))), _CAUTIONS.get(name))

    def _for_loaders(self, keyword: str, value: Setting) -> _Advised:
        loaders = self._sites.get("loader", [])
        loaders = [site for site in loaders if site.in_use] or loaders
        edits = [self._set(site, site.class_name, {keyword: value}, _LOADER_POSITIONS) for site in loaders]
        return f"Pass {keyword}={value} to the DataLoader{_made(loaders)}.", edits

    def _for_optimizers(self, form: str) -> _Advised:
        sites, other = self._sites.get("optimizer", []), "foreach" if form == "fused" else "fused"
        edits = [self._set(site, site.class_name, {form: True, other: None}, {}) for site in sites]
        return f"Pass {form}=True to the optimizer{_made(sites)}.", edits

    def _for_threads(self, count: Setting) -> _Advised:
        code = f"torch.set_num_threads({count})"
        if sites := self._sites.get("threads", []):
            edits = [self._set(site, "set_num_threads", {"": count}, {"": 0}) for site in sites]
            return f"Call {code}{_at(sites, ', in place of the call at')}.", edits
        return f"Put {code} before the loop.", [self._after_import(site, code) for site in self._models[:1]]

    def _for_setting(self, code: str, other_line: str) -> _Advised:
        edits: list[Edit | None] = []
        for site in self._models[:1]:
            other = self._statement(site, lambda node: re.match(other_line, ast.unparse(node)) is not None)
            if other is None or other.col_offset:  # One inside a block may never run.
                edits.append(self._after_import(site, code))
            edits.append(self._rewrite(site, other, lambda _, pad: pad + code))
        return f"Put {code} before the loop, after any line that sets it otherwise.", edits

    def _for_context(self, context: str) -> _Advised:
        fix = f"Call {self._model_names} under `with {context}:`{_at(self._models, ', at')}."
        return fix, [self._wrap(site, context) for site in self._models]

    def _for_method(self, call: str) -> _Advised:
        fix = f"Add model.{call} once {self._model_names} is built{_at(self._models, '; it is called at')}."
        return fix, [self._after_making(site, f"{site.variable}.{call}") for site in self._models]

    def _for_compile(self, mode: str) -> _Advised:
        if not any(site.is_torchs for site in self._models):
            return self._for_method(f"compile({mode})")
        # Module.compile does nothing for torch's own classes. A wrapper in the model's place would rename the keys
        # of its checkpoints, so the wrapper gets a name of its own.
        options = mode and f", {mode}"
        fix = (
            f"Make compiled = torch.compile(model{options}) once {self._model_names} is built, and call that instead"
            f"{_at(self._models, ' at')}. Go on saving and loading the model itself."
        )
        edits = [edit for site in self._models for edit in self._call_compiled(site, options)]
        return fix, edits if all(edits) else []

    @property
    def _model_names(self) -> str:
        return " and ".join(dict.fromkeys(site.class_name for site in self._models)) or "the model"

    def _nodes(self, site: Site) -> list[ast.AST]:
        with contextlib.suppress(OSError, SyntaxError, ValueError):
            if site.file not in self._lines:
                with tokenize.open(site.file) as file:
                    self._lines[site.file] = file.read().split("\n")
            return list(ast.walk(ast.parse("\n".join(self._lines[site.file]))))
        return []

    def _text(self, site: Site, node: ast.stmt | ast.expr) -> str:
        return "\n".join(self._lines[site.file][node.lineno - 1 : node.end_lineno])

    def _calls(self, site: Site, name: str) -> list[ast.Call]:
        calls = (node for node in self._nodes(site) if isinstance(node, ast.Call) and _covers(node, site.line))
        return [call for call in calls if ast.unparse(call.func).rpartition(".")[2] == name]

    def _set(self, site: Site, name: str, values: dict[str, Setting | None], positions: dict[str, int]) -> Edit | None:
        """Give arguments of each call of `name` these values. One whose value is None is only cleared, if it is set."""
        calls, cuts = self._calls(site, name), []
        for call in calls:
            given = {keyword.arg: keyword.value for keyword in call.keywords}
            arguments = [*call.args, *given.values()]
            # What is unpacked may hold the same argument.
            if not arguments or None in given or any(isinstance(each, ast.Starred) for each in call.args):
                return None
            for keyword, value in values.items():
                position = positions.get(keyword, len(call.args))
                old = call.args[position] if position < len(call.args) else given.get(keyword)
                if old is not None and (value is not None or ast.unparse(old) not in ("None", "False")):
                    cuts.append((*self._span(site, old), str(value)))
                elif old is None and value is not None:
                    end = self._end_of_arguments(site, call, arguments)
                    cuts.append((end, end, f", {keyword}={value}"))
        return self._replace(site, calls, cuts)

    def _span(self, site: Site, node: ast.expr) -> tuple[int, int]:
        """In the file's UTF-8 text, as ast counts columns."""
        ends = (node.lineno, node.col_offset), (node.end_lineno or 0, node.end_col_offset or 0)
        start, end = (self._line_start(site, line) + column for line, column in ends)
        return start, end

    def _line_start(self, site: Site, line: int) -> int:
        return sum(len(text.encode()) + 1 for text in self._lines[site.file][: line - 1])

    def _end_of_arguments(self, site: Site, call: ast.Call, arguments: list[ast.expr]) -> int:
        """After any brackets round the last one."""
        end = max(self._span(site, each)[1] for each in arguments)
        rest = "\n".join(self._lines[site.file]).encode()[end : self._span(site, call)[1] - 1]
        return end + rest.partition(b"#")[0].rfind(b")") + 1

    def _replace(self, site: Site, calls: list[ast.Call], cuts: list[tuple[int, int, str]]) -> Edit | None:
        if not cuts:
            return None
        first, last = min(call.lineno for call in calls), max(call.end_lineno or 0 for call in calls)
        before, origin = "\n".join(self._lines[site.file][first - 1 : last]), self._line_start(site, first)
        text = before.encode()
        for start, end, new in sorted(cuts, reverse=True):
            text = text[: start - origin] + new.encode() + text[end - origin :]
        after = text.decode()
        if after.count("\n") == before.count("\n"):
            self._lines[site.file][first - 1 : last] = after.split("\n")
        return Edit(_shown(site), first, before, after) if after != before else None

    def _anomaly_off(self, site: Site) -> Edit | None:
        if calls := self._calls(site, "detect_anomaly"):
            off = "torch.autograd.set_detect_anomaly(False)"
            return self._replace(site, calls, [(*self._span(site, call), off) for call in calls])
        return self._set(site, "set_detect_anomaly", {"mode": False}, {"mode": 0})

    def _statement(self, site: Site, matches: Callable[[ast.stmt], bool]) -> ast.stmt | None:
        """The last simple statement that matches and has its lines to itself."""
        found = [
            node
            for node in self._nodes(site)
            if isinstance(node, ast.stmt) and not hasattr(node, "body") and matches(node)
        ]
        node = max(found, key=lambda each: each.lineno, default=None)
        return node if node and not self._text(site, node).encode()[: node.col_offset].strip() else None

    def _rewrite(self, site: Site, node: ast.stmt | None, make: Callable[[str, str], str]) -> Edit | None:
        if node is None:
            return None
        before = self._text(site, node)
        return Edit(_shown(site), node.lineno, before, make(before, before[: node.col_offset]))

    def _wrap(self, site: Site, context: str) -> Edit | None:
        node = self._statement(site, lambda each: _covers(each, site.line) and "backward(" not in ast.unparse(each))
        return self._rewrite(site, node, lambda text, pad: f"{pad}with {context}:\n{textwrap.indent(text, '    ')}")

    def _after_import(self, site: Site, code: str) -> Edit | None:
        def is_top_import(node: ast.stmt) -> bool:
            return isinstance(node, ast.Import | ast.ImportFrom) and not node.col_offset and node.lineno < site.line

        return self._rewrite(site, self._statement(site, is_top_import), lambda text, _: f"{text}\n{code}")

    def _making(self, site: Site) -> ast.stmt | None:
        """The statement after which the model is ready. None if its name is set in several blocks, as by an `if`."""

        def assigns_model(node: ast.AST) -> bool:
            return isinstance(node, ast.Assign) and any(ast.unparse(each) == site.variable for each in node.targets)

        blocks = (getattr(node, field, None) for node in self._nodes(site) for field in ("body", "orelse", "finalbody"))
        found = [list(filter(assigns_model, block)) for block in blocks if isinstance(block, list)]
        if sum(map(bool, found)) != 1:
            return None
        lines = [node.lineno for block in found for node in block]
        line = max([each for each in lines if each < site.line] or lines)
        return self._statement(site, lambda node: node.lineno == line and assigns_model(node))

    def _after_making(self, site: Site, code: str) -> Edit | None:
        return self._rewrite(site, self._making(site), lambda text, pad: f"{text}\n{pad}{code}")

    def _call_compiled(self, site: Site, options: str) -> list[Edit | None]:
        making, name = self._making(site), f"compiled_{site.variable}"
        functions = (node for node in self._nodes(site) if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef))
        if not making or any(_covers(each, site.line) != _covers(each, making.lineno) for each in functions):
            return [None]  # The new name would not be known where the model is called.
        calls = [call for call in self._calls(site, str(site.variable)) if isinstance(call.func, ast.Name)]
        return [
            self._after_making(site, f"{name} = torch.compile({site.variable}{options})"),
            self._replace(site, calls, [(*self._span(site, call.func), name) for call in calls]),
        ]


def _covers(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or 0)


def _shown(site: Site) -> str:
    relative = os.path.relpath(site.file)
    return site.file if relative.startswith("..") else relative


def _at(sites: list[Site], words: str) -> str:
    places = dict.fromkeys(f"{_shown(site)}:{site.line}" for site in sites)
    return f"{words} {', '.join(places)}" if places else ""


def _made(sites: list[Site]) -> str:
    return _at(sites, ", or to the library that makes it, at")
