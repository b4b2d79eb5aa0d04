import pickle
import tracemalloc

import numpy as np
import pytest
from scipy.stats import gumbel_r

from gpu_cmsearch.align.sequence import scan
from gpu_cmsearch.align.tables import BLOSUM62, Tables
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.hits import Kind
from gpu_cmsearch.core.sequences import SHARES, Sequences
from gpu_cmsearch.io.structures import read_structures
from gpu_cmsearch.similarity import matching, sequence
from gpu_cmsearch.similarity.backgrounds import Backgrounds
from gpu_cmsearch.similarity.decoys import decoys
from gpu_cmsearch.similarity.sequence import compare_sequences
from tests.support.alignment import best_alignment
from tests.support.proteins import (
    KINDS_OF_JUNK,
    family,
    make_families,
    mutate,
    random_sequence,
    sequences,
)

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
    [
        *((None, lengths) for lengths in ((30, 60), (100, 300), (600, 900))),
        ("SSSNNTQPDKEALG", (100, 300)),
    ],
)
def test_unrelated_sequences_get_no_more_hits_than_promised(letters, lengths):
    """90,000 pairs promise 90 hits. Where the composition is ordinary, caution is no answer."""
    rng = np.random.default_rng(0)

    def draw(length):
        mixed = rng.choice(list(letters or "A"), length), list(random_sequence(rng, length))
        return "".join(np.where(rng.random(length) < 0.6 * bool(letters), *mixed))

    queries, targets = ({str(i): draw(rng.integers(*lengths)) for i in range(300)} for _ in "qt")
    values = compare_sequences(queries, targets).value
    assert (0 if letters else 9) <= len(values) <= 90 + 3 * 90**0.5
    assert (values <= 1e-5).sum() <= 4


@pytest.mark.parametrize("letter", "CGHNPWY")
def test_a_shared_excess_of_one_residue_stays_within_the_documented_factor(letter):
    """Unchecked, 14% more tryptophan on both sides would make most pairs hits."""
    rng = np.random.default_rng(0)

    def draw():
        return "".join(np.where(rng.random(200) < 0.14, letter, list(random_sequence(rng, 200))))

    queries, targets = ({str(i): draw() for i in range(300)} for _ in "qt")
    assert len(compare_sequences(queries, targets)) <= 5 * 90


def test_the_screen_loses_no_hit(monkeypatch):
    rng = np.random.default_rng(2)
    odd = [make(rng, random_sequence(rng, 90)) for make in KINDS_OF_JUNK.values()]
    odd += [random_sequence(rng, n) for n in (1, 2, 4, 9, 20, 3000)] + ["X" * 9, "W" * 9, "WCWHW"]
    odd += [random_sequence(rng, 120) for _ in range(150)]
    mixed = {str(number): text for number, text in enumerate(odd)}
    screened = table(compare_sequences(mixed, mixed))
    monkeypatch.setattr(Backgrounds, "shares", lambda _, rows, pvalue: np.zeros(len(rows), "u1"))
    assert table(compare_sequences(mixed, mixed)) == screened


@pytest.mark.parametrize("shared", [14, 60])
def test_a_pvalue_is_that_of_scipys_fits(shared):
    """The method, written out for a weak pair and a strong one."""
    query = PROTEINS["f0_m0"]
    target = PROTEINS["f1_m0"][:30] + query[:shared]

    def background(text, count):
        against, packed = decoys(count), Sequences.of([text])
        scores = scan(packed, Tables.of(against.sequences))[0].astype(float)
        ordinary = scores[160:] - against.offsets
        gains = scores[:160].reshape(5, 32).mean(axis=1) - ordinary.mean() - against.usual
        mu, beta = gumbel_r.fit(ordinary)
        kinds = np.append(gains / np.sqrt(against.own), 0.17 * (mu - against.location))
        letters = (np.bincount(packed.codes, minlength=20) - len(text) * SHARES) / (len(text) + 30)
        return mu, beta, kinds.clip(0), letters.clip(0)

    ours, theirs, typical = background(query, 512), background(target, 1024), decoys(512).location
    stretches = (np.exp(BLOSUM62.diagonal()[:20] / 3.15) - 1) / 0.27
    bias = max(ours[2] @ theirs[2], typical * (ours[3] * stretches) @ theirs[3] - 1)
    location = ours[0] + theirs[0] - typical + bias
    scale = max(ours[1], theirs[1]) * (1 + max(bias - 2, 0) / typical)
    codes = Sequences.of([query]).codes, Sequences.of([target]).codes
    score, _ = best_alignment(codes[0], BLOSUM62[codes[1]], 11, 1)
    far = max(score - location - 16 * scale, 0)
    assert (far > 0) == (shared == 60)
    [value] = compare_sequences({"q": query}, {"t": target}).value
    expected = gumbel_r.logsf(score - far, location, scale) - 0.267 * far
    assert np.log(value) == pytest.approx(expected, rel=1e-5)


def test_a_protein_finds_itself_first_whatever_it_is_made_of(backend):
    rng = np.random.default_rng(3)
    queries = {"collagen": "GPP" * 10, "tag": "KETAAAKFERQHMDS", "plain": random_sequence(rng, 40)}
    targets = queries | {"copy": queries["tag"], "mutant": "W" + queries["plain"][1:]}
    hits = table(compare_sequences(queries, targets, backend=backend))
    assert set(hits) == {*((n, n) for n in queries), ("tag", "copy"), ("plain", "mutant")}
    assert hits["collagen", "collagen"][1] == [1, 30, 1, 30]
    assert hits["plain", "plain"][0] < hits["plain", "mutant"][0]


def test_close_relatives_rank_by_their_scores():
    """Each further mutation loses at least 5, which noise in the backgrounds must not outweigh."""
    rng = np.random.default_rng(4)
    for _ in range(10):
        query = target = random_sequence(rng, 200)
        targets = {}
        for at in [i for i in range(5, 195) if query[i] in "ILVFY"][:6]:
            targets[f"{at:03d}"] = target = f"{target[:at]}D{target[at + 1 :]}"
        assert (np.diff(compare_sequences({"q": query}, targets).value) > 0).all()


def test_memory_does_not_grow_with_the_length_of_each_hit():
    rng = np.random.default_rng(5)
    ancestor = random_sequence(rng, 400)
    relatives = {str(n): mutate(rng, ancestor, 0.3) for n in range(100)}
    compare_sequences(PROTEINS, PROTEINS)
    tracemalloc.start()
    assert len(compare_sequences(relatives, relatives)) == 10_000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000 * 400 * 4  # What the alignments alone would take.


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
