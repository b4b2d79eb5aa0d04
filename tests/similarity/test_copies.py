"""Which proteins are one group."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.record import Record
from gpu_cmsearch.database.assemble import assemble
from gpu_cmsearch.database.inputs import Inputs
from gpu_cmsearch.runtime.progress import silent
from gpu_cmsearch.similarity.copies import find_copies
from tests.support import proteins
from tests.support.databases import evalues, tm_scores

ROLES = (
    "sequence_hits structure_hits sequences structures structure_letters alignments labels links "
    "id_map embeddings columns score sequence_columns structure_columns sequence_score "
    "structure_score"
)


def sources_of(**inputs):
    inputs = Inputs.of(dict.fromkeys(ROLES.split()) | inputs)
    sources = assemble(inputs, Record.empty(Options.of()), silent).given
    return replace(sources, copies=find_copies(sources, "sensitive"))


def groups(**inputs):
    sources, found = sources_of(**inputs), {}
    for name, leader in zip(sources.ids, sources.copies.leaders.tolist(), strict=True):
        found.setdefault(leader, []).append(name)
    return sorted(" ".join(names) for names in found.values())


def alike(names, score=0.95):
    return tm_scores([(a, b, score) for a in names for b in names])


def by_sequence(**sequences):
    return groups(sequences=sequences, structure_hits=alike(sequences))


def common_residues(one, other):
    """The longest common subsequence, by the textbook's table."""
    row = [0] * (len(other) + 1)
    for a in one:
        new = [0]
        for j, b in enumerate(other):
            new.append(row[j] + 1 if a == b else max(row[j + 1], new[j]))
        row = new
    return row[-1]


@given(st.integers(0, 10_000), st.floats(0, 0.2), st.integers(0, 20), st.integers(0, 8))
def test_copies_share_nine_tenths_of_the_shorter_and_pair_rightly(seed, rate, tag, loop):
    rng = np.random.default_rng(seed)
    one = proteins.random_sequence(rng, 150)
    other = proteins.mutate(rng, one, rate)
    other = proteins.random_sequence(rng, tag) + other[:70] + other[70 + loop :]
    sources = sources_of(sequences={"a": one, "b": other}, structure_hits=alike("ab"))
    copies = sources.copies
    assert copies.any == (common_residues(one, other) >= 0.9 * min(len(one), len(other)))
    if copies.any:
        ours, theirs = (
            np.array([20, 50, 100, 130]),
            np.array([20, 50, 100 - loop, 130 - loop]) + tag,
        )
        member, own, led = (1, theirs, ours) if copies.leaders[1] == 0 else (0, ours, theirs)
        assert copies.in_leaders(np.array(member), own).tolist() == led.tolist()
        assert copies.in_members(np.array(member), led).tolist() == own.tolist()


def test_a_further_domain_or_unknown_residues_make_no_copy():
    rng = np.random.default_rng(1)
    long, extra = (proteins.random_sequence(rng, length) for length in (900, 50))
    ends = {"a": long, "b": long + extra, "c": long[:400] + extra + long[400:], "d": long[20:]}
    assert by_sequence(**ends) == ["a d", "b", "c"]
    unknown = "MKV" + "X" * 60
    assert by_sequence(a=unknown, b=unknown) == ["a", "b"]


def test_the_consensus_leads_its_mutants():
    rng = np.random.default_rng(1)
    text = proteins.random_sequence(rng, 200)
    mutants = {f"m{n}": proteins.mutate(rng, text, 0.055) for n in range(60)}
    assert len(by_sequence(**mutants, wild=text)) <= 2


def test_one_sequence_in_two_shapes_is_two_groups():
    rng = np.random.default_rng(1)
    chain = proteins.random_chain(rng, 120)
    hinged = np.vstack([chain.xyz[:60], proteins.moved(rng, chain.xyz[60:])])
    shapes = {"open": chain.xyz, "shut": hinged, "other": proteins.random_trace(rng, 120)}
    chains = {
        f"{name}{n}": proteins.relative(rng, Chain(chain.sequence, xyz), mutation=0.02, noise=0.6)
        for name, xyz in shapes.items()
        for n in range(2)
    }
    expected = ["open0 open1", "other0 other1", "shut0 shut1"]
    assert groups(structures=chains) == expected
    rows = [(a, b, 0.95 if a[:-1] == b[:-1] else 0.5) for a in chains for b in chains]
    assert groups(sequences=proteins.sequences(chains), structure_hits=tm_scores(rows)) == expected
    sequence = evalues([(a, b, 1e-80 if a == b else 1e-77) for a in chains for b in chains])
    assert groups(sequence_hits=sequence, structure_hits=tm_scores(rows)) == expected


