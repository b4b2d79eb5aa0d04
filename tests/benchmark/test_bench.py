"""The benchmark's logic. No time is asserted, and those of the emulated GPU mean nothing."""

import json
from itertools import product

import numpy as np
import pytest
from scipy.sparse import eye_array

import gpu_cmsearch as cm
from gpu_cmsearch.benchmark import hardware, suite
from gpu_cmsearch.benchmark.propagation import values_moved
from gpu_cmsearch.benchmark.suite import benchmark
from gpu_cmsearch.cli.app import make_app
from gpu_cmsearch.core.choices import Precision, Solver
from gpu_cmsearch.runtime import cuda as gpu
from gpu_cmsearch.solvers import direct
from gpu_cmsearch.solvers.cpu import CpuRunner
from gpu_cmsearch.solvers.program import Product, Program, Substitution
from gpu_cmsearch.statistics.gumbel import cpu as cpu_fits
from tests.support.databases import World

QUICK = ["--seconds", "0", "--precision", "float32", "--solver", "exact"]


@pytest.fixture(autouse=True)
def small(monkeypatch):
    monkeypatch.setattr(hardware, "_COPY_BYTES", 1 << 16)
    monkeypatch.setattr(suite, "_SCORES", dict.fromkeys(suite._SCORES, 2000))


@pytest.fixture
def run(capsys):
    def command(*arguments):
        make_app()(["bench", *map(str, arguments)], standalone_mode=False)
        return capsys.readouterr().out

    return command


def test_every_task_runs_and_agrees(backend):
    result = benchmark(sizes=[110], backends=[backend], seconds=0)
    [device] = result.devices
    cases = [(timing.task, timing.precision) for timing in result.timings]
    assert cases == list(product([*Solver, "gumbel"], Precision))
    for timing in result.timings:
        assert (timing.backend, timing.size, timing.agrees) == (backend, 110, True)
        assert (timing.bytes_moved is None) == (timing.task == "bartels-stewart")
        if timing.bytes_moved:
            reached = timing.bandwidth_share * device.bandwidth
            assert reached * timing.compute == pytest.approx(timing.bytes_moved)
    single, double = result.timings[-2:]
    assert (single.bytes_moved, double.bytes_moved) == (18 * 110 * 4, 18 * 110 * 8)


def test_a_gpu_is_timed_beside_the_cpu(cupy, run):
    text = run("--size", 110, *QUICK)
    rows = [line.split()[:2] for line in text.splitlines() if " float32 " in line]
    assert rows == [list(pair) for pair in product(["exact", "gumbel"], ["numpy", "cupy"])]
    assert "no working GPU" not in text


def test_without_a_gpu_it_says_so_and_writes_the_cpus_figures(run, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu, "has_driver", lambda: False)
    outputs = ["--json", tmp_path / "bench.json", "--plots", tmp_path / "figures"]
    text = run("--size", 200, "--size", 110, *QUICK, "--solver", "bartels-stewart", *outputs)
    written = json.loads((tmp_path / "bench.json").read_text())
    assert "no working GPU" in text
    assert "Every answer agrees" in text
    assert written["devices"][0]["name"] in text
    assert [timing["size"] for timing in written["timings"]] == [110] * 3 + [200] * 3
    assert all(f" {timing['rate']:,.0f} " in text for timing in written["timings"])
    assert (tmp_path / "figures" / "throughput.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(cm.BackendError, match="no NVIDIA driver"):
        run("--backend", "cupy")


def test_a_database_gives_the_networks(run, tmp_path):
    cm.Database.build(tmp_path / "db.h5", **World(150, 130).inputs()).close()
    text = run(tmp_path / "db.h5", *QUICK, "--backend", "numpy")
    assert "exact numpy float32 130" in " ".join(text.split())
    assert "Every answer agrees" in text
    with pytest.raises(cm.InputError, match="its own size"):
        run(tmp_path / "db.h5", "--size", 500)


def test_wrong_answers_fail_the_command(run, monkeypatch, capsys):
    top, fit = CpuRunner.top, cpu_fits.fit
    monkeypatch.setattr(CpuRunner, "top", lambda self, starts, *a: top(self, starts * 1.01, *a))
    monkeypatch.setattr(cpu_fits, "fit", lambda *arguments: fit(*arguments) * 1.001)
    with pytest.raises(cm.BackendError, match="exact on numpy, gumbel on numpy"):
        run("--size", 110, *QUICK, "--backend", "numpy")
    assert capsys.readouterr().out.count("WRONG") == 2


@pytest.mark.parametrize(("solvers", "cause"), [((), "slow"), (["bartels-stewart"], "components")])
def test_the_direct_solver_is_left_out_with_a_reason(monkeypatch, solvers, cause):
    monkeypatch.setattr(suite, "QUICK_DIRECT", 100)
    monkeypatch.setattr(direct, "MAX_COMPONENT", 2)
    result = benchmark(sizes=[110], solvers=solvers, backends=["numpy"], seconds=0)
    assert "bartels-stewart" not in {timing.task for timing in result.timings}
    [note] = result.notes
    assert cause in note


def test_traffic_counts_each_panel_once_a_step():
    steps = (
        Product(1, 0, 0, add=((1, -1.0),), spread=((2, 0.5),)),  # 10 + 7 (1 + 1 + 2)
        Product(2, None, add=((1, 1.0),)),  # 7 (1 + 1)
        Substitution(2, eye_array(7), np.ones(7)),  # 7 x 4
    )
    assert values_moved(Program((), (10, 7, 7), (), steps, 2, None, None)) == 38 + 14 + 28


@pytest.mark.parametrize(
    "options", [{"sizes": [5]}, {"sizes": [10**9]}, {"seconds": np.nan}, {"solvers": ["x"]}]
)
def test_bad_options_are_refused(options):
    with pytest.raises(cm.InputError):
        benchmark(**options)
