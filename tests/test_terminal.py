"""The command in a shell: completion, narrow and old terminals, pipes and closed streams."""

import subprocess
import sys
from pathlib import Path

import pytest
from builder import training_trace
from in_process import invoke
from support import GPU_FIXTURES, ROOT

import torchwhy

RUN, TRACE = ROOT / "tests/fixtures/runs/format-1", GPU_FIXTURES / "input_loader.json.gz"
READERS = [["explain", RUN], ["table", RUN], ["efficiency", RUN], ["diff", RUN, TRACE], ["what"]]


def shell(script, folder):
    training_trace().write(folder)
    program = f'torchwhy() {{ "{sys.executable}" -m torchwhy "$@"; }}; '
    return subprocess.run(["bash", "-c", program + script], cwd=folder, capture_output=True, text=True)


def test_the_version():
    assert invoke("--version").stdout == f"torchwhy {torchwhy.__version__}\n"


@pytest.mark.parametrize(("typed", "offered"), [("ex", ["explain", "export"]), ("table x --by k", ["kernel"])])
def test_completion_works_in_bash_once_installed(tmp_path, typed, offered):
    script = f"""
        export HOME=$PWD SHELL=/bin/bash PATH={Path(sys.executable).parent}:$PATH
        torchwhy --install-completion >&2; source ~/.local/share/bash-completion/completions/torchwhy
        COMP_WORDS=(torchwhy {typed}); COMP_CWORD={len(typed.split())}
        _torchwhy_completion torchwhy; echo ${{COMPREPLY[*]}}
    """
    assert shell(script, tmp_path).stdout.split() == offered


@pytest.mark.parametrize("command", READERS, ids=lambda command: command[0])
@pytest.mark.parametrize("encoding", ["ascii", "latin-1"])
def test_a_narrow_terminal_without_unicode_loses_no_sign(command, encoding):
    done = invoke(*command, charset=encoding, env={"COLUMNS": "40"})
    assert done.exit_code == 0 and done.stdout.count("\n") > 5 and "?" not in done.stdout
    assert [line for line in done.stdout.splitlines() if len(line) > 40 and " " in line.strip()] == []


def test_both_sides_of_a_diff_can_be_pipes(tmp_path):
    assert shell("torchwhy diff <(cat trace.json) <(gzip <trace.json)", tmp_path).stdout.startswith("The same")


def test_the_report_of_a_pipe_has_a_plain_name(tmp_path):
    shell("torchwhy report <(cat trace.json)", tmp_path)
    assert [path.name for path in tmp_path.glob("*.html")] == ["torchwhy.report.html"]


def test_closed_streams(tmp_path):
    assert shell("torchwhy explain trace.json 2>&-", tmp_path).stdout.startswith("Input-bound")
    assert "Traceback" not in shell("torchwhy explain trace.json >&-", tmp_path).stderr
