from pathlib import Path
from typing import Annotated

import typer


def command(
    database: Annotated[Path | None, typer.Argument(metavar="[DB]", help="A database.")] = None,
) -> None:
    """Describe a database, and the devices found."""
    from gpu_cmsearch.runtime.backends import describe_backends

    sections = {}
    if database is not None:
        from gpu_cmsearch.database import Database

        with Database.open(database) as opened:
            sections = opened.describe()
    for title, facts in (sections | {"Devices": describe_backends()}).items():
        print(title)
        for name, value in facts.items():
            print(f"  {name:<27} {value:,}" if type(value) is int else f"  {name:<27} {value}")
