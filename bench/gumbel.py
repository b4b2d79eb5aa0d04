"""Gumbel fits on generated scores: `python -m bench.gumbel [--backend cupy] [--gigabytes 10]`.

With `--gigabytes`, a matrix of that size is written to the temporary folder, and the peak memory
of fitting it, and of calibrating it, is measured instead.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import h5py
import numpy as np

from bench.commands import run_program
from gpu_cmsearch import fit_gumbel
from gpu_cmsearch.benchmark.fits import LARGEST_ERROR, difference, scipy_fits
from gpu_cmsearch.benchmark.workloads import gumbel_scores
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.threads import thread_count, thread_map
from gpu_cmsearch.runtime.timing import best_run, timed
from gpu_cmsearch.statistics.gumbel.method import TOLERANCE

_FIT_FILE = """
import sys, h5py, gpu_cmsearch
assert gpu_cmsearch.fit_gumbel(h5py.File(sys.argv[1])["scores"], backend=sys.argv[2]).ok.all()
"""


def best(work, repeats=5):
    work()
    return best_run(work, np.inf, repeats)[0]


def numpy_newton(scores):
    """The kernel's steps on whole blocks, in float32 and in place."""
    origin = scores.min(axis=1)
    y = scores - origin[:, None]
    unit = y.mean(axis=1)
    y /= unit[:, None]
    beta = np.sqrt(np.vecdot(y, y) / y.shape[1] - 1) * np.float32(np.sqrt(6) / np.pi)
    terms = np.empty_like(y)
    while True:
        np.exp(np.multiply(y, -1 / beta[:, None], out=terms), out=terms)
        z = terms.sum(axis=1)
        terms *= y
        mean = terms.sum(axis=1) / z
        variance = np.vecdot(terms, y) / z - mean**2
        step = -(beta - 1 + mean) / (1 + variance / beta**2)
        change, beta = 1 / (beta + step) - 1 / beta, beta + step
        if (np.abs(step) <= TOLERANCE * beta).all():
            log_z = np.log(z / y.shape[1]) - change * mean
            return np.column_stack([origin - unit * beta * log_z, unit * beta])


def in_blocks(scores, rows, mapper, fit):
    blocks = (scores[start : start + rows] for start in range(0, len(scores), rows))
    return np.concatenate(list(mapper(fit, blocks)))


def check(fit, reference, name):
    """Print the largest relative difference from the first rows' (μ, scale)."""
    error = difference(fit, reference)
    print(f"largest relative difference from {name}: {error:.1e}")
    if not error < LARGEST_ERROR:
        sys.exit("The fits disagree.")


def on_cpu(scores):
    ours = partial(fit_gumbel, scores, backend="numpy")
    newton = partial(in_blocks, scores, mapper=thread_map, fit=numpy_newton)
    with ProcessPoolExecutor(thread_count()) as pool:
        in_blocks(scores[:64], 1, pool.map, scipy_fits)
        scipy_seconds, reference = timed(partial(in_blocks, scores, 64, pool.map, scipy_fits))
    times = {
        "fit_gumbel": best(ours),
        "fit_gumbel, tail=0.05": best(partial(ours, tail=0.05), 2),
        "the same steps in NumPy, threads": min(best(partial(newton, n), 2) for n in (8, 32, 128)),
        "a loop of SciPy fits, processes": scipy_seconds,
    }
    for name, seconds in times.items():
        print(f"{name:36}{seconds:8.3f} s{seconds / times['fit_gumbel']:8.1f}x")
    check(ours(), reference, "SciPy")
    check(ours(), newton(32), "NumPy")


def on_gpu(scores):
    import cupy
    import cupyx

    pinned = cupyx.empty_pinned(scores.shape, scores.dtype)
    pinned[:] = scores
    resident = cupy.empty(scores.shape, scores.dtype)

    def copy(source):
        resident.set(source)
        cupy.cuda.runtime.deviceSynchronize()

    times = {
        "copy from pinned memory": best(partial(copy, pinned)),
        "copy from ordinary memory": best(partial(copy, scores)),
        "fit, streamed from ordinary memory": best(partial(fit_gumbel, scores, backend="cupy")),
        "fit, resident": best(partial(fit_gumbel, resident, backend="cupy")),
    }
    for name, seconds in times.items():
        rate, share = scores.nbytes / seconds / 1e9, times["copy from pinned memory"] / seconds
        print(f"{name:36}{seconds * 1e3:9.2f} ms{rate:8.1f} GB/s{share:7.0%} of the pinned copy")
    reference = scipy_fits(scores[:100])
    for source in scores, resident:
        check(fit_gumbel(source, backend="cupy"), reference, "SciPy")


def peak_memory(gigabytes, backend):
    side = round((gigabytes * 1e9 / 4) ** 0.5)
    ids, block = [f"p{i}" for i in range(side)], gumbel_scores(64, side)
    with tempfile.TemporaryDirectory() as folder:
        matrix, labels, output = (Path(folder, name) for name in ("m.h5", "labels.tsv", "c.h5"))
        labels.write_text("".join(f"{name}\ta.{i % 1000}.1.1\n" for i, name in enumerate(ids)))
        with h5py.File(matrix, "w") as file:
            file["ids"] = ids
            scores = file.create_dataset("scores", (side, side), np.float32)
            for start in range(0, side, len(block)):
                scores[start : start + len(block)] = np.roll(block, start, axis=1)[: side - start]
        calibrate = ["calibrate", matrix, "--labels", labels, "-o", output, "--backend", backend]
        for name, arguments in {
            "fit_gumbel": ["-c", _FIT_FILE, matrix, backend],
            "calibrate": ["-m", "gpu_cmsearch", *calibrate],
        }.items():
            cost = run_program(sys.executable, *arguments)
            print(f"{name}, {side:,} x {side:,}: {cost}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", choices=["numpy", "cupy"], default="numpy")
    parser.add_argument("--size", type=int, default=10_288, help="rows, and scores in each")
    parser.add_argument("--gigabytes", type=float)
    options = parser.parse_args()
    print(get_backend(options.backend).describe(), flush=True)
    if options.gigabytes:
        peak_memory(options.gigabytes, options.backend)
    else:
        print(f"{options.size:,} x {options.size:,} float32 scores")
        (on_gpu if options.backend == "cupy" else on_cpu)(gumbel_scores(options.size, options.size))


if __name__ == "__main__":
    main()
