"""`cath10k` with its coordinates, and the parts of it that are fitted and reported on."""

import csv
import gzip
import tempfile
import zlib
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.database import Database
from gpu_cmsearch.database.inputs import load_labels, load_sequences
from gpu_cmsearch.evaluation.validation import deal

FOLDS, SEED = 8, 0


def folder(data: Path) -> Path:
    return data / "data" / "cath10k"


def domains(data: Path) -> dict[str, Chain]:
    """Return every domain, in a fixed random order."""
    letters = load_sequences(folder(data) / "sequences.fasta.gz")
    with h5py.File(folder(data) / "ca.h5") as file:
        ids = file["ids"].asstr()[:]
        traces = np.split(file["xyz_tenths"][:] / 10, file["offsets"][1:-1])
    order = np.random.default_rng(0).permutation(len(ids))
    return {ids[i]: Chain(letters[ids[i]], traces[i]) for i in order}


def labels(data: Path) -> dict[str, str]:
    return load_labels(folder(data) / "labels.tsv").codes


def reference_scores(data: Path) -> dict[frozenset[str], float]:
    """Return the mean TM-score of each pair in the set's own table."""
    with gzip.open(folder(data) / "tmscores.tsv.gz", "rt") as file:
        rows = list(csv.reader(file, delimiter="\t"))[1:]
    return {frozenset(row[:2]): (float(row[2]) + float(row[3])) / 2 for row in rows}


def fitted_on(code: str) -> bool:
    """Pick a third of the superfamilies, on which the structure comparer was fitted and tuned."""
    return zlib.crc32(code.encode()) % 3 == 0


def read_cath(data: Path) -> Sources:
    """Take the hits from the two tables alone: given the chains, `build` would compare some."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        Database.build(
            Path(scratch, "cath10k.h5"),
            sequence_hits=folder(data) / "phmmer.tblout.gz",
            structure_hits=folder(data) / "tmscores.tsv.gz",
            sequences=folder(data) / "sequences.fasta.gz",
        ) as database,
    ):
        sources = database.sources
    chains = domains(data)
    return replace(sources, chains=[chains[name] for name in sources.ids])


def reported(sources: Sources) -> NDArray[np.bool_]:
    """Mark the first of eight folds. Nothing in modelling was fitted or tuned on these proteins."""
    return deal(sources, FOLDS, SEED) == 0
