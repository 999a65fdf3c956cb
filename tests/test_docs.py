"""Every example in the docs, run on stand-ins for the files that it names; and every link."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
import ranks
from builder import training_trace
from in_process import app, invoke
from markdown_it import MarkdownIt
from support import GPU_FIXTURES, ROOT

import torchwhy

PAGES = {path.name: path for path in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}
RUN_BY = {"library.md": "test_run.py", "tutorial.md": "test_lab.py"}  # these record real jobs
STORED_RUN = ROOT / "tests" / "fixtures" / "runs" / "format-1"  # examples/train.py on a GPU
COMMANDS = app.commands
MIB = 1 << 20

# What a synopsis leaves to its reader. The first pattern that fits wins.
PLACEHOLDERS = {
    r"(?<=--rank )N|(?<=--device )N": "0",
    r"\b(N|W|AMOUNT)\b": "2",
    r"\bLIST\b": "9-10",
    r"\bVIEW\b": "line",
    r"\bKEY\b": "calls",
    r"\bTEXT\b": "conv",
    r"\bOPTIONS\b": "--price 2",
    r"\bSCRIPT\b": "train.py",
    r"\bARGS\b": "--epochs 3",
    r"\bMODULE\b": "train",
    r"\bCOMMAND\.\.\.": "torchrun train.py",
}


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(PAGES[page].read_text(encoding="utf-8"))


def inline(page, *kinds):
    return [child for token in tokens(page) for child in token.children or [] if child.type in kinds]


def blocks(page):
    return [token for token in tokens(page) if token.type in ("fence", "code_block")]


def file_of(block):
    """The file of the project that a block of Python belongs in, which its first line names."""
    return (found := re.match(r"# (\S+\.py)\n", block.content)) and found[1]


# Stand-ins


def stored_run(path):
    shutil.copytree(STORED_RUN, path, dirs_exist_ok=True)


def generation(path):
    from test_generation import Loop, requests

    requests(Loop()).write(path)


STAND_INS = {
    r"PATH|before|after|baseline|new": stored_run,
    r"trace\.json": lambda path: training_trace(steps=8).write(path),
    r"trace\.json\.gz": lambda path: shutil.copy(GPU_FIXTURES / "input_loader.json.gz", path),
    r"traces/": lambda path: ranks.write(ranks.play(8, 3), path),
    r"snapshot\.pickle": lambda path: shutil.copy(STORED_RUN / "rank0.snapshot.pickle", path),
    r"examples/train\.py": lambda path: shutil.copytree(ROOT / "examples", path.parent),
    r"\w+\.py": lambda path: shutil.copy(ROOT / "examples" / "train.py", path),
}


def provide(names):
    for name in names:
        make = next((make for pattern, make in STAND_INS.items() if re.fullmatch(pattern, name)), None)
        if make and not Path(name).exists():
            make(Path(name))


class JobStarted(BaseException):
    """Ends a command that has accepted its arguments and wants to start the job. Other tests run those live."""


# Commands


def spelled_out(line):
    """A synopsis as commands: without its optional parts, and with each of them in turn."""
    optional = re.compile(r" \[(.*?)\]")
    lines = [optional.sub("", line)]
    for part in optional.finditer(line):
        before, after = optional.sub("", line[: part.start()]), optional.sub("", line[part.end() :])
        for choice in part[1].split(" | "):
            *flag, values = choice.split()
            lines += [f"{before} {' '.join(flag)} {value}{after}" for value in values.split("|")]
    text = "\n".join(lines)
    for placeholder, value in PLACEHOLDERS.items():
        text = re.sub(placeholder, value, text)
    return text


def commands_in(script):
    """bash reads the script, with three programs that only note their arguments. Any other is an error."""
    programs = "".join(
        f"{name}() {{ (IFS=$'\\t'; echo \"{name}$IFS$*\" >&3); }}\n" for name in ("torchwhy", "make", "pip")
    )
    done = subprocess.run(
        [shutil.which("bash"), "-euc", f"PATH=/nowhere; exec 3>&1\n{programs}{script}"],
        env={"GITHUB_STEP_SUMMARY": "summary.md"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, f"This block is neither commands nor listed in SHOWN:\n{script}{done.stderr}"
    return [line.split("\t") for line in done.stdout.splitlines()]


def output_of(*arguments):
    done = invoke(*arguments)
    assert done.exit_code == 0 and done.stdout.strip(), f"{arguments}: {done.output}"
    return done.stdout


def start_job(arguments):
    def refuse(*_, **__):
        raise JobStarted

    provide(word for word in arguments if word.endswith(".py"))
    with pytest.MonkeyPatch.context() as patch, pytest.raises(JobStarted):
        patch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)  # for torchrun
        patch.setattr(subprocess.Popen, "__init__", refuse)
        output_of(*arguments)
    if "-o" in arguments:
        stored_run(arguments[arguments.index("-o") + 1])


def run_commands(script):
    for command in commands_in("\n".join(map(spelled_out, script.splitlines()))):
        match command:
            case ["make", target]:
                assert f"\n{target}:" in (ROOT / "Makefile").read_text()
            case ["pip", "install", "."]:  # scripts/check_install.sh installs it for real
                assert (ROOT / "pyproject.toml").exists()
            case ["torchwhy", "run" | "tune" | "lab", *_]:
                start_job(command[1:])
            case ["torchwhy", "peak", *arguments]:  # takes seconds; test_efficiency.py runs it
                COMMANDS["peak"].make_context("peak", arguments)
            case ["torchwhy", *arguments]:
                provide(arguments)
                output_of(*arguments)
            case _:
                pytest.fail(f"Nothing here can run {command}.")


# Blocks that show a result


def wording(text):
    """Each line without its figures and bars."""
    return [" ".join(re.sub(r"[\d.,<]*\d|[█-▏]", "", line).split()) for line in text.splitlines()]


def check_session(shown):
    command, *lines = shown.splitlines()
    run_commands(command.removeprefix("$ "))
    # Too little of the stored run is unattributed for that row to show.
    expected = [line for line in wording("\n".join(lines)) if not line.startswith("unattributed")]
    assert wording(output_of("explain", STORED_RUN))[: len(expected)] == expected


def check_out_of_memory(shown):
    uses = {"optimizer_state": 72, "activations": 51, "parameters": 36, "gradients": 36}
    held = [("opt", "Adam", 72), ("model", "Sequential", 72), ("history", "list of 101, with autograd's graph", 50.5)]
    failure = {
        "requested_bytes": 2**47,
        "site": {"file": "leak.py", "line": 21, "source": "if step==100: torch.empty(2**45)"},
        "uses": {use: mib * MIB for use, mib in uses.items()},
        "variables": [{"name": name, "holds": holds, "bytes": int(mib * MIB)} for name, holds, mib in held],
    }
    stored_run("died")
    Path("died/rank0.out-of-memory.json").write_text(json.dumps(failure))
    assert shown in output_of("explain", "died")


def check_columns(shown):
    assert output_of("table", STORED_RUN, "--format", "csv").splitlines()[0] == shown.replace("\n", "")


def check_log(shown):
    log = json.loads((STORED_RUN / "rank0.detail0.log.json").read_text())
    keys = {*log, *log["lines"], *log["modules"], "tensors"}  # the stored run has no count of tensors
    assert set(re.findall(r'"(\w+)":', shown)) == keys


SHOWN = {"$ ": check_session, "Out of memory": check_out_of_memory, "name,": check_columns, '{"sites"': check_log}


@contextmanager
def slurm_cluster(cores, processes, memory, walltime):
    """One worker in this process stands in for the jobs."""
    from distributed import LocalCluster

    loopback = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=0, processes=False, protocol="tcp://", **loopback) as cluster:
        yield SimpleNamespace(scale=lambda jobs: cluster.scale(1), scheduler_address=cluster.scheduler_address)


@pytest.mark.parametrize("page", [page for page in PAGES if page not in RUN_BY and blocks(page)])
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "dask_jobqueue", SimpleNamespace(SLURMCluster=slurm_cluster))
    if page == "generation.md":
        generation(Path("PATH"))
    for block in blocks(page):
        if block.info != "python":
            check = next((check for start, check in SHOWN.items() if block.content.startswith(start)), run_commands)
            check(block.content)
        elif file_of(block):
            assert page == "findings.md", "Only the example of a rule is added to a copy of the project."
        else:
            provide(re.findall(r'"(.*?)"', block.content))
            exec(block.content, {"torchwhy": torchwhy})


@pytest.mark.parametrize(("page", "language"), [("library.md", "python"), ("tutorial.md", "sh")])
def test_the_live_examples_are_all_of_the_kind_that_their_tests_run(page, language):
    assert {block.info for block in blocks(page)} == {language}
    assert page in (ROOT / "tests" / RUN_BY[page]).read_text(encoding="utf-8")


def test_a_rule_can_be_added_as_described(tmp_path):
    shutil.copytree(ROOT / "src", tmp_path / "src")
    (tmp_path / "docs").mkdir()
    for file in ("scripts/write_docs.py", "tests/builder.py", "tests/test_rules.py"):
        (tmp_path / file).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / file, tmp_path / file)
    for block in blocks("findings.md"):
        with (tmp_path / file_of(block)).open("a", encoding="utf-8") as file:
            file.write(block.content)
    catalogue = tmp_path / "src/torchwhy/rules/catalogue.py"
    catalogue.write_text(catalogue.read_text().replace(" small-operators", " full-sort small-operators"))

    def python(*arguments):
        env = {**os.environ, "PYTHONPATH": "src", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
        return subprocess.run(
            [sys.executable, *arguments], cwd=tmp_path, env=env, capture_output=True, text=True
        ).stdout

    assert "3 passed" in python("-m", "pytest", "-k", "full-sort")
    python("scripts/write_docs.py")
    assert "Whole tensors are sorted" in (tmp_path / "docs" / "catalogue.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("block", ["torchwhy explain lost.json", "torchwhy run --fast train.py", "curl trace.json"])
def test_an_example_that_does_not_work_fails(block, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises((AssertionError, torchwhy.TorchwhyError)):
        run_commands(block)


# Running text


def test_commands_and_options_named_in_the_text_exist():
    flags = {
        name: {flag for option in command.params for flag in (*option.opts, *option.secondary_opts)}
        for name, command in COMMANDS.items()
    }
    flags[""] = flags["COMMAND"] = {"--help", *(option.opts[0] for option in app.params)}.union(*flags.values())
    for page in PAGES.keys() - {"benchmarks.md"}:  # its scripts have options of their own
        for span in inline(page, "code_inline"):
            if found := re.match(r"torchwhy (\w+)|(?=--[a-z])", span.content):
                assert set(re.findall(r"--[a-z][a-z-]*", span.content)) <= flags[found[1] or ""], (page, span.content)


def anchors(page):
    parsed = tokens(page)
    titles = [parsed[n + 1].content for n, token in enumerate(parsed) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_links_lead_somewhere_and_every_page_has_one():
    reached = {"README.md"}
    for page, path in PAGES.items():
        for link in inline(page, "link_open", "image"):
            address = link.attrs.get("href") or link.attrs["src"]
            if "://" not in address:
                file, _, anchor = address.partition("#")
                target = path.parent / file if file else path
                assert target.exists() and (not anchor or anchor in anchors(target.name)), f"{page}: {address}"
                reached.add(target.name)
    assert reached >= set(PAGES)
