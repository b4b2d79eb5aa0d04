"""Making and saving a figure."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.runtime.atomic import atomic_path

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Figures = Iterator[tuple[str, "Figure"]]
"""What a module's `figures` yields: each one, with its name in the module's `FILE_STEMS`."""

_FORMATS = ("png", "pdf", "svg")


def new_figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (5.5, 4.2)
) -> tuple["Figure", Any]:
    """Return a figure and its (rows, columns) array of axes, each `size` inches wide and high."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def chance_figure(evalues: NDArray, counted: str) -> tuple["Figure", Any]:
    """Return a figure and its axes for false hits per query, which should equal the E-value."""
    figure, [[axes]] = new_figure()
    axes.fill_between(evalues, evalues / 2, evalues * 2, color="0.88", label="within 2x of E")
    axes.set(xscale="log", yscale="log", xlabel="E-value", ylabel=f"{counted} per query")
    axes.set_title("Chance hits, expected and found")
    return figure, axes


def figure_format(path: Path) -> str:
    """Return the format that a file's suffix names. Call it early to refuse a bad name early."""
    suffix = path.suffix.lower().removeprefix(".")
    if suffix not in _FORMATS:
        raise InputError(f"Cannot tell the format of {path}: end it in .{', .'.join(_FORMATS)}.")
    return suffix


def save_figure(figure: "Figure", path: Path) -> None:
    """Write a figure, whole or not at all."""
    with atomic_path(path) as partial:
        figure.savefig(partial, format=figure_format(path), dpi=130)


def plain(text: str) -> str:
    """Keep matplotlib from reading a user's text as mathematics."""
    return text.replace("$", r"\$")
