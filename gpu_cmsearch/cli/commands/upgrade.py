from pathlib import Path
from typing import Annotated

import typer

from gpu_cmsearch.cli import options as shared
from gpu_cmsearch.cli.console import note, show_progress
from gpu_cmsearch.core.choices import BackendName


def command(
    files: Annotated[
        list[Path], typer.Argument(metavar="FILE...", help="Databases or calibrations.")
    ],
    backend: shared.BackendOption = BackendName.AUTO,
) -> None:
    """Store older files in the current format.

    They work without this, but each run then makes again what they lack. A file is replaced whole
    or not at all, and earlier releases cannot read the result.
    """
    from gpu_cmsearch.database import upgrade

    with show_progress() as progress:
        for path in files:
            changed = upgrade(path, backend=backend, progress=progress)
            note(f"Upgraded {path}." if changed else f"{path} is up to date.")
