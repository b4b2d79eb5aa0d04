"""Which backgrounds make an E-value, and how they are fitted. Light enough for `--help`."""

import math
from dataclasses import dataclass
from enum import Enum, StrEnum, auto

from gpu_cmsearch.core.choices import Preset, choose
from gpu_cmsearch.core.errors import InputError


class Partners(Enum):
    """The proteins whose scores form a background."""

    CALIBRATION_SET = auto()
    NON_HOMOLOGS = auto()
    DECOYS = auto()


class Scheme(StrEnum):
    QUERY = "query"
    SUBJECT_CALIBRATION = "subject-calibration"
    SUBJECT = "subject"
    MIXED_CALIBRATION = "mixed-calibration"
    MIXED = "mixed"
    QUERY_ALL = "query-all"
    BOTH_ALL = "both-all"
    DECOY = "decoy"

    @property
    def query_partners(self) -> Partners | None:
        """What the query's background is made of, if it has one."""
        return _PARTNERS[self][0]

    @property
    def subject_partners(self) -> Partners | None:
        """What a subject's background is made of, if it has one."""
        return _PARTNERS[self][1]

    @property
    def is_mixture(self) -> bool:
        """Whether each pair is fitted on the two backgrounds together."""
        return all(_PARTNERS[self])

    @property
    def needs_query_label(self) -> bool:
        """Whether the scheme takes the query's non-homologs, which a real search does not know."""
        return self.query_partners is Partners.NON_HOMOLOGS


_PARTNERS = {
    Scheme.QUERY: (Partners.CALIBRATION_SET, None),
    Scheme.SUBJECT_CALIBRATION: (None, Partners.CALIBRATION_SET),
    Scheme.SUBJECT: (None, Partners.NON_HOMOLOGS),
    Scheme.MIXED_CALIBRATION: (Partners.CALIBRATION_SET, Partners.CALIBRATION_SET),
    Scheme.MIXED: (Partners.CALIBRATION_SET, Partners.NON_HOMOLOGS),
    Scheme.QUERY_ALL: (Partners.NON_HOMOLOGS, None),
    Scheme.BOTH_ALL: (Partners.NON_HOMOLOGS, Partners.NON_HOMOLOGS),
    Scheme.DECOY: (Partners.CALIBRATION_SET, Partners.DECOYS),
}


@dataclass(frozen=True)
class Fitting:
    """How backgrounds are fitted and used, whatever the scheme.

    Attributes:
        tail: The share of each background that is fitted; the rest is censored. 1 fits all.
            The default was picked from five shares on a quarter of `scores4147.h5`'s queries.
        length_term: Scale a pair's expectation by m n over the background's mean m n.
        recentre: Shift a query's mean over the calibration set by the amount that such means fall
            short, in the database, of the means over all non-homologs that backgrounds take.
    """

    tail: float = 0.05
    length_term: bool = False
    recentre: bool = True

    def __post_init__(self) -> None:
        if not 0 < self.tail <= 1:
            raise InputError(f"The tail share must be above 0 and at most 1, not {self.tail}.")

    @classmethod
    def preset(cls, name: str) -> "Fitting":
        """Return the default, `sensitive`, or the complete fit of the `paper`."""
        if choose(Preset, name, "preset") == Preset.PAPER:
            return cls(tail=1.0, length_term=True, recentre=False)
        return cls()


@dataclass(frozen=True)
class Settings:
    """A scheme in full.

    Attributes:
        weight: How many times each of the query's scores counts in a mixture.
    """

    scheme: Scheme = Scheme.SUBJECT
    weight: float = 1.0
    fitting: Fitting = Fitting()

    def __post_init__(self) -> None:
        object.__setattr__(self, "scheme", choose(Scheme, self.scheme, "scheme"))
        if not 0 < self.weight < math.inf:
            raise InputError(f"The mixing weight must be a positive number, not {self.weight}.")
        if self.weight != 1 and not self.scheme.is_mixture:
            raise InputError(f"The scheme {self.scheme} mixes nothing, so it takes no weight.")

    @property
    def name(self) -> str:
        """The scheme, with its weight unless that is 1: `mixed x2`."""
        return str(self.scheme) if self.weight == 1 else f"{self.scheme} x{self.weight:g}"