@pytest.mark.parametrize(
    ("own", "pair", "score", "grouped"),
    [
        (1e-100, 1e-90, 0.9, True),
        (1e-100, 1e-70, 0.99, False),
        (0.0, 0.0, 0.9, False),  # The scale has run out, so the structures must be the same.
        (0.0, 0.0, 0.99, True),
        (None, 1e-100, 0.9, False),
        (None, 1e-100, 0.99, True),
        (None, 1e-30, 0.99, False),
    ],
)
def test_tables_group_what_scores_nearly_as_on_itself(own, pair, score, grouped):
    rows = [("a", "b", pair)] + ([] if own is None else [("a", "a", own), ("b", "b", own)])
    found = groups(sequence_hits=evalues(rows), structure_hits=tm_scores([("a", "b", score)]))
    assert found == (["a b"] if grouped else ["a", "b"])


def test_lists_that_are_cut_short_still_give_one_group_with_its_hits():
    names = [f"c{n:02}" for n in range(40)]
    rows = [(a, b, 1e-90) for a in names for b in {a, *names[:5]}] + [("x", "x", 1e-70)]
    shapes = [(a, b, 0.99) for a in names for b in names[:5]] + [("x", "c33", 0.7)]
    sources = sources_of(sequence_hits=evalues(rows), structure_hits=tm_scores(shapes))
    assert sources.copies.count == 2
    [table], leader = sources.distinct().structure_pairs, sources.copies.leaders[0]
    other = table.select(table.query != table.target)
    assert (other.query.tolist(), other.target.tolist(), other.value.tolist()) == (
        [40],
        [leader],
        [0.7],
    )


def test_a_leader_has_what_its_members_have():
    chain = proteins.random_chain(np.random.default_rng(1), 80)
    sequences = {"a": chain.sequence + "GS", "b": chain.sequence}
    sources = sources_of(sequences=sequences, structures={"b": chain}, labels={"a": "a.1.1.1"})
    assert sources.copies.leaders.tolist() == [1, 1]
    assert sources.copies.structures.tolist() == [0, 1]
    assert sources.distinct().labels == ["", "a.1.1.1"]


def test_many_shapes_and_parts_of_one_sequence_each_keep_their_copies():
    rng = np.random.default_rng(1)
    text = proteins.random_sequence(rng, 12 * 60)
    parts = [Chain(text[n * 60 :][:60], proteins.random_trace(rng, 60)) for n in range(12)]
    parts += [Chain(text[:60], proteins.random_trace(rng, 60)) for _ in range(12)]
    chains = {f"c{n:03}": parts[n % 24] for n in range(96)}
    assert len(groups(sequences=dict.fromkeys(chains, text), structures=chains)) == 24


def test_copies_are_found_in_a_family_of_which_all_share_half():
    rng = np.random.default_rng(1)
    constant, chains = proteins.random_sequence(rng, 110), {}
    for n in range(600):
        text = proteins.random_sequence(rng, 110) + constant
        chains |= {f"{m}_{n}": proteins.mutate(rng, text, 0.02) for m in range(3)}
    chain = proteins.random_chain(rng, 30)
    assert len(groups(sequences=chains | {"x": chain.sequence}, structures={"x": chain})) == 601


def test_neither_shapes_nor_sequences_are_chained_against_the_tables_word():
    text, states = proteins.random_sequence(np.random.default_rng(1), 80), "abcde"
    rows = [(a, b, 1 - 0.17 * abs(ord(a) - ord(b))) for a in states for b in states]
    found = groups(sequences=dict.fromkeys(states, text), structure_hits=tm_scores(rows))
    assert found == ["a b", "c d", "e"]
    rows = [(a, b, 1e-100 ** (1 - 0.1 * abs(ord(a) - ord(b)))) for a in states for b in states]
    assert groups(sequence_hits=evalues(rows), structure_hits=alike(states)) == found


@pytest.mark.parametrize(("extra", "expected"), [(10, ["a b"]), (50, ["a", "b"])])
def test_ranges_show_a_further_domain(extra, expected):
    hits = evalues([("a", "a", 1e-250), ("b", "b", 1e-260), ("a", "b", 1e-250)])
    ranges = np.array([[1, 400] * 2, [1, 400 + extra] * 2, [1, 400] * 2], np.int32)
    assert (
        groups(sequence_hits=replace(hits, ranges=ranges), structure_hits=alike("ab")) == expected
    )
