import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.runtime.threads import split
from gpu_cmsearch.similarity.sequence import compare_sequences
from gpu_cmsearch.similarity.structure import compare_structures
from tests.support.proteins import make_families, sequences

CHAINS = make_families(11, 3, lengths=(50, 60))
FEW = sequences(make_families(2, 3))


class Counting:
    """A mapper that counts its blocks, and is interrupted after `limit` of them."""

    def __init__(self, limit=None):
        self.limit, self.count = limit, 0

    def __call__(self, work, items):
        for item in items:
            if self.count == self.limit:
                raise KeyboardInterrupt
            self.count += 1
            yield work(item)


def rows(hits):
    return hits.ids, *(a.tolist() for a in (hits.query, hits.target, hits.value, hits.ranges))


def by_sequence(proteins=FEW, **options):
    return rows(compare_sequences(proteins, proteins, **options))


def by_structure(proteins=CHAINS, **options):
    return rows(compare_structures(proteins, **options))


@given(st.lists(st.integers(1, 50)), st.integers(1, 100))
def test_split_covers_everything_within_the_budget(costs, budget):
    runs = [costs[run] for run in split(costs, budget)]
    assert [cost for run in runs for cost in run] == costs
    assert all(run and sum(run[:-1]) < budget for run in runs)


@pytest.mark.parametrize("compare", [by_sequence, by_structure])
def test_resuming_does_only_the_rest(tmp_path, compare):
    whole, rest, reports = Counting(), Counting(), []
    expected = compare(mapper=whole)
    with pytest.raises(KeyboardInterrupt):
        compare(checkpoint=tmp_path, mapper=Counting(2))
    found = compare(checkpoint=tmp_path, mapper=rest, progress=lambda *r: reports.append(r))
    assert found == expected
    assert rest.count == whole.count - 2
    assert reports[-1][1] == reports[-1][2] > 0


def test_changed_input_never_gets_old_results(tmp_path):
    edited = FEW | {"f0_m0": FEW["f0_m0"][::-1]}
    assert by_sequence(checkpoint=tmp_path) != by_sequence(edited)
    assert by_sequence(edited, checkpoint=tmp_path) == by_sequence(edited)
    bent = CHAINS | {"f0_m0": Chain(CHAINS["f0_m0"].sequence, CHAINS["f0_m0"].xyz * 1.02)}
    assert by_structure(checkpoint=tmp_path) != by_structure(bent)
    assert by_structure(bent, checkpoint=tmp_path) == by_structure(bent)


def test_a_damaged_block_is_computed_again(tmp_path):
    expected = by_sequence(checkpoint=tmp_path, mapper=map)
    for size, path in zip((0, 20, -3), tmp_path.glob("*/*.npy"), strict=False):
        path.write_bytes(path.read_bytes()[:size])
    again = Counting()
    assert by_sequence(checkpoint=tmp_path, mapper=again) == expected
    assert again.count == 3


UNGUARDED_SCRIPT = """
import signal, sys
from pathlib import Path
from gpu_cmsearch.similarity.structure import compare_structures
from tests.support.proteins import make_families

signal.signal(signal.SIGINT, signal.default_int_handler)
print("started", flush=True)
try:
    compare_structures(
        make_families(8, 4, lengths=(150, 160)),
        checkpoint=Path(sys.argv[1]),
        progress=lambda stage, done, total: print(done, flush=True),
    )
except KeyboardInterrupt:
    sys.exit(130)
"""


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_workers_end_with_an_unguarded_script_which_then_resumes(tmp_path):
    (tmp_path / "script.py").write_text(UNGUARDED_SCRIPT)
    done = 0
    for stop, number in ((os.kill, signal.SIGKILL), (os.killpg, signal.SIGINT)):
        with subprocess.Popen(
            [sys.executable, tmp_path / "script.py", tmp_path / "blocks"],
            env=os.environ
            | {"PYTHONPATH": str(Path(__file__).parents[2]), "NUMBA_NUM_THREADS": "2"},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as script:
            assert script.stdout.readline() == "started\n"
            assert int(script.stdout.readline()) >= done
            done = int(script.stdout.readline())
            workers = psutil.Process(script.pid).children(recursive=True)
            stop(script.pid, number)
            rest, errors = script.communicate(timeout=60)
        assert done > 0
        assert len(workers) >= 2
        assert "started" not in rest
        assert "Traceback" not in errors
        deadline = time.monotonic() + 30
        while any(map(is_alive, workers)) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert not any(map(is_alive, workers))
    assert (script.returncode, errors) == (130, "")
    assert np.load(next(tmp_path.glob("blocks/*/0.npy")))["value"].min() > 0
