"""Any database: python -m bench.copies DATA [--part PART]... [--plot FILE]

The parts are `copies`, `sizes`, `junk`, `crossed` and `scale`. On two cores the last takes half an
hour, and the others 20 minutes in all. It needs the extra `bench`.
"""

import tempfile
from pathlib import Path

import typer

from bench.copies import accuracy, scale
from gpu_cmsearch.report.figure import new_figure, save_figure

PLOTTED = {"copies": (accuracy.copies, 1), "sizes": (accuracy.sizes, 4), "junk": (accuracy.junk, 1)}


def main(
    data: Path, part: list[str] | None = None, plot: Path | None = None, seed: int = 0
) -> None:
    figure, axes = new_figure(2, 3, (4.8, 3.8))
    panels = [axes[0, 0], *axes[:, 1:].ravel(), axes[1, 0]]
    with tempfile.TemporaryDirectory() as scratch:
        for name, (run, count) in PLOTTED.items():
            own, panels = panels[:count], panels[count:]
            if not part or name in part:
                run(data, Path(scratch), seed, *own)
        if plot:
            save_figure(figure, plot)
        if not part or "crossed" in part:
            accuracy.crossed(data, Path(scratch), seed)
        if not part or "scale" in part:
            scale.near_copies(data, Path(scratch))
            scale.like_the_pdb(data, Path(scratch))


if __name__ == "__main__":
    typer.run(main)
