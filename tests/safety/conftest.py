import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import gpu_cmsearch as cm
from tests.support.databases import World, write_table

ROOT = Path(__file__).parent.parent.parent


@pytest.fixture(scope="session")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("safety")
    world = World(300, 200)
    sequence, structure, queries = world.write(folder)
    for name in ("one", "two"):
        write_table(folder / f"{name}.tsv", "tmscore", [(name, world.ids[0], 0.8)])
    with cm.Database.build(
        folder / "db.h5", sequence_hits=sequence, structure_hits=structure
    ) as db:
        db.search(queries)  # Compiles the kernels, which a full disk could not keep.
    return folder


@pytest.fixture
def files(originals, tmp_path):
    """A database, its inputs, queries and two tables to add, in a folder of their own."""
    folder = shutil.copytree(originals, tmp_path / "files")
    paths = {path.stem: path for path in folder.iterdir()}
    tables = ["--sequence-hits", paths["sequence"], "--structure-hits", paths["structure"]]
    commands = {
        "build": ["build", paths["db"], *tables, "--neighbours", 5],
        "add": ["add", paths["db"], "--structure-hits", paths["one"]],
        "search": ["search", paths["db"], paths["queries"]],
    }

    def contents():
        return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}

    return SimpleNamespace(folder=folder, contents=contents, **paths, **commands)


@pytest.fixture
def start():
    """Start the command line, after some Python of the test's own."""
    processes = []

    def run(*arguments, first="", **options):
        code = f"{first}\nfrom gpu_cmsearch.cli.app import main\nmain()"
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | options
        env = {name: value for name, value in os.environ.items() if name != "PYTHONUNBUFFERED"}
        command = [sys.executable, "-c", code, *map(str, arguments)]
        processes.append(subprocess.Popen(command, cwd=ROOT, env=env, text=True, **streams))
        return processes[-1]

    yield run
    for process in processes:
        with process:
            process.kill()


@pytest.fixture
def paused(start):
    """Start a command, and return once its output is written but not yet in place.

    It goes on when its standard input is closed.
    """
    first = (
        "import os, signal, threading\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "def pause(_):\n"
        "    reader = threading.Thread(target=os.read, args=(0, 1), daemon=True)\n"
        "    reader.start()\n"
        "    print('paused', flush=True)\n"
        # Polled, since Python would never see a signal that came just before one endless read.
        "    while reader.is_alive(): reader.join(0.05)\n"
        "os.fsync = pause"
    )

    def run(*arguments):
        process = start(*arguments, first=first)
        assert process.stdout.readline() == "paused\n", process.stderr.read()
        return process

    return run
