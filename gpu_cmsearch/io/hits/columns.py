"""What columns are called, what their values mean, and which of them to use."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.core.limits import brief
from gpu_cmsearch.io.delimited import column_key, find_column
from gpu_cmsearch.io.text import Text

Side = Literal["sequence", "structure"]

DEFAULT_COLUMNS = (
    "query target identity alnlen mismatch gapopen qstart qend tstart tend evalue bits"
)

# Each role's names in BLAST, DIAMOND, MMseqs2, Foldseek, US-align and spreadsheets, best first.
_NAMES = {
    "query": "query qseqid queryid qaccver queryaccver qacc queryacc queryname qid pdbchain1 "
    "queryseqid queryprotein id1 protein1",
    "target": "target sseqid subjectid saccver subjectaccver sacc subjectacc targetid targetname "
    "subject subjectname tid hit hitid template pdbchain2 subjectseqid targetprotein id2 protein2",
    "evalue": "evalue evalues eval expect expectedvalue expectvalue ievalue",
    "pvalue": "pvalue pval",
    "prob": "prob probability",
    "percent": "probab probpercent probabilitypercent",
    "score": "score bits bitscore zscore z daliz rawscore",
    "tmscore": "tmscore tm meantmscore",
    "qtm": "qtmscore tm1 tmscore1 qtm",
    "ttm": "ttmscore tm2 tmscore2 ttm",
    "qstart": "qstart querystart startofalignmentinquery",
    "qend": "qend queryend endofalignmentinquery",
    "tstart": "tstart sstart targetstart subjectstart startofalignmentinsubject",
    "tend": "tend send targetend subjectend endofalignmentinsubject",
}
_ROLES = {role: names.split() for role, names in _NAMES.items()}
# The columns that hold an alignment, best first. MMseqs2's `qseq` and `tseq` are whole sequences.
_ALIGNMENTS = (
    ("cigar",),
    ("qaln", "taln"),
    ("qseqgapped", "sseqgapped"),
    ("querysequencewithgaps", "subjectsequencewithgaps"),
    ("queryseq", "subjectseq"),
    ("qseq", "sseq"),
)


class Meaning(NamedTuple):
    """A kind of value as a file writes it: from `least` to `most`, in units of 1 / `scale`."""

    kind: Kind
    words: str
    least: float
    most: float
    scale: float = 1.0


_LONGEST_LISTING = 200
_LARGEST = float(np.finfo(np.float64).max)
MEANINGS = {
    "evalue": Meaning(Kind.EVALUE, "an E-value", 0, _LARGEST),
    "pvalue": Meaning(Kind.PVALUE, "a P-value", 0, 1),
    "tmscore": Meaning(Kind.TMSCORE, "a TM-score", 0, 1.1),  # Foldseek's can pass 1 a little.
    "prob": Meaning(Kind.PROB, "a probability from 0 to 1", 0, 1),
    "percent": Meaning(Kind.PROB, "a probability in percent", 0, 100, 100),
    "score": Meaning(Kind.SCORE, "a score", -_LARGEST, _LARGEST),
    "lol": Meaning(Kind.SCORE, "a LoL score", -_LARGEST, 1.1),
}
_PREFERENCE = {
    "sequence": ("evalue", "prob", "percent", "pvalue", "score", "tmscore"),
    "structure": ("tmscore", "evalue", "prob", "percent", "pvalue", "score"),
}


class Request(NamedTuple):
    """The caller's side and options: see `read_hits`."""

    side: Side
    columns: str | None
    score: str | None
    evalues: bool = False

    def option(self, name: str) -> str:
        """Name an option in a message."""
        return f"--{name} (in build, also --{self.side}-{name})"


class Reading(NamedTuple):
    """A file's hits, and for the user the name of its format and of the value taken.

    `bad_lines` are those whose alignment could not be used.
    """

    hits: Hits
    form: str
    column: str
    bad_lines: Sequence[int] | NDArray[np.int64] = ()


@dataclass(frozen=True)
class Value:
    """The columns whose mean is a hit's value, and what it means."""

    at: tuple[int, ...]
    name: str
    meaning: Meaning
    evalue_at: int | None = None  # A column of E-values to keep beside a value of another kind.

    def __str__(self) -> str:
        if column_key(self.name) == self.meaning.kind == Kind.EVALUE:
            return "E-values"
        return f"{self.name} as {self.meaning.words}"

    def compute(
        self, cells: Sequence[NDArray[np.float64]], fail: Callable[[int, str], InputError]
    ) -> NDArray[np.float64]:
        """Check the numbers of the columns `at` and combine them. `fail` is given a bad row."""
        kind, words, least, most, scale = self.meaning
        for column in cells:
            good = (column >= least) & (column <= most)
            if not good.all():
                row = int(good.argmin())
                hint = ""
                if self.meaning == MEANINGS["prob"] and 1 < column[row] <= 100:
                    hint = " If the column is in percent, give --score percent."
                raise fail(row, f"{self.name} is {column[row]:g}, which is not {words}.{hint}")
        value = np.add.reduce(cells) / (scale * len(cells))
        return np.minimum(value, 1) if kind == Kind.TMSCORE else value


