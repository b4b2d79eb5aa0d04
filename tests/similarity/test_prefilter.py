import numpy as np
import pytest

from gpu_cmsearch.align.structure.letters import alphabet
from gpu_cmsearch.runtime.progress import silent
from gpu_cmsearch.similarity import prefilter
from gpu_cmsearch.similarity.blocks import BlockRunner
from gpu_cmsearch.similarity.spelling import spell_chains
from tests.support.proteins import make_families

CHAINS = [
    c
    for n in (25, 60, 100)
    for c in make_families(1, 5, seed=n, lengths=(n, n), noise=0.7).values()
]
SPELLING = spell_chains(CHAINS).spelling
ALL = np.arange(len(SPELLING))


def smith_waterman(a, b):
    best, cells, down = 0, [0] * (len(b) + 1), [0] * (len(b) + 1)
    for scores in alphabet().matrix[a][:, b].tolist():
        diagonal = across = 0
        for j, score in enumerate(scores, 1):
            down[j], across = max(down[j] - 1, cells[j] - 11), max(across - 1, cells[j - 1] - 11)
            diagonal, cells[j] = cells[j], max(0, diagonal + score, down[j], across)
        best = max(best, *cells)
    return best


@pytest.fixture(scope="module")
def margins():
    words = np.split(SPELLING.letters, SPELLING.starts[1:-1])
    scores = np.array([[smith_waterman(a, b) for b in words] for a in words])
    assert (scores > 255).sum(axis=1).max() > 3
    longer = np.maximum.outer(SPELLING.lengths, SPELLING.lengths)
    beyond = (longer / 3 / np.minimum.outer(SPELLING.lengths, SPELLING.lengths)).clip(1)
    assert beyond.max() > 1
    return scores - np.rint(76 + 48 * np.log(longer / 140) - 40 * np.log(beyond))


def chosen(asking, among, backend="numpy"):
    runner = BlockRunner(None, silent, None)
    return sorted(
        prefilter.choose_pairs(SPELLING, asking, SPELLING, among, runner, backend).tolist()
    )


def test_a_pair_passes_by_its_own_score(margins, backend):
    assert 0.2 < (margins >= 0).mean() < 0.9
    assert chosen(ALL, ALL, backend) == np.argwhere(margins >= 0).tolist()


def test_blocks_and_subsets_change_nothing(margins, monkeypatch):
    monkeypatch.setattr(prefilter, "_BLOCK_PAIRS", 10)
    expected = [[a, b] for a, b in np.argwhere(margins >= 0).tolist() if a % 2 and b >= 4]
    assert chosen(ALL[1::2], ALL[4:]) == expected


def test_a_full_shortlist_keeps_the_best(margins, monkeypatch, backend):
    monkeypatch.setattr(prefilter, "SHORTLIST", 3)
    best = np.sort(np.argsort(-margins, kind="stable")[:, :3])
    assert chosen(ALL, ALL, backend) == [[a, b] for a in ALL for b in best[a]]
