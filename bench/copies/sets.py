"""Databases that hold each protein of a real set any number of times."""

from dataclasses import dataclass, replace

import numpy as np

from gpu_cmsearch import Hits
from gpu_cmsearch.core.hits import Kind, positions
from gpu_cmsearch.core.labels import Labels
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.database.inputs import load_labels, load_sequences
from gpu_cmsearch.io.hits import read_hits
from gpu_cmsearch.runtime.arrays import expand, offsets
from gpu_cmsearch.similarity.copies.residues import group
from tests.support.proteins import mutate

MOST_ROWS = 1000  # For a query, as the manual advises other tools to list.
_LOSS = 1.2  # A share r of mutations costs an alignment this times r of its score.


class ProteinSet:
    """`scop40` with Foldseek's E-values, or `cath10k` with TM-scores. Proteins are numbers."""

    def __init__(self, data, name):
        folder, self.name = data / "data" / name, name
        sequences = load_sequences(folder / "sequences.fasta.gz")
        self.ids, self.sequences = list(sequences), list(sequences.values())
        codes, self.letters = load_labels(folder / "labels.tsv").codes, {}
        self.relabel({number: codes[name] for number, name in enumerate(self.ids)})
        table = "foldseek.tsv.gz" if name == "scop40" else "tmscores.tsv.gz"
        [sequence] = read_hits([folder / "phmmer.tblout.gz"], side="sequence")
        [structure] = read_hits([folder / table], side="structure")
        self.sequence_hits, self.structure_hits = map(self._numbered, (sequence, structure))
        if name == "scop40":
            self.letters = load_sequences(folder / "3di.fasta.gz")

    def __len__(self):
        return len(self.ids)

    def relabel(self, codes):
        self.codes = [codes.get(number, "") for number in range(len(self))]
        self.labels = Labels.from_codes(self.codes)

    def _numbered(self, hits):
        """TM-scores get their missing direction, and self hits."""
        number, everyone = positions(self.ids, hits.ids), np.arange(len(self))
        query, target, value = number[hits.query], number[hits.target], hits.value
        if hits.kind == Kind.TMSCORE:
            query, target = np.r_[query, target, everyone], np.r_[target, query, everyone]
            value = np.r_[value, value, np.ones(len(self))]
        return Hits(hits.kind, self.ids, query, target, value, everyone)


@dataclass
class Entries:
    """Protein i of a set, `counts[i]` times. All but the first have a share `rate` mutated."""

    proteins: ProteinSet
    counts: np.ndarray
    rate: float = 0.0

    def __post_init__(self):
        self.starts, self.rng = offsets(self.counts), np.random.default_rng(0)
        self.origins = np.repeat(np.arange(len(self.counts)), self.counts)
        number = np.arange(len(self.origins)) - self.starts[self.origins]
        self.rates = self.rate * (number > 0)
        both = zip(self.origins, number, strict=True)
        self.names = [self.proteins.ids[i] + f"copy{n}" * bool(n) for i, n in both]

    def sequences(self):
        texts = (self.proteins.sequences[i] for i in self.origins)
        both = zip(self.names, texts, self.rates, strict=True)
        return {name: mutate(self.rng, text, rate) if rate else text for name, text, rate in both}

    def labels(self):
        return {n: self.proteins.codes[i] for n, i in zip(self.names, self.origins, strict=True)}

    def inputs(self, fasta):
        """Return what `build` takes: structure hits, and sequences or their hits."""
        inputs = {"structure_hits": self.hits(self.proteins.structure_hits, self)}
        if not fasta:
            return inputs | {"sequence_hits": self.sequence_hits(self)}
        both, known = zip(self.names, self.origins, strict=True), self.proteins.letters
        letters = {name: known[self.proteins.ids[i]] for name, i in both if known}
        return inputs | {"sequences": self.sequences(), "structure_letters": letters or None}

    def sequence_hits(self, queries):
        """Return phmmer's hits, with E-values for this many entries."""
        hits = self.hits(self.proteins.sequence_hits, queries)
        hits = replace(hits, value=hits.value * len(self.names) / len(self.proteins))
        return hits.select(hits.value <= 10)

    def hits(self, table, queries):
        """Give a copy its original's rows, weakened by its mutations, and with noise."""
        row, query = expand(queries.starts, table.query)
        again, target = expand(self.starts, table.target[row])
        query, value = query[again], table.value[row][again]
        rates = (queries.rates[query] + self.rates[target]) * (
            queries is not self or query != target
        )
        noise = self.rng.normal(size=len(rates)) * (rates > 0)
        if table.kind == Kind.TMSCORE:
            value = (value * (1 - rates / 4) + 0.005 * noise).clip(max=1)
        else:
            value = value.clip(1e-300) ** (1 - _LOSS * rates) * np.exp(0.5 * noise)
        order = np.lexsort((table.kind.sign * value, query))
        order = order[
            np.arange(len(order)) - np.searchsorted(query[order], query[order]) < MOST_ROWS
        ]
        names, first = [*self.names, *queries.names], len(self.names)
        ends, asked = (first + query[order], target[order]), first + np.arange(len(queries.names))
        return Hits.from_codes(table.kind, names, *ends, value[order], searched=asked)


def once(proteins, chosen):
    """Return the entries that hold some proteins once."""
    return Entries(proteins, np.bincount(chosen, minlength=len(proteins)))


def shared_domains(one, other):
    """Return (2, pairs) the proteins of two sets whose sequences are copies."""
    texts, size = Sequences.of(one.sequences + other.sequences), len(one) + len(other)
    given = Sequences.of([""] * size), [], np.arange(size), np.zeros(size, np.uint8)
    leaders = group(texts, *given)[len(one) :]
    first, second = np.unique(leaders, return_index=True)
    return np.stack([first, second])[:, first < len(one)]