def find(keys: Sequence[str], role: str) -> int | None:
    """Return the column that has a role, given each column's `column_key`."""
    return find_column(keys, _ROLES.get(role, ()))


def find_alignment(keys: Sequence[str]) -> tuple[int, ...]:
    """Return the column of CIGARs, or the query's and the target's of gapped letters, or none."""
    names = next((names for names in _ALIGNMENTS if set(names) <= set(keys)), ())
    return tuple(map(keys.index, names))


def names_ids(keys: Sequence[str]) -> bool:
    """Tell whether columns include the query and the target."""
    return find(keys, "query") is not None and find(keys, "target") is not None


def parse_columns(columns: str) -> list[str]:
    """Split `--columns` as BLAST (`6 std qlen`) or MMseqs2 (`query,target,evalue`) takes it."""
    names = [name.strip() for name in columns.split(",")] if "," in columns else columns.split()
    if names[:1] in (["6"], ["7"], ["10"]):
        names = names[1:] or ["std"]
    names = [n for name in names for n in (DEFAULT_COLUMNS.split() if name == "std" else [name])]
    if not names_ids([column_key(name) for name in names]):
        raise InputError(
            f"--columns {brief(columns)!r} must name the query (query, qseqid) and the target "
            "(target, sseqid)."
        )
    return names


def choose_value(
    text: Text, names: Sequence[str], request: Request, native: str | None = None
) -> Value:
    """Pick among the columns `names` by `--score`, or else by the side.

    A format whose columns have fixed meanings gives its default meaning as `native`.
    """
    keys = [column_key(name) for name in names]
    offered: dict[str, tuple[int, ...]] = {
        m: (found,) for m in MEANINGS if (found := find(keys, m)) is not None
    }
    qtm, ttm = find(keys, "qtm"), find(keys, "ttm")
    if qtm is not None and ttm is not None:
        offered["tmscore"] = (qtm, ttm)
    listed = listing(names)
    if request.score:
        at, meaning = _asked_for(request.score, keys, offered)
        if not at or (native and not _can_mean(keys[at[0]], meaning)):
            raise InputError(
                f"{text.path} has nothing for --score {request.score} among {listed}. In build, "
                "--sequence-score and --structure-score each apply to one side."
            )
    else:
        meaning = native or next((m for m in _PREFERENCE[request.side] if m in offered), "")
        if not meaning:
            raise InputError(
                f"{text.path} has no column known to hold an E-value, both TM-scores, a "
                f"probability or a score: {listed}. Name one with {request.option('score')} as "
                f"COLUMN=MEANING, where MEANING is one of {', '.join(MEANINGS)}."
            )
        at = offered[meaning]
    for i in (*at, find(keys, "query"), find(keys, "target")):
        if i is not None and keys.count(keys[i]) > 1:
            raise InputError(f"{text.path} has two columns called {brief(names[i])}: rename one.")
    name = " and ".join(brief(names[i]) for i in at)
    beside = find(keys, "evalue")
    if not request.evalues or MEANINGS[meaning].kind.sign > 0 or beside in at:
        beside = None
    return Value(at, f"the mean of {name}" if len(at) > 1 else name, MEANINGS[meaning], beside)


def listing(names: Sequence[str]) -> str:
    """List a table's columns, for a message."""
    listed = ", ".join(brief(name) for name in names if name)
    return listed if len(listed) <= _LONGEST_LISTING else listed[:_LONGEST_LISTING] + "..."


def usable_evalues(evalues: NDArray[np.float64]) -> NDArray[np.float64]:
    """Mark as absent what cannot be an E-value. Those beside the value are only shown."""
    return np.where(evalues >= 0, evalues, np.inf)


def _can_mean(key: str, meaning: str) -> bool:
    return key in _ROLES.get(meaning, ()) or (meaning == "tmscore" and key in ("tm1", "tm2"))


def _asked_for(
    score: str, keys: Sequence[str], offered: dict[str, tuple[int, ...]]
) -> tuple[tuple[int, ...], str]:
    """Return the columns, if there are any, and the meaning that `--score` asks for."""
    column, _, meaning = (column_key(part) for part in re.split("(=)", score + "=")[:3])
    if meaning:
        if meaning not in MEANINGS:
            raise InputError(f"--score {score}: the meaning is one of {', '.join(MEANINGS)}.")
        return ((keys.index(column),) if column in keys else ()), meaning
    role = next((role for role, names in _ROLES.items() if column in names), column)
    role = "tmscore" if role in ("qtm", "ttm") else role
    if column in keys and role not in MEANINGS:
        raise InputError(
            f"--score {score}: say what the column holds, as {score}=MEANING, where MEANING is "
            f"one of {', '.join(MEANINGS)}."
        )
    if column in keys:
        return (keys.index(column),), role
    if role in offered:
        return offered[role], role
    if role == "prob" and "percent" in offered:
        return offered["percent"], "percent"
    # A meaning given to a column that has another name: Foldseek's `evalue`, `prob`, `score`.
    hosts = {"tmscore": ("evalue", "score"), "lol": ("evalue",), "percent": ("prob", "score")}
    host = find_column(keys, hosts.get(role, ("score",) if role in MEANINGS else ()))
    return (() if host is None else (host,)), role
