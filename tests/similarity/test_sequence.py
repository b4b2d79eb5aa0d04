import pickle

import numpy as np
import pytest
from scipy.stats import gumbel_r

from gpu_cmsearch.align.sequence import scan
from gpu_cmsearch.align.tables import BLOSUM62, Tables
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.errors import InputError, LimitError
from gpu_cmsearch.hits import Kind
from gpu_cmsearch.io.structures import read_structures
from gpu_cmsearch.similarity import matching, sequence
from gpu_cmsearch.similarity.backgrounds import Backgrounds
from gpu_cmsearch.similarity.decoys import decoys
from gpu_cmsearch.similarity.sequence import compare_sequences
from tests.support.alignment import best_alignment
from tests.support.proteins import KINDS_OF_JUNK, family, make_families, random_sequence, sequences

PROTEINS = sequences(make_families(3, 4))


def table(hits):
    rows = zip(hits.query, hits.target, hits.value, hits.ranges.tolist(), strict=True)
    return {(hits.ids[q], hits.ids[t]): (value, span) for q, t, value, span in rows}


@pytest.fixture(scope="module")
def everything():
    return table(compare_sequences(PROTEINS, PROTEINS))


def test_relatives_find_each_other(everything):
    strong = {pair for pair, (value, _) in everything.items() if value < 1e-6}
    assert strong == {(a, b) for a in PROTEINS for b in PROTEINS if family(a) == family(b)}


def test_the_back_ends_agree(everything, cupy):
    queries = dict(list(PROTEINS.items())[::5])
    found = table(compare_sequences(queries, dict(list(PROTEINS.items())[:4]), backend="cupy"))
    assert found
    for pair, (value, span) in found.items():
        assert span == everything[pair][1]
        assert np.log(value) == pytest.approx(np.log(everything[pair][0]), rel=1e-5)


@pytest.mark.parametrize(
    ("letters", "lengths"),
    [(None, (30, 60)), (None, (100, 300)), (None, (600, 900)), ("SSSNNTQPDKEALG", (100, 300))],
    ids=["short", "domains", "long", "disordered"],
)
def test_unrelated_sequences_get_no_more_hits_than_promised(letters, lengths):
    """90,000 pairs promise 90 hits. Caution may cost a factor, but not all of them."""
    rng = np.random.default_rng(0)

    def draw(length):
        mixed = rng.choice(list(letters or "A"), length), list(random_sequence(rng, length))
        return "".join(np.where(rng.random(length) < 0.6 * bool(letters), *mixed))

    queries, targets = ({str(i): draw(rng.integers(*lengths)) for i in range(300)} for _ in "qt")
    values = compare_sequences(queries, targets).value
    assert 9 <= len(values) <= 90 + 3 * 90**0.5
    assert (values <= 1e-5).sum() <= 4


def test_the_screen_loses_no_hit(monkeypatch):
    rng = np.random.default_rng(2)
    odd = [make(rng, random_sequence(rng, 90)) for make in KINDS_OF_JUNK.values()]
    odd += [random_sequence(rng, n) for n in (1, 2, 4, 9, 20, 3000)] + ["X" * 9, "W" * 9, "WCWHW"]
    odd += [random_sequence(rng, 120) for _ in range(150)]
    mixed = {str(number): text for number, text in enumerate(odd)}
    screened = table(compare_sequences(mixed, mixed))
    monkeypatch.setattr(Backgrounds, "shares", lambda _, rows, pvalue: np.zeros(len(rows), "u1"))
    assert table(compare_sequences(mixed, mixed)) == screened


