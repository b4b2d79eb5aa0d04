"""`cath10k` with its coordinates, and the part of it on which models are reported."""

import tempfile
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.sources import Sources
from gpu_cmsearch.database import Database
from gpu_cmsearch.evaluation.validation import deal

FOLDS, SEED = 8, 0


def read_cath(data: Path) -> Sources:
    """Take the hits from the two tables alone: given the chains, `build` would compare some."""
    folder = data / "data" / "cath10k"
    with (
        tempfile.TemporaryDirectory() as scratch,
        Database.build(
            Path(scratch, "cath10k.h5"),
            sequence_hits=folder / "phmmer.tblout.gz",
            structure_hits=folder / "tmscores.tsv.gz",
            sequences=folder / "sequences.fasta.gz",
        ) as database,
    ):
        sources = database.sources
    with h5py.File(folder / "ca.h5") as file:
        traces = np.split(file["xyz_tenths"][()] / 10, file["offsets"][1:-1])
        xyz = dict(zip(file["ids"].asstr()[()], traces, strict=True))
    named = zip(sources.ids, sources.sequences, strict=True)
    return replace(sources, chains=[Chain(sequence, xyz[name]) for name, sequence in named])


def reported(sources: Sources) -> NDArray[np.bool_]:
    """Mark the first of eight folds. Nothing in modelling was fitted or tuned on these proteins."""
    return deal(sources, FOLDS, SEED) == 0
