"""Writing a database, whole or not at all, while other writers of its path wait."""

import logging
import shutil
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.record import Record
from gpu_cmsearch.database.assemble import assemble
from gpu_cmsearch.database.inputs import Inputs
from gpu_cmsearch.io.store import VERSION, Store, check_replaceable, write_store
from gpu_cmsearch.profiles.matching import make_profiles
from gpu_cmsearch.profiles.relatives import Material
from gpu_cmsearch.runtime.atomic import atomic_path, check_output
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.search.index import (
    derive,
    deriving_seconds,
    for_profiles,
    for_structures,
    has_profiles,
)
from gpu_cmsearch.similarity.comparisons import Comparisons, Work, as_queries, compare_all
from gpu_cmsearch.similarity.copies import find_copies
from gpu_cmsearch.similarity.language_model import load_model, pinned
from gpu_cmsearch.similarity.residue_numbers import in_sequence_numbering
from gpu_cmsearch.similarity.sequence import Comparer
from gpu_cmsearch.similarity.spelling import can_be_compared
from gpu_cmsearch.similarity.structure import prepare

logger = logging.getLogger(__name__)


def build(path: Path, inputs: Inputs, options: Options, work: Work) -> None:
    """Write a new database."""
    work = _checked(path, inputs, work)
    with atomic_path(path, partial(_remove_checkpoints, path)) as written:
        _write(written, Record.empty(options), inputs, None, work)


def rewrite(path: Path, inputs: Inputs | None, work: Work) -> int:
    """Store the file as the last writer left it, with any inputs, and count the new proteins."""
    work = _checked(path, inputs, work)
    with (
        atomic_path(path, partial(_remove_checkpoints, path)) as written,
        closing(Store(path)) as store,
    ):
        added = _write(written, store.record(), inputs, store, work)
        if not store.is_current():  # Not every file system has locks, nor does `mv` ask.
            raise InputError(f"{path} was replaced by another process meanwhile: try again.")
    return added


def upgrade(path: Path, work: Work) -> bool:
    """Store a database in the current format with fresh caches, unless it is so. Tell which."""
    with closing(Store(path)) as store:
        store.verify()
        record = store.record()
        whole = store.comparisons().cover(record) and store.index() is not None
        whole &= store.backgrounds() is not None or not any(record.given.sequences)
        whole &= store.profile_ranker() is not None or not has_profiles(
            record.given, record.options
        )
        if store.structure_ranker() is None:
            whole &= not any(map(can_be_compared, record.given.chains))
        if whole and store.version == VERSION:
            return False
    rewrite(path, None, work)
    return True


def _checked(path: Path, inputs: Inputs | None, work: Work) -> Work:
    """Refuse what can be refused before reading anything. Finished blocks go beside the file."""
    # A database may lie in an input folder: it is not read from there, and no other file of the
    # folder is replaceable.
    check_output(path, [file for _, file in inputs.files() if not file.is_dir()] if inputs else ())
    check_replaceable(path)
    get_backend(work.backend, 0)
    return work._replace(checkpoint=_checkpoints(path))


def _write(path: Path, old: Record, inputs: Inputs | None, store: Store | None, work: Work) -> int:
    record, comparer = assemble(inputs, old, work.progress) if inputs else old, Comparer(*work)
    if inputs and (model := record.options.embed):
        record = replace(record, options=replace(record.options, embed=(model := pinned(model))))
        load_model(model, work.backend)  # If it cannot be had, say so before hours of comparing.
    if store and (subjects := store.backgrounds()) is not None:
        comparer.remember(subjects, old.given.sequences)
    made = store.comparisons() if store else Comparisons()
    copies = None if inputs else made.copies
    copies = copies or find_copies(record.given, record.options.preset)
    logger.info(
        "%s proteins make %s groups of near-identical ones, of at most %s.",
        *(f"{count:,}" for count in (len(record.given), copies.count, copies.sizes.max())),
    )
    ids, had = record.given.ids, set(compress(old.given.ids, old.given.chains))
    chains = copies.of_leaders(record.given.chains, None)
    spelt = prepare(ids, chains, np.array([i not in had for i in ids]), work.progress)
    if inputs or not made.cover(record):
        made = compare_all(record, copies, old, made, comparer, spelt, work)
    sources = in_sequence_numbering(made.added_to(record.given)).distinct()
    subjects = comparer.subjects(sources.sequences) if any(sources.sequences) else None
    profiled, ranker, profiles = has_profiles(sources, record.options), None, None
    device = get_backend(work.backend, deriving_seconds(sources, profiled))
    if (index := store.index() if store and not inputs else None) is None:
        logger.info("Fitting E-values with %s on %s.", device.name, device.describe())
        index = derive(sources, record.options, device, work.progress)
    if len(spelt.spelling):
        given = sources, index.networks, record.options, as_queries(record, made, spelt, work)
        ranker = for_structures(*given, device, work.progress).ranker
    if profiled:
        material = Material.of(sources, spelt, work.runner, work.backend)
        fitted = for_profiles(
            sources, index.networks, record.options, material, device, work.progress
        )
        work.progress("Making profiles", 0, 1)
        weighting = index.networks.weighting
        final = make_profiles(sources, material, weighting, device, for_alignments=True)
        profiles = final, fitted.ranker
        work.progress("Making profiles", 1, 1)
    logger.info("E-values were %s.", (profiles[1] if profiles else index.ranker).check())
    write_store(path, record, made, index, subjects, spelt, ranker, profiles)
    return len(sources) - len(old.given)


def _checkpoints(path: Path) -> Path:
    return path.with_name(path.name + ".resume")


def _remove_checkpoints(path: Path) -> None:
    """Remove the comparers' folders, and nothing else that has been put beside them."""
    for job in _checkpoints(path).glob("[0-9a-f]" * 32):
        shutil.rmtree(job, ignore_errors=True)
    with suppress(OSError):
        _checkpoints(path).rmdir()
