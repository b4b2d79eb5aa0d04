"""HMMER3's profiles as text. Only their match states' emissions and structure are read."""

from collections.abc import Iterator

import numpy as np

from gpu_cmsearch.core.families import Family
from gpu_cmsearch.core.limits import MAX_SEQUENCE_LENGTH, brief
from gpu_cmsearch.core.sequences import AMINO_ACIDS, UNKNOWN
from gpu_cmsearch.io.alignments.rows import SURE, states_of
from gpu_cmsearch.io.records import NUCLEIC, Aligned, too_long
from gpu_cmsearch.io.text import Text
from gpu_cmsearch.profiles.counting import diversity

_FIELDS = "NAME", "DESC", "LENG", "ALPH", "CONS", "CS", "HMM"


def records(text: Text) -> Iterator[Aligned]:
    """Yield each model as its consensus."""
    start, fields, nodes = 0, dict[str, str](), list[list[str]]()
    for number, line in enumerate(text.lines(), 1):
        if not (words := line.split()):
            continue
        start = start or number
        if words[0] == "//":
            yield _model(text, start, fields, nodes)
            start, fields, nodes = 0, {}, []
        elif "HMM" not in fields:
            if words[0] in _FIELDS:
                fields[words[0]] = " ".join(words[1:])
        elif words[0].isdecimal():
            nodes.append(words[1:])
            if len(nodes) > MAX_SEQUENCE_LENGTH:
                raise too_long(text, start, fields.get("NAME", "the model"), "more states")
    if start:
        raise text.cut_short("a HMMER profile ends with '//', which is missing")


def _model(text: Text, line: int, fields: dict[str, str], nodes: list[list[str]]) -> Aligned:
    name = fields.get("NAME", "")
    if fields.get("ALPH", "").lower() in ("dna", "rna"):
        return line, name + NUCLEIC, "", []
    if fields.get("HMM", "").split() != list(AMINO_ACIDS) or not nodes:
        raise text.error(line, f"the profile {brief(name)} has no states for the 20 amino acids.")
    if fields.get("LENG") != str(len(nodes)):
        sizes = f"{len(nodes):,} match states, but its LENG is {brief(fields.get('LENG', '0'))}"
        raise text.error(line, f"the profile {brief(name)} has {sizes}.")
    try:
        cells = [[cell.replace("*", "inf") for cell in node[:UNKNOWN]] for node in nodes]
        shares = np.exp(-np.array(cells, float).clip(-1))
    except ValueError:
        shares = np.zeros((1, 1))
    if shares.shape[1] != UNKNOWN or not np.allclose(shares.sum(axis=1), 1, atol=0.02):
        raise text.error(line, f"a match state of {brief(name)} lacks 20 chances that sum to 1.")
    # After the emissions come the column of the alignment, the consensus, and last the structure.
    given = "".join("".join(node[UNKNOWN + 1 : UNKNOWN + 2]) for node in nodes).upper()
    sequence = "".join(AMINO_ACIDS[code] for code in shares.argmax(axis=1))
    if fields.get("CONS") == "yes" and len(given) == len(nodes) and given.encode().isalpha():
        sequence = given
    letters = "".join(node[-1][0] if fields.get("CS") == "yes" else "-" for node in nodes)
    depths = np.full(len(nodes), diversity(shares, np.ones(len(nodes))))
    family = Family.of(sequence, shares, depths, states_of(letters, SURE))
    return line, f"{name} {fields.get('DESC', '')}", sequence, [family]
