"""Makes random changes to a few names, and prints each outcome."""

import os
import random
import shutil
from pathlib import Path

choose = random.Random(1).choice
PATHS = ["a.txt", "b.txt", "link.txt", "sub", "old", "new", "sub/one.txt", "sub/deep", "old/x", "new/deep/two.txt"]


def write(path, mode):
    with open(path, mode) as file:
        file.write(str(step))


ACTIONS = [
    lambda a, b: write(a, choose(["w", "a", "x", "r+"])),
    lambda a, b: Path(a).read_text(),
    lambda a, b: sorted(os.listdir(a)),
    lambda a, b: os.replace(a, b),
    lambda a, b: os.rename(a, b),
    lambda a, b: os.makedirs(a),
    lambda a, b: os.symlink(os.path.relpath(b, os.path.dirname(a) or "."), a) if "/" not in a else None,
    lambda a, b: choose([os.remove, os.rmdir, shutil.rmtree])(a),
]
for step in range(int(os.environ.get("STEPS", 600))):
    action, a, b = choose(range(len(ACTIONS))), choose(PATHS), choose(PATHS)
    try:
        print(step, action, a, b, ACTIONS[action](a, b))
    except OSError:
        print(step, action, a, b, "refused")
