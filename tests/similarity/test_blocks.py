import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.runtime.threads import split, thread_map
from gpu_cmsearch.similarity.sequence import compare_sequences
from gpu_cmsearch.similarity.structure import compare_structures
from tests.support.proteins import make_families, sequences

CHAINS = make_families(4, 24, lengths=(100, 120))
FEW = sequences(make_families(2, 3))


class Counting:
    """A mapper that counts its blocks, and is interrupted after `limit` of them."""

    def __init__(self, limit=None):
        self.limit, self.count = limit, 0

    def __call__(self, work, items):
        for item in items:
            if self.count == self.limit:
                raise KeyboardInterrupt
            self.count += 1
            yield work(item)


def rows(hits):
    return hits.ids, *(a.tolist() for a in (hits.query, hits.target, hits.value, hits.ranges))


def by_sequence(proteins=FEW, **options):
    return rows(compare_sequences(proteins, proteins, **options))


def by_structure(proteins=CHAINS, **options):
    return rows(compare_structures(proteins, **options))


@given(st.lists(st.integers(1, 50)), st.integers(1, 100))
def test_split_covers_everything_within_the_budget(costs, budget):
    runs = [costs[run] for run in split(costs, budget)]
    assert [cost for run in runs for cost in run] == costs
    assert all(run and sum(run[:-1]) < budget for run in runs)


def test_work_within_a_pool_stays_on_its_thread():
    def threads(_):
        return {threading.get_ident(), *thread_map(lambda _: threading.get_ident(), range(9))}

    assert [len(used) for used in thread_map(threads, range(5))] == [1] * 5


@pytest.mark.parametrize("compare", [by_sequence, by_structure])
def test_resuming_does_only_the_rest(tmp_path, compare):
    whole, rest, reports = Counting(), Counting(), []
    expected = compare(mapper=whole)
    with pytest.raises(KeyboardInterrupt):
        compare(checkpoint=tmp_path, mapper=Counting(2))
    found = compare(checkpoint=tmp_path, mapper=rest, progress=lambda *r: reports.append(r))
    assert found == expected
    assert rest.count == whole.count - 2
    assert reports[-1][1] == reports[-1][2] > 0


def test_changed_input_never_gets_old_results(tmp_path):
    edited = FEW | {"f0_m0": FEW["f0_m0"][::-1]}
    assert by_sequence(checkpoint=tmp_path) != by_sequence(edited)
    assert by_sequence(edited, checkpoint=tmp_path) == by_sequence(edited)
    bent = CHAINS | {"f0_m0": Chain(CHAINS["f0_m0"].sequence, CHAINS["f0_m0"].xyz * 1.02)}
    assert by_structure(checkpoint=tmp_path) != by_structure(bent)
    assert by_structure(bent, checkpoint=tmp_path) == by_structure(bent)


def test_a_damaged_block_is_computed_again(tmp_path):
    expected = by_sequence(checkpoint=tmp_path, mapper=map)
    for size, path in zip((0, 20, -3), tmp_path.glob("*/*.npy"), strict=False):
        path.write_bytes(path.read_bytes()[:size])
    again = Counting()
    assert by_sequence(checkpoint=tmp_path, mapper=again) == expected
    assert again.count == 3
