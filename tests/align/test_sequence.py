"""The aligner equals a plain reference, on each back end."""

import os
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpu_cmsearch.align import sequence as aligner
from gpu_cmsearch.align.sequence import SATURATED, align_pairs, scan, score_pairs
from gpu_cmsearch.align.tables import BLOSUM62, LARGEST, Tables
from gpu_cmsearch.core.sequences import AMINO_ACIDS, Sequences
from gpu_cmsearch.runtime.arrays import to_device, to_host
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.runtime.lanes import register_bytes
from tests.support.alignment import all_alignments, best_alignment


@pytest.fixture
def xp(backend):
    return get_backend(backend).xp


def packed(queries):
    codes = np.concatenate(queries).astype(np.uint8)
    return Sequences(codes, np.cumsum([0, *map(len, queries)]))


def profiles(tables, gaps):
    rows = np.concatenate(tables).astype(np.int8)
    starts = np.cumsum([0, *map(len, tables)])
    return Tables(rows, np.arange(len(rows), dtype=np.int32), starts, *gaps)


def relative(rng, codes, letters=20):
    """Return a copy with changed, dropped and inserted residues."""
    copy = np.where(rng.random(len(codes)) < 0.2, rng.integers(letters, size=len(codes)), codes)
    for _ in range(1 + len(codes) // 25):
        at, size = rng.integers(len(copy) + 1), rng.integers(1, 6)
        inserted = rng.integers(letters, size=size * rng.integers(2))
        copy = np.concatenate([copy[:at], inserted, copy[at + size - len(inserted) :]])
    return copy


def random_case(rng, longest):
    """Few letters and small scores give ties; large scores reach the limits."""
    letters, size = rng.choice([2, 4, 21, 32]), rng.choice([1, 5, LARGEST])
    gap_extend = int(rng.integers(1, size + 1))
    gaps = int(rng.integers(min(3 * size, LARGEST - gap_extend) + 1)), gap_extend
    subjects = [rng.integers(letters, size=rng.integers(1, longest)) for _ in range(3)]
    tables = [rng.integers(-size, 1, (len(codes), letters)) for codes in subjects]
    for table, codes in zip(tables, subjects, strict=True):
        table[np.arange(len(codes)), codes] = rng.integers(size + 1, size=len(codes))
    queries = [relative(rng, codes, letters) for codes in subjects[:2]]
    return [*queries, np.tile(subjects[2][:20], 3), subjects[0][:0]], tables, gaps


def aligned(xp, queries, tables, further):
    """Return each pair's alignments in the reference's form, after checking their ranges."""
    query, subject = np.divmod(np.arange(len(queries) * len(tables)), len(tables))
    job = queries, tables, query, subject, np.full(len(query), further)
    found, out = to_host(align_pairs(*to_device(job, xp))), [[] for _ in query]
    bare = to_host(align_pairs(*to_device(job, xp), paths=False))
    assert (bare.ranges.tolist(), len(bare.partners)) == (found.ranges.tolist(), 0)
    for n, (pair, score, ranges) in enumerate(zip(found.pair, found.score, found.ranges)):  # noqa: B905
        partners = found.partners[found.starts[n] : found.starts[n + 1]].tolist()
        pairs = [(i, j) for j, i in enumerate(partners, int(ranges[2])) if i]
        assert ranges.tolist() == [pairs[0][0], pairs[-1][0], pairs[0][1], pairs[-1][1]]
        out[pair].append((int(score), pairs))
    return out


def scores(xp, queries, tables):
    """Return all exact scores, after checking that the scan agrees with them."""
    ends = np.divmod(np.arange(len(queries) * len(tables)), len(tables))
    exact = to_host(score_pairs(*to_device((queries, tables, *ends), xp)))
    exact = exact.reshape(len(queries), len(tables))
    scanned = to_host(scan(*to_device((queries, tables), xp)))
    np.testing.assert_array_equal(scanned, exact.clip(max=SATURATED))
    bounds = to_host(scan(*to_device((queries, tables), xp), exact=False))
    assert (bounds >= scanned).all()
    return exact


def test_scores_on_either_side_of_16_bits():
    lengths = np.arange(525, 555)
    queries = packed([np.zeros(n) for n in lengths])
    tables = profiles([np.full((n, 21), LARGEST) for n in lengths], (11, 1))
    pairs = np.arange(len(lengths))
    found = align_pairs(queries, tables, pairs, pairs, np.full(len(pairs), 10**6))
    assert found.score.tolist() == (lengths * LARGEST).tolist()
    assert found.ranges.tolist() == [[1, n, 1, n] for n in lengths]


def test_the_bound_on_a_score_is_close():
    rng = np.random.default_rng(0)
    job = [packed([rng.integers(20, size=n) for n in range(50, 250, 2)]) for _ in range(2)]
    exact, bound = (scan(job[0], Tables.of(job[1]), exact=e).astype(int) for e in (True, False))
    assert 0 <= (bound - exact).min() <= (bound - exact).mean() < 3


@settings(max_examples=15)
@given(seed=st.integers(0, 2**32))
def test_scores_ranges_and_alignments_equal_the_reference(xp, seed):
    queries, tables, gaps = random_case(np.random.default_rng(seed), 70)
    further = max(1, 4 * max(table.max() for table in tables))
    expected = [all_alignments(q, t, *gaps, further) for q in queries for t in tables]
    job = packed(queries), profiles(tables, gaps)
    assert aligned(xp, *job, further) == expected
    assert scores(xp, *job).ravel().tolist() == [one[0][0] if one else 0 for one in expected]


@pytest.mark.parametrize("seed", range(4))
def test_strips_give_the_alignments_of_a_whole_matrix(xp, seed, monkeypatch):
    queries, tables, gaps = random_case(np.random.default_rng(seed), 300)
    job = packed(queries), profiles(tables, gaps)
    whole = aligned(np, *job, 10**6)
    monkeypatch.setattr(aligner, "_WHOLE_CELLS", 0)
    assert aligned(xp, *job, 10**6) == whole


def test_gaps_that_cross_every_edge(xp, monkeypatch):
    """A gap of 70 is longer than a pass, a vector, a thread's columns and a strip."""
    monkeypatch.setattr(aligner, "_WHOLE_CELLS", 0)
    rng = np.random.default_rng(0)
    left, filler, right = (rng.integers(20, size=n) for n in (21, 70, 20))
    ends = [np.concatenate([left, right]), np.concatenate([left, filler, right])]
    tables = [BLOSUM62[codes] for codes in ends]
    expected = [[best_alignment(q, t, 11, 1)] for q in ends for t in tables]
    assert expected[1][0][1][-1] == (41, 111)
    assert aligned(xp, packed(ends), Tables.of(packed(ends)), 10**6) == expected
    # The same alignments, moved across the edge of a warp's 256 columns.
    shifts = 230, 235, 255
    moved = packed([np.concatenate([np.full(n, 20), codes]) for n in shifts for codes in ends])
    assert aligned(xp, packed(ends), Tables.of(moved), 10**6) == [
        [(score, [(i, j + n) for i, j in pairs])]
        for row in (expected[:2], expected[2:])
        for n in shifts
        for [(score, pairs)] in row
    ]


def test_subjects_of_every_length_and_number(xp):
    """The match, with its gap, lies at each subject's end, or across each edge of a tile."""
    rng = np.random.default_rng(1)
    motif = rng.integers(20, size=24)
    lengths = [*range(1, 68), 95, 96, 97, 127, 128, 129, 255, 256, 257, 511, 512, 513, 777]
    subjects = [np.append(rng.integers(20, size=n), motif)[-n:] for n in lengths]
    subjects += [np.insert(np.full(488, 20), at, motif) for at in range(240, 256, 3)]
    queries = [np.delete(motif, [10, 11, 12]), np.insert(motif, 12, [0, 0]), motif[:1]]
    found = scores(xp, packed(queries), Tables.of(packed(subjects)))
    for n in (0, 7, 8, 9, 63, 64, 65, 74, 75, 78, 82):
        expected = [best_alignment(q, BLOSUM62[subjects[n]], 11, 1)[0] for q in queries]
        assert found[:, n].tolist() == expected


def test_many_queries_of_mixed_lengths(xp):
    rng = np.random.default_rng(2)
    subjects = [rng.integers(20, size=n) for n in (30, 290, 41)]
    queries = [relative(rng, subjects[n % 3])[rng.integers(25) :][:60] for n in range(37)]
    job = packed(queries), Tables.of(packed(subjects))
    np.testing.assert_array_equal(scores(xp, *job), scores(np, *job))


def test_scores_around_and_far_past_saturation(xp):
    """A gives 4 on itself and W 11. The last pair is past 16 bits."""
    texts = ["A" * 58 + "WW", "A" * 61 + "W", "A" * 64, "W" * 200]
    both = Sequences.of(texts)
    assert scores(xp, both, Tables.of(both)).diagonal().tolist() == [254, 255, 256, 2200]
    job = packed([np.zeros(1100)]), profiles([np.full((1100, 1), LARGEST)], (11, 1))
    assert scores(xp, *job).item() == 66_000
    assert aligned(xp, *job, 1) == [[(66_000, [(i, i) for i in range(1, 1101)])]]


def test_nothing_to_align(xp):
    none, one = Sequences.of([]), Sequences.of(["MKV"])
    for queries, subjects in ((none, one), (one, none)):
        assert not scores(xp, queries, Tables.of(subjects)).size
        assert aligned(xp, queries, Tables.of(subjects), 1) == []


def test_blosum62_and_the_gap_costs_are_those_of_blast():
    pyopal = pytest.importorskip("pyopal")
    rng = np.random.default_rng(3)
    first = rng.integers(20, size=400)
    both = packed([first, *(relative(rng, first) for _ in range(3)), *np.arange(20)[:, None]])
    opal = pyopal.Aligner("BLOSUM62", gap_open=12, gap_extend=1)  # Its opening includes a residue.
    assert BLOSUM62[:20, :20].tolist() == [
        [opal.scoring_matrix[a, b] for b in AMINO_ACIDS] for a in AMINO_ACIDS
    ]
    database = pyopal.Database(both.texts())
    expected = [[hit.score for hit in opal.align(text, database)] for text in both.texts()]
    assert scores(np, both, Tables.of(both)).tolist() == expected


def test_letters_are_coded():
    assert Sequences.of(["acdy", "", "UOBZJX"]).texts() == ["ACDY", "", "CKXXXX"]


@pytest.mark.parametrize("features", ["", "+avx2"])
def test_narrower_registers_give_the_same(tmp_path, features):
    """A generic processor has 16-byte vectors, as NEON does."""
    if register_bytes() <= (32 if features else 16):
        pytest.skip("this processor's own registers are no wider")
    target = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features}
    chosen = "numpy and (every or saturation or strips)"
    run("-m", "pytest", "-p", "no:cacheprovider", __file__, "-k", chosen, cache=tmp_path, **target)