def test_a_pvalue_is_that_of_scipys_fits():
    """The method, written out for one pair."""
    query, target = PROTEINS["f0_m0"], PROTEINS["f0_m1"]

    def background(text, count):
        against = decoys(count)
        scores = scan(Sequences.of([text]), Tables.of(against.sequences))[0].astype(float)
        ordinary = scores[160:] - against.offsets
        gains = scores[:160].reshape(5, 32).mean(axis=1) - ordinary.mean() - against.usual
        mu, beta = gumbel_r.fit(ordinary)
        leans = np.append(gains / np.sqrt(against.own), 0.17 * (mu - against.location))
        return mu, beta, leans.clip(0)

    ours, theirs = background(query, 512), background(target, 1024)
    bias, typical = ours[2] @ theirs[2], decoys(512).location
    location = ours[0] + theirs[0] - typical + bias
    scale = max(ours[1], theirs[1]) * (1 + max(bias - 2, 0) / typical)
    codes = Sequences.of([query]).codes, Sequences.of([target]).codes
    score, _ = best_alignment(codes[0], BLOSUM62[codes[1]], 11, 1)
    [value] = compare_sequences({"q": query}, {"t": target}).value
    expected = gumbel_r.logsf(score, location, scale)
    assert np.log(value) == pytest.approx(expected, rel=1e-5)


def test_a_pair_does_not_depend_on_the_other_sequences(everything):
    queries = {name: PROTEINS[name] for name in ("f2_m1", "f0_m3")}
    targets = dict(list(PROTEINS.items())[::-2])
    part = {p: row for p, row in everything.items() if p[0] in queries and p[1] in targets}
    assert table(compare_sequences(queries, targets)) == part


def test_shards_and_a_remote_mapper_change_nothing(everything, monkeypatch):
    monkeypatch.setattr(sequence, "_SHARD_RESIDUES", 400)
    monkeypatch.setattr(sequence, "_MAPPED_BLOCKS", 2)
    monkeypatch.setattr(matching, "_SHEET_CELLS", 1)

    def remote(work, items):
        for function, item in (pickle.loads(pickle.dumps((work, item))) for item in items):
            yield function(item)

    assert table(compare_sequences(PROTEINS, PROTEINS, mapper=remote)) == everything


def test_ranges_locate_the_domain():
    rng = np.random.default_rng(1)
    domain, left, right = (random_sequence(rng, n) for n in (60, 100, 40))
    queries = {"q": right + domain, "twice": domain + right + domain}
    hits = table(compare_sequences(queries, {"t": left + domain}))
    np.testing.assert_allclose(hits["q", "t"][1], [41, 100, 101, 160], atol=5)
    np.testing.assert_allclose(hits["twice", "t"][1], [1, 160, 101, 160], atol=5)


def test_odd_sequences_are_searched_as_proteins():
    queries = {"like DNA": "GATTACACCGTAGCTTGACC" * 2, "é": "M", "x": "X" * 30, "rare": "uobzj"}
    hits = compare_sequences(queries, queries)
    assert hits.kind == Kind.PVALUE
    assert [hits.ids[i] for i in hits.searched] == sorted(queries)
    assert ("like DNA", "like DNA") in table(hits)


def test_a_query_may_share_its_id_with_another_target():
    hits = compare_sequences(
        {"a": PROTEINS["f0_m0"]}, {"a": PROTEINS["f1_m0"], "b": PROTEINS["f0_m1"]}
    )
    assert list(table(hits)) == [("a", "b")]


def test_nothing_to_compare():
    assert len(compare_sequences({}, PROTEINS)) == 0
    assert len(compare_sequences(PROTEINS, {}).searched) == len(PROTEINS)


@pytest.mark.parametrize(
    ("text", "error", "words"),
    [("", InputError, "empty"), ("MK-V", InputError, "'-'"), ("A" * 100_001, LimitError, "limit")],
    ids=["empty", "gap", "long"],
)
def test_bad_sequences_are_named(text, error, words):
    with pytest.raises(error, match=f"bad.*{words}"):
        compare_sequences(PROTEINS, {"bad": text})


def test_real_globins(shared):
    domains = sequences(read_structures([shared / "formats/structures"]))
    labels = (shared / "formats/labels.tsv").read_text().splitlines()
    globins = {line.split()[0] for line in labels if "\ta.1.1" in line}
    hits = table(compare_sequences({name: domains[name] for name in globins}, domains))
    strong = [(q, t) for (q, t), (value, _) in hits.items() if value < 1e-4 and q != t]
    assert {q for q, _ in strong} >= globins - {"d1or4a_"}
    assert {t for _, t in strong} <= globins
    # phmmer gives this pair 2.7e-20.
    assert np.log10(hits["d1cg5a_", "d2w72b_"][0]) == pytest.approx(-19.6, abs=3)
