"""Signals, full disks and closed pipes, on real processes."""

import os
import signal
import subprocess

import pytest

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")

FULL_DISK = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"


@pytest.mark.parametrize(
    ("command", "name"),
    [("build", "SIGTERM"), ("add", "SIGINT"), ("add", "SIGHUP"), ("search", "SIGINT")],
)
def test_a_signal_ends_quietly_and_changes_nothing(files, paused, command, name):
    before, number = files.contents(), getattr(signal, name)
    output = ["-o", files.folder / "hits.tsv"] * (command == "search")
    process = paused(*getattr(files, command), *output)
    process.send_signal(number)
    assert process.wait() == 128 + number
    assert "Traceback" not in process.stderr.read()
    assert files.contents() == before


def test_kills_leave_the_database_whole_and_no_pile_of_files(files, paused, cli):
    before = files.contents()
    for command in (files.build, files.add):
        process = paused(*command)
        process.kill()
        process.wait()
        after = files.contents()
        assert before.items() <= after.items()
        left = sorted(after.keys() - before.keys())
        assert sorted(name.rpartition(".")[2] for name in left) == ["lock", "partial"]
        assert all(name.startswith(".") for name in left)
    assert "201 proteins: 1 are new" in cli(*files.add).stderr
    assert files.contents().keys() == before.keys()


@pytest.mark.parametrize("command", ["build", "add", "search"])
def test_a_full_disk_is_named_and_changes_nothing(files, start, command):
    target = files.one if command == "search" else files.db
    before, output = files.contents(), ["-o", target] * (command == "search")
    process = start(*getattr(files, command), *output, first=FULL_DISK)
    assert process.communicate()[1].endswith(f"error: {target}: File too large\n")
    assert process.returncode == 1
    assert files.contents() == before


SWALLOWED = {
    "dropped in a finaliser": """
class Finalised:
    def __del__(self): signal.raise_signal(signal.SIGINT)
def interrupt():
    Finalised()
    for _ in range(3000): time.sleep(0.01)
""",
    "turned into another error": """
def interrupt():
    try: signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt: raise ImportError("as an extension module would")
""",
}


@pytest.mark.parametrize("how", SWALLOWED)
def test_ctrl_c_is_quiet_whatever_a_library_makes_of_it(start, how):
    first = (
        "import signal, time, gpu_cmsearch.runtime.backends as backends\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        f"{SWALLOWED[how]}\nbackends.describe_backends = interrupt"
    )
    process = start("info", first=first)
    assert (*process.communicate(), process.returncode) == ("", "", 130)


@pytest.mark.parametrize("command", ["search", "search -o /dev/stdout", "info"])
def test_a_reader_that_has_left_is_no_error(files, start, command):
    arguments = ["info", files.db] if command == "info" else files.search + command.split()[1:]
    process = start(*arguments)
    process.stdout.close()
    notes = process.stderr.read().lower()
    assert not any(word in notes for word in ("error", "exception", "pipe", "traceback")), notes


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_standard_output_on_a_full_disk_is_one_message(start):
    with open("/dev/full", "w") as full:
        process = start("--version", stdout=full)
    assert process.communicate()[1] == "error: No space left on device\n"
    assert process.returncode == 1


def test_a_signal_ends_a_search_whose_reader_has_stopped(files, start):
    """As in `search ... | less`."""
    process = start(*files.search, "--top", 200, "--max-evalue", "inf")
    process.stdout.read(100)
    with pytest.raises(subprocess.TimeoutExpired):
        process.wait(1)  # The pipe is full.
    process.terminate()
    assert process.wait(20) == 128 + signal.SIGTERM
