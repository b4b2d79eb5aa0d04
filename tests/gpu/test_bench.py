"""The GPU benchmark's own logic, on the stand-in. Its times mean nothing here."""

import sys

import numpy as np
import pytest
from scipy.sparse import eye_array

from gpu_cmsearch.benchmark.workloads import Workload
from gpu_cmsearch.runtime import cuda as gpu
from tests.support.programs import random_sparse


@pytest.mark.filterwarnings("ignore:Sparse")
def test_the_peers_agree_with_us(emulated, monkeypatch, capsys):
    pytest.importorskip("torch")
    from bench import gpu_peers, gpu_propagate

    rng = np.random.default_rng(0)
    halves = [abs(random_sparse(rng, size, size)) for size in (110, 120)]
    job = Workload(
        *(h + h.T for h in halves), eye_array(110, 120, format="csr"), rng.permutation(20)
    )
    monkeypatch.setattr(gpu_peers.TorchSparse, "device", "cpu")
    settings = {
        "workload": lambda *_: job,
        "PEERS": (gpu_peers.TorchSparse, gpu_peers.Cholesky),
        "PEER_WIDTHS": (8, 64),
        "LARGE_NODES": 300,
        "LARGE_QUERIES": 5,
        "SECONDS": 0,
    }
    for name, value in settings.items():
        monkeypatch.setattr(gpu_propagate, name, value)
    assert gpu_propagate.main() == 0
    assert "queries/s" in capsys.readouterr().out

    monkeypatch.setattr(gpu_peers, "chebyshev", lambda *_: [1.0, 0.5])
    assert not gpu_propagate.compare(job)


def test_the_fasta_search_is_checked(emulated, monkeypatch, capsys):
    from bench import gpu_search

    # Backgrounds are slow to emulate, and have their own test. Other processes have no stand-in.
    build = gpu_search.Database.build
    on_cpu = lambda *a, **k: build(*a, **k | {"backend": "numpy"})  # noqa: E731
    monkeypatch.setattr(gpu_search.Database, "build", on_cpu)
    monkeypatch.setattr(gpu_search, "time_commands", lambda *_: None)
    monkeypatch.setattr(gpu_search, "SIZES", (40, 1))
    monkeypatch.setattr(gpu_search, "SECONDS", 0)
    assert gpu_search.main() == 0
    assert "TCUPS" in capsys.readouterr().out


def test_the_structures_are_checked(emulated, monkeypatch, capsys):
    from bench import gpu_structures

    monkeypatch.setattr(gpu_structures, "time_build", lambda _: None)
    monkeypatch.setattr(gpu_structures, "SIMULATED", {"families": 1, "members": 3})
    assert gpu_structures.main() == 0
    assert "3 chains, 3 hits" in capsys.readouterr().out


def test_without_a_device_the_command_says_so(monkeypatch):
    from bench.gpu import main

    monkeypatch.setattr(gpu, "has_driver", lambda: False)
    monkeypatch.setattr(sys, "argv", ["gpu"])
    with pytest.raises(SystemExit, match="no NVIDIA driver"):
        main()


def test_a_stage_reports_how_it_ended():
    from bench.gpu import run

    assert run([sys.executable, "-c", "pass"], 60) == "passed"
    assert run([sys.executable, "-c", "raise SystemExit(3)"], 60) == "FAILED"
    assert run([sys.executable, "-c", "import time; time.sleep(60)"], 0) == "OUT OF TIME"
