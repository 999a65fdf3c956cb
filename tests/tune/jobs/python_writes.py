"""Changes the files in its folder in every usual way, and prints what it reads back."""
# ruff: noqa: SIM115

import glob
import gzip
import io
import logging
import logging.handlers
import mmap
import multiprocessing
import os
import pickle
import shelve
import shutil
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from pathlib import Path


def append(text):
    with open("children.log", "a") as file:
        file.write(text)


def attempt(action, *arguments):
    try:
        action(*arguments)
    except OSError as error:
        print(type(error).__name__)


def show():
    for folder, folders, names in os.walk("."):
        folders.sort()
        for path in sorted(Path(folder, name) for name in names if not name.startswith(("shelf", "data.db"))):
            is_archive = path.suffix in (".gz", ".zip", ".tar")
            print(path, path.is_symlink(), is_archive or (path.exists() and path.read_bytes()))


def main():
    with open("a.txt", "w") as file:
        file.write(file.name)
    Path("b.txt").open("a").write("+")
    with open("c.txt", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:1] = b"M"
    os.write(os.open("d.txt", os.O_WRONLY | os.O_APPEND), b"+")
    io.FileIO("e.txt", "w").write(b"raw")
    os.truncate("f.txt", 2)
    os.chmod("g.txt", 0o600)
    Path("g.txt").touch()
    os.link("h.txt", "hard.txt")
    Path("hard.txt").write_text("through a hard link")
    Path("link.txt").write_text("through a link")
    Path("linked_folder/one.txt").write_text("through a linked folder")
    os.symlink("i.txt", "new_link.txt")
    Path("new_link.txt").write_text("through a new link")
    Path("sub/../j.txt").write_text("through the parent")
    Path("k.txt").unlink()
    os.rename("l.txt", "m.txt")
    Path("m.txt").open("a").write("+")
    with tempfile.NamedTemporaryFile("w", dir=".", delete=False) as file:
        file.write("atomic")
    os.replace(file.name, "n.txt")
    with tempfile.TemporaryDirectory() as folder:
        shutil.move("o.txt", folder)
        os.symlink(os.path.abspath("p.txt"), f"{folder}/p")
        Path(folder, "p").write_text(Path(folder, "o.txt").read_text())
        shutil.copy2(f"{folder}/o.txt", "q.txt")
    show()
    shutil.copytree("sub", "copy")
    os.rename("sub", "moved")
    Path("moved/deep/two.txt").open("a").write("+")
    shutil.rmtree("old")
    os.makedirs("old/new")
    for action, *arguments in [(open, "a.txt", "x"), (os.remove, "k.txt"), (os.rmdir, "moved"), (os.mkdir, "copy")]:
        attempt(action, *arguments)
    attempt(open, "sub/one.txt", "w")
    print(sorted(glob.glob("**/*.txt", recursive=True)), sorted(Path("moved").rglob("*")))

    logging.basicConfig(handlers=[logging.handlers.RotatingFileHandler("train.log", maxBytes=20, backupCount=2)])
    for number in range(3):
        logging.error("line %d", number)
    with gzip.open("x.gz", "wt") as file:
        file.write("packed")
    with zipfile.ZipFile("x.zip", "w") as archive, tarfile.open("x.tar", "w") as tar:
        archive.write("a.txt")
        tar.add("moved")
    print(gzip.open("x.gz").read(), zipfile.ZipFile("x.zip").namelist(), tarfile.open("x.tar").getnames())
    for name in ("data.db", "file:data.db?mode=rw"):
        with sqlite3.connect(name, uri=True) as database:
            database.execute("insert into runs values (2)")
    print(sqlite3.connect("file:data.db?mode=ro", uri=True).execute("select * from runs").fetchall())
    with shelve.open("shelf") as shelf:
        shelf["key"] = 1
    print(dict(shelve.open("shelf")), pickle.loads(pickle.dumps(open)) is open)

    for method in ("fork", "spawn"):
        child = multiprocessing.get_context(method).Process(target=append, args=(method,))
        child.start()
        child.join()
    subprocess.run([sys.executable, "-c", "open('children.log', 'a').write('child')"], check=True)
    start = os.getcwd()
    os.chdir("old/new")
    Path("../../r.txt").write_text(os.path.relpath(os.getcwd(), start))
    os.chdir(start)
    show()


if __name__ == "__main__":
    main()
