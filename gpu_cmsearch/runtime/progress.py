"""How long jobs report progress. Notes for the user go to the `gpu_cmsearch` logger instead."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the units done, and the units in all."""


def silent(stage: str, done: int, total: int) -> None:
    """The default `Progress`, which reports nothing."""
