import numpy as np

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.similarity.structure import SMALL_SET, compare_structures
from tests.support.proteins import make_families, random_chain

RNG = np.random.default_rng(0)
CORE = random_chain(RNG, 60)


def rows(hits):
    columns = hits.query, hits.target, hits.value, hits.ranges.tolist()
    return {(hits.ids[q], hits.ids[t]): (v, r) for q, t, v, r in zip(*columns, strict=True)}


def with_plddt(chain, plddt):
    return Chain(chain.sequence, chain.xyz, np.broadcast_to(plddt, len(chain)))


def test_low_confidence_stretches_are_left_out():
    tail = random_chain(RNG, 50).xyz + 40
    xyz = np.concatenate([tail[:30], CORE.xyz[:25], tail[30:], CORE.xyz[25:]])
    plddt = np.repeat([30, 90, 30, 90], [30, 25, 20, 35])
    plddt[10:12], plddt[40:43] = 60, 40  # Neither is a stretch.
    chains = {"model": Chain("A" * 110, xyz, plddt), "crystal": CORE}
    for query, target, ranges in [
        ("model", "crystal", [31, 110, 1, 60]),
        ("crystal", "model", [1, 60, 31, 110]),
    ]:
        score, found = rows(compare_structures(chains, new=[query]))[query, target]
        assert score > 0.999
        assert found == ranges


def test_a_chain_with_too_little_left_is_in_no_pair(caplog):
    many = make_families(SMALL_SET // 4 + 1, 4, lengths=(30, 40))
    expected = rows(compare_structures(many))
    unsure = {
        "unsure": with_plddt(CORE, np.repeat([90, 30], [10, 50])),
        "none": with_plddt(CORE, 1),
    }
    hits = compare_structures({name: with_plddt(c, 90) for name, c in many.items()} | unsure)
    assert rows(hits) == expected
    assert {"unsure", "none"} <= {hits.ids[i] for i in hits.searched}
    [note] = caplog.messages
    assert "none, unsure" in note
    assert len(compare_structures(unsure)) == 0
