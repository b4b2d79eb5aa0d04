"""Alignments, from every source, against plain lists of paired residues."""

import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpu_cmsearch as cm
from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.pieces import Pieces
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.profiles.model import fitted
from gpu_cmsearch.profiles.paths import Chance, Paths, aligned
from tests.support import proteins
from tests.support.alignment import best_alignment
from tests.support.profiles import listed, relatives_of

STEPS = st.lists(st.tuples(st.integers(1, 5), st.sampled_from("MID")), min_size=1, max_size=6)
HITS = st.lists(st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9), STEPS), max_size=2))


def walked(first, second, cigar):
    """Return the pairs, from 0, and the last residue of each protein, from 1."""
    pairs = []
    for step in "".join(int(size) * step for size, step in re.findall(r"(\d+)(.)", cigar)):
        pairs += [(first - 1, second - 1)] * (step == "M")
        first, second = first + (step != "D"), second + (step != "I")
    return pairs, first - 1, second - 1


def paths_of(hits):
    pieces, expected = [[] for _ in hits], [[] for _ in hits]
    for number, hit in enumerate(hits):
        for first, second, steps in hit:
            cigar = "".join(f"{size}{step}" for size, step in steps)
            pairs, last, other_last = walked(first, second, cigar)
            pieces[number].append((first, last, second, other_last, cigar))
            expected[number] += pairs
    return Paths.of_pieces(Pieces.of(pieces)), expected


@given(HITS)
def test_pieces_become_their_paired_residues(hits):
    paths, expected = paths_of(hits)
    assert listed(paths) == expected
    assert paths.ends().tolist() == [
        [max((pair[side] + 1 for pair in pairs), default=0) for side in (0, 1)]
        for pairs in expected
    ]
    backwards = paths.select(np.arange(len(hits))[::-1]).turned(np.ones(len(hits), bool))
    assert listed(backwards) == [[pair[::-1] for pair in pairs] for pairs in expected[::-1]]


@given(HITS, st.integers(0, 100))
def test_renumbering_moves_each_pair_and_drops_the_placeless(hits, seed):
    paths, expected = paths_of(hits)
    rng = np.random.default_rng(seed)
    places = np.where(rng.random(100) < 0.2, -1, rng.integers(1, 3, 100).cumsum())
    first, second = rng.integers(50, size=(2, len(hits)))
    for a, b, pairs, found in zip(
        first, second, expected, listed(paths.renumbered(places, first, second)), strict=True
    ):
        moved = [(places[a + i], places[b + j]) for i, j in pairs]
        assert found == [pair for pair in moved if min(pair) >= 0]


def test_two_letters_a_residue_align_as_the_definition_says():
    rng, joint = np.random.default_rng(0), fitted().joint
    ancestor = rng.integers(len(joint), size=60)
    texts = [np.delete(ancestor, rng.integers(5, 50) + np.arange(n)) for n in range(4)]
    for text in texts:
        text[rng.integers(len(text), size=25)] = rng.integers(len(joint), size=25)
    codes = np.concatenate(texts).astype(np.uint16)
    sequences = Sequences(codes, np.cumsum([0, *map(len, texts)]))
    tables = Tables(joint, codes.astype(np.int32), sequences.starts, 20, 2)
    first, second = np.triu_indices(4, 1)
    paths, support = aligned(tables, sequences, first, second, Chance(1000, 0, 0, 1))
    for a, b, found, share in zip(first, second, listed(paths), support, strict=True):
        score, pairs = best_alignment(texts[b], joint[texts[a]], 20, 2)
        assert found == [(j - 1, i - 1) for i, j in pairs]
        assert share == pytest.approx(score / 1000)


@pytest.fixture(scope="module")
def twins():
    """One shape with unrelated sequences. The second lacks the first three residues."""
    rng = np.random.default_rng(0)
    one = proteins.random_chain(rng, 70)
    return {"a": one, "b": type(one)(proteins.random_sequence(rng, 67), one.xyz[3:])}


def table(*pieces):
    hits = cm.Hits.from_rows("evalue", [(query, target, 1e-20) for query, target, _ in pieces])
    return replace(hits, pieces=Pieces.of([[piece] if piece else [] for *_, piece in pieces]))


TRUE = [(i + 3, i) for i in range(67)]


@pytest.mark.parametrize("source", ["own hits", "coordinates", "cigar", "letters"])
def test_each_source_gives_the_structures_alignment(twins, tmp_path, source):
    letters = proteins.random_sequence(np.random.default_rng(1), 70)
    bare = table(("b", "a", None))
    inputs = {
        "own hits": {"structures": twins},
        "coordinates": {"structures": twins, "structure_hits": bare},
        "cigar": {"structure_hits": table(("b", "a", (1, 67, 4, 70, "67M")))},
        "letters": {"structure_hits": bare, "structure_letters": {"a": letters, "b": letters[3:]}},
    }[source]
    found = relatives_of(tmp_path, sequences=proteins.sequences(twins), **inputs)
    assert listed(found.paths) == [TRUE]
    assert (found.by_shape.tolist(), found.support.tolist()) == ([True], [1])


def test_a_chain_that_starts_late_is_numbered_as_its_sequence(twins, tmp_path):
    sequences = proteins.sequences(twins) | {"b": "MKWTYEDG" + twins["b"].sequence}
    found = relatives_of(tmp_path, sequences=sequences, structures=twins)
    assert listed(found.paths) == [[(i, j + 8) for i, j in TRUE]]
    assert not found.letters[70:78].any()
    assert found.letters[78:].all()


@pytest.mark.parametrize(
    "rows",
    [
        [("b", "a", (1, 68, 3, 70, "68M"))],
        [("b", "a", (1, 50, 4, 53, "50M")), ("b", "b", (1, 55, 1, 55, "55M"))],
    ],
    ids=["past the end", "the structure is shorter"],
)
def test_an_alignment_that_counts_other_residues_is_not_used(twins, tmp_path, rows):
    found = relatives_of(tmp_path, sequences=proteins.sequences(twins), structure_hits=table(*rows))
    assert found.by_shape.tolist() == [False]


def test_a_faint_structure_hit_does_not_misalign_close_sequences(twins, tmp_path):
    text = twins["a"].sequence
    hits = replace(table(("b", "a", (1, 12, 50, 61, "12M"))), value=np.array([0.5]))
    found = relatives_of(tmp_path, sequences={"a": text, "b": text[3:]}, structure_hits=hits)
    assert listed(found.paths) == [TRUE]


def test_one_row_that_does_not_fit_spoils_no_other(twins, tmp_path):
    sequences = proteins.sequences(twins) | {"c": twins["a"].sequence[::-1]}
    hits = table(("b", "a", (1, 67, 4, 70, "67M")), ("c", "a", (1, 70, 2, 71, "70M")))
    found = relatives_of(tmp_path, sequences=sequences, structure_hits=hits)
    assert found.by_shape.tolist() == [True, False]


def test_residues_that_the_sequence_lacks_are_not_paired(twins, tmp_path):
    sequences = proteins.sequences(twins) | {"b": twins["b"].sequence[10:]}
    found = relatives_of(tmp_path, sequences=sequences, structures=twins)
    assert listed(found.paths) == [[(i, j - 10) for i, j in TRUE[10:]]]


def test_an_alignment_counted_from_zero_is_refused():
    with pytest.raises(cm.InputError, match="before residue 1"):
        Pieces.of([[(0, 9, 0, 9, "10M")]])
