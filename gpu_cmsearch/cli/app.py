"""The `gpu-cmsearch` program: one command for each module of `commands`."""

import gc
import os
import pkgutil
import signal
import sys
import threading
from importlib import import_module
from typing import Annotated, Any, NoReturn

import typer

from gpu_cmsearch.cli import commands
from gpu_cmsearch.cli.console import show_notes
from gpu_cmsearch.core.errors import CmsearchError
from gpu_cmsearch.core.version import __version__


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"gpu-cmsearch {__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Find a protein sequence's remote homologs among known structures.

    Start with `gpu-cmsearch demo`, which needs no files.
    """


def make_app(wanted: str = "") -> typer.Typer:
    """Return the program. If `wanted` is a command it has no other, and so starts sooner."""
    # Plain help: importing Rich's formatter would double the time that `--help` takes.
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    names = [module.name for module in pkgutil.iter_modules(commands.__path__)]
    for name in [wanted] if wanted in names else names:
        app.command(name)(import_module(f"{commands.__name__}.{name}").command)
    return app


class _Interruption:
    """Makes Ctrl-C, `kill` and a hang-up unwind the program, so that it removes what it began."""

    def __init__(self) -> None:
        self.number = 0
        for name in ("SIGINT", "SIGTERM", "SIGHUP"):
            number = getattr(signal, name, None)
            if number and signal.getsignal(number) != signal.SIG_IGN:  # As under `nohup`.
                signal.signal(number, self._stop)
        sys.unraisablehook = self._repeat

    def _stop(self, number: int, frame: object) -> NoReturn:
        self.number = number
        signal.signal(number, signal.SIG_DFL)  # A second one does not wait.
        raise KeyboardInterrupt

    def _repeat(self, dropped: Any) -> None:
        """Python drops an exception that is raised in a finaliser or in a callback from C."""
        if not self.number:
            sys.__unraisablehook__(dropped)
        elif dropped.exc_type is KeyboardInterrupt:
            signal.signal(self.number, self._stop)
            threading.Timer(0.05, signal.raise_signal, [self.number]).start()


def main() -> None:
    """Run the command line. An error that the user can act on is one message and status 1."""
    interruption = _Interruption()
    # The collector would spend 0.3 s of a short command on the libraries' own objects, which are
    # never garbage: while they are imported, and again at exit.
    gc.set_threshold(400_000)
    try:
        _run()
    except BaseException:
        if interruption.number:  # Whatever some library has made of the KeyboardInterrupt.
            sys.exit(128 + interruption.number)
        raise
    finally:
        gc.freeze()


def _run() -> None:
    try:
        try:
            with show_notes():
                make_app(*sys.argv[1:2])(prog_name="gpu-cmsearch")
        finally:
            _flush()
    except BrokenPipeError:  # The reader has all that it wants.
        sys.exit(1)
    except CmsearchError as error:
        sys.exit(f"error: {error}")
    except MemoryError as error:
        sys.exit(f"error: Out of memory. {error}")
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno else error
        sys.exit(f"error: {error.filename}: {reason}" if error.filename else f"error: {reason}")


def _flush() -> None:
    """Write what is left of the output now, when a failure can still be reported plainly."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python would try again.
        raise
