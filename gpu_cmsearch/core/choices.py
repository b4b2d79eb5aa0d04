"""The named choices of the public interface. Light enough for `--help` to import."""

from enum import StrEnum
from typing import TypeVar

from gpu_cmsearch.core.errors import InputError

Choice = TypeVar("Choice", bound=StrEnum)

CONFIDENT_EVALUE, LISTED_EVALUE = 0.1, 10.0
"""By default, the largest E-value of a domain or a template, and that of a listed hit."""


class BackendName(StrEnum):
    AUTO = "auto"
    CUPY = "cupy"
    NUMPY = "numpy"


class Solver(StrEnum):
    ITERATE = "iterate"
    TWO_STEP = "two-step"
    EXACT = "exact"
    BARTELS_STEWART = "bartels-stewart"


class Preset(StrEnum):
    SENSITIVE = "sensitive"
    PAPER = "paper"


class Format(StrEnum):
    TSV = "tsv"
    DOMAINS = "domains"
    BLAST = "blast"
    ALIGNMENTS = "alignments"
    HTML = "html"


class Precision(StrEnum):
    FLOAT32 = "float32"
    FLOAT64 = "float64"


def choose(choices: type[Choice], value: str, what: str) -> Choice:
    """Return the member called `value`, or raise an error that lists the members."""
    if value not in list(choices):
        raise InputError(f"Unknown {what} {value!r}: choose {', '.join(choices)}.")
    return choices(value)
