"""What commands show: notes and progress on stderr, readable tables on stdout."""

import logging
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from gpu_cmsearch.runtime.atomic import atomic_file
from gpu_cmsearch.runtime.progress import Progress

_SECONDS_BETWEEN_LINES = 5.0


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def note(text: str) -> None:
    """Tell the user something that is not a result."""
    print(text, file=sys.stderr, flush=True)


@contextmanager
def show_notes() -> Iterator[None]:
    """Print what the library logs."""
    logger, handler = logging.getLogger("gpu_cmsearch"), _Notes()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)


@contextmanager
def show_progress(*, bars: bool = True) -> Iterator[Progress]:
    """Yield a `Progress` that draws bars on a terminal, or else prints a line now and then."""
    if not (bars and sys.stderr.isatty()):
        last = time.monotonic()

        def print_line(stage: str, done: int, total: int) -> None:
            nonlocal last
            if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
                last = time.monotonic()
                note(f"{stage}: {done:,} of {total:,}")

        yield print_line
        return

    import rich.console
    import rich.progress

    console = rich.console.Console(stderr=True)
    with rich.progress.Progress(console=console, transient=True, redirect_stdout=False) as display:
        task = display.add_task("", visible=False)
        yield lambda stage, done, total: display.update(
            task, description=stage, completed=done, total=total, visible=True
        )


@contextmanager
def open_output(path: Path | None) -> Iterator[BinaryIO]:
    """Yield standard output, or a file that appears only once it is complete."""
    if path is None:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    else:
        with atomic_file(path) as file:
            yield file


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]], *, left: int = 1) -> None:
    """Print aligned columns, the first `left` of them flush left. No cell is cut or wrapped."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        cells = enumerate(zip(line, widths, strict=True))
        print("  ".join(c.ljust(w) if i < left else c.rjust(w) for i, (c, w) in cells).rstrip())
