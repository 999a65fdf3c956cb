import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import torchwhy


@pytest.fixture
def explain(tmp_path):
    """Explains a built trace."""
    return lambda trace, **options: torchwhy.explain(trace.write(tmp_path), **options)


@pytest.fixture
def cli(tmp_path):
    """Runs the real command in a scratch folder."""

    def run(*arguments, env=None, **options):
        command = [sys.executable, "-m", "torchwhy", *map(str, arguments)]
        options = {"text": True, "cwd": tmp_path, "timeout": 300, **options}
        return subprocess.run(command, capture_output=True, env={**os.environ, **(env or {})}, **options)

    return run


@pytest.fixture
def run_job(cli, tmp_path):
    """Records a script into the folder `run`. Returns the finished command and the explanation."""

    def run(source, *arguments):
        (tmp_path / "job.py").write_text(textwrap.dedent(source))
        done = cli("run", "-o", "run", "job.py", *arguments)
        return done, torchwhy.explain(tmp_path / "run")

    return run


@pytest.fixture(scope="session")
def corpus():
    if not os.environ.get("TORCHWHY_CORPUS"):
        pytest.skip("TORCHWHY_CORPUS does not name a folder of real traces")
    return Path(os.environ["TORCHWHY_CORPUS"])
