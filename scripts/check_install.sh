#!/usr/bin/env bash
# Installs torchwhy outside the checkout, from a built wheel and from a git URL, and has it do its main job.
# The new environment has no torch. The argument is a Python that has it.
set -euo pipefail
root="$(cd "$(dirname "$0")/.." && pwd)"
with_torch="$(realpath -s "$1")"
work="$(mktemp -d)"
trap 'rm -rf "$work"' EXIT
cd "$work"

"$with_torch" -m venv --without-pip env
pip=("$with_torch" -m pip --quiet --python env/bin/python)
cp -r "$root/tests/fixtures/runs/format-1" stored
cat >job.py <<'JOB'
import time, torch
model = torch.nn.Linear(8, 8)
for _ in range(14):
    model(torch.ones(8))
    time.sleep(0.03)
JOB

does_its_job() {
  env/bin/torchwhy explain stored | grep "^Input-bound"
  env/bin/torchwhy report stored -o report.html
  env/bin/python -c "import torchwhy; assert torchwhy.load('stored').host.height"
}

"${pip[@]}" wheel --no-deps --wheel-dir dist "$root"
"${pip[@]}" install --no-compile dist/*.whl
env/bin/python -c "import importlib.util; assert not importlib.util.find_spec('torch')"
does_its_job
env/bin/torchwhy run -o recorded -- "$with_torch" job.py 2>/dev/null | grep "job.py:5"

"${pip[@]}" install --no-deps --force-reinstall "git+file://$root"
does_its_job