_FOR_NEON = """
from llvmlite import binding
from gpu_cmsearch.align.sequence import scan, scanning
from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.sequences import Sequences

scan(one := Sequences.of(["MKV"]), Tables.of(one))
[code] = scanning.scan_block.inspect_llvm().values()
binding.initialize_all_targets()
binding.initialize_all_asmprinters()
machine = binding.Target.from_triple("aarch64-linux-gnu").create_target_machine(features="+neon")
module = binding.parse_assembly(code)
module.triple, module.data_layout = machine.triple, str(machine.target_data)
print(machine.emit_assembly(module))
"""


def test_the_scan_lowers_to_neon_with_one_instruction_for_each_operation(tmp_path):
    assembly = run("-c", _FOR_NEON, cache=tmp_path, NUMBA_CPU_NAME="generic")
    for name, in_a_cell in (("sqadd", 1), ("sqsub", 2), ("smax", 4)):
        assert len(re.findall(rf"\b{name}\s+v\d+\.16b", assembly)) >= in_a_cell * 8


def run(*arguments, cache, **environment):
    environment = os.environ | environment | {"NUMBA_CACHE_DIR": str(cache)}
    command, root = [sys.executable, *arguments], Path(__file__).parents[2]
    result = subprocess.run(command, env=environment, cwd=root, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_halves_and_a_small_scratch_give_the_same(cupy, monkeypatch):
    """Halves are what sm_80 to sm_89 use. With no room, blocks and launches take turns."""
    from gpu_cmsearch.align.sequence import cuda

    device = replace(cuda.properties(), generation=8)
    monkeypatch.setattr(cuda, "properties", lambda: device)
    monkeypatch.setattr(cuda, "scratch_bytes", lambda: 0)
    rng = np.random.default_rng(4)
    subjects = [rng.integers(20, size=n) for n in (20, 50, 51, 300, 310, 320)]
    queries = [relative(rng, codes)[-70:] for codes in subjects * 3]
    job = packed(queries), Tables.of(packed(subjects))
    np.testing.assert_array_equal(scores(cupy, *job), scores(np, *job))
    both = Sequences.of(["A" * 58 + "WW", "W" * 200])
    assert scores(cupy, both, Tables.of(both)).diagonal().tolist() == [254, 2200]
