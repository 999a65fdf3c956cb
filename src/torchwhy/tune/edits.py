"""How to make a change by hand: in words, and as new text for the user's own lines. Files are only read."""

import ast
import contextlib
import os
import textwrap
import tokenize
from collections.abc import Callable, Iterator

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
_AT_THE_START = {
    "cudnn-benchmark": "torch.backends.cudnn.benchmark = True",
    "tf32": 'torch.set_float32_matmul_precision("high")',
}
CAUTIONS = {
    "anomaly-off": "A NaN will no longer stop the run.",
    "workers": "Workers have copies of the dataset, and miss changes that the loop makes to it within an epoch.",
    "persistent-workers": "Workers will not see changes made to the dataset between epochs.",
    "channels-last": "Tensor.view may then need to be Tensor.reshape, in code that these steps did not reach.",
}
_RENAMED_KEYS = "The wrapper puts _orig_mod. before the keys of state_dict(): save and load through that attribute."


class Advice:
    def __init__(self, fix: str, edits: Iterator[Edit | None], caution: str | None = None) -> None:
        self.fix = fix
        self.edits = list(dict.fromkeys(filter(None, edits)))
        self.caution = caution


class Editor:
    """Remembers its own edits to a call, so that a second change to it builds on the first."""

    def __init__(self, sites: dict[str, list[Site]], on_gpu: bool) -> None:
        self._sites = sites
        self._device = "cuda" if on_gpu else "cpu"
        self._lines: dict[str, list[str]] = {}

    def advise(self, name: str, value: Setting) -> Advice:
        advice = self._advise(name, value)
        advice.caution = advice.caution or CAUTIONS.get(name)
        return advice

    def _advise(self, name: str, value: Setting) -> Advice:
        models = self._sites.get("model", [])
        if keyword := _LOADER_KEYWORDS.get(name):
            loaders = self._sites.get("loader", [])
            loaders = [site for site in loaders if site.in_use] or loaders
            edits = (self._set(site, site.class_name, {keyword: value}, _LOADER_POSITIONS) for site in loaders)
            return Advice(f"Pass {keyword}={value} to the DataLoader{_made(loaders)}.", edits)
        if name == "optimizer":
            sites, other = self._sites.get("optimizer", []), "foreach" if value == "fused" else "fused"
            edits = (self._set(site, site.class_name, {str(value): True, other: None}, {}) for site in sites)
            return Advice(f"Pass {value}=True to the optimizer{_made(sites)}.", edits)
        if name == "anomaly-off":
            sites = self._sites.get("anomaly", [])
            return Advice(f"Switch off anomaly detection{_at(sites, ', set at')}.", map(self._anomaly_off, sites))
        if name == "threads" and (sites := self._sites.get("threads", [])):
            edits = (self._set(site, "set_num_threads", {"": value}, {"": 0}) for site in sites)
            return Advice(f"Call torch.set_num_threads({value}){_at(sites, ', in place of the call at')}.", edits)
        if name == "threads" or name in _AT_THE_START:
            code = _AT_THE_START.get(name, f"torch.set_num_threads({value})")
            return Advice(f"Put {code} before the loop.", (self._after_import(site, code) for site in models[:1]))
        called = " and ".join(dict.fromkeys(site.class_name for site in models)) or "the model"
        if name in ("inference-mode", "autocast"):
            context = "torch.inference_mode()"
            if name == "autocast":
                context = f'torch.autocast("{self._device}", torch.{value})'
            fix = f"Call {called} under `with {context}:`{_at(models, ', at')}."
            return Advice(fix, (self._wrap(site, context) for site in models))
        mode = "" if value == "default" else f'mode="{value}"'
        # Module.compile keeps the keys of a checkpoint, but does nothing for torch's own classes.
        is_wrapped = name == "compile" and any(site.is_torchs for site in models)
        code = f"{{0}} = torch.compile({{0}}{mode and ', '}{mode})" if is_wrapped else f"{{0}}.compile({mode})"
        if name == "channels-last":
            code = "{0}.to(memory_format=torch.channels_last)"
        fix = f"Add {code.format('model')} once {called} is built{_at(models, '; it is called at')}."
        return Advice(fix, (self._after_making(site, code) for site in models), _RENAMED_KEYS if is_wrapped else None)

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
        calls = (node for node in self._nodes(site) if isinstance(node, ast.Call) and _covers(node, site))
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
        node = self._statement(site, lambda each: _covers(each, site) and "backward(" not in ast.unparse(each))
        return self._rewrite(site, node, lambda text, pad: f"{pad}with {context}:\n{textwrap.indent(text, '    ')}")

    def _after_import(self, site: Site, code: str) -> Edit | None:
        def is_top_import(node: ast.stmt) -> bool:
            return isinstance(node, ast.Import | ast.ImportFrom) and not node.col_offset and node.lineno < site.line

        return self._rewrite(site, self._statement(site, is_top_import), lambda text, _: f"{text}\n{code}")

    def _after_making(self, site: Site, code: str) -> Edit | None:
        def assigns_model(node: ast.stmt) -> bool:
            return isinstance(node, ast.Assign) and any(ast.unparse(each) == site.variable for each in node.targets)

        line = code.format(site.variable)
        return self._rewrite(site, self._statement(site, assigns_model), lambda text, pad: f"{text}\n{pad}{line}")


def _covers(node: ast.stmt | ast.expr, site: Site) -> bool:
    return node.lineno <= site.line <= (node.end_lineno or 0)


def _shown(site: Site) -> str:
    relative = os.path.relpath(site.file)
    return site.file if relative.startswith("..") else relative


def _at(sites: list[Site], words: str) -> str:
    places = dict.fromkeys(f"{_shown(site)}:{site.line}" for site in sites)
    return f"{words} {', '.join(places)}" if places else ""


def _made(sites: list[Site]) -> str:
    return _at(sites, ", or to the library that makes it, at")
