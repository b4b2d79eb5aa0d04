import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.runtime.arrays import to_device, to_host
from gpu_cmsearch.runtime.backends import get_backend
from gpu_cmsearch.similarity.masking import mask
from gpu_cmsearch.similarity.sequence import compare_sequences
from tests.support.proteins import KINDS_OF_JUNK, random_sequence

UBIQUITIN = "MQIFVKTLTGKTITLEVEPSDTIENVKAKIQDKEGIPPDQQRLIFAGKQLEDGRTLSDYNIQKESTLHLVLRLRGG"
ZIPPER = "RMKQLEDKVEELLSKNYHLENEVARLKKLVGER"  # GCN4's.


def masked(*texts):
    return mask(Sequences.of(texts)).texts()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", ""),
        ("MGSSHHHHHHSSGLVPRGSH", ""),
        ("", "LEHHHHHH"),
        ("GSSGSSG", "SGPSSG"),
        ("MRKHHHHHHHHTYDSAENLYFQG", ""),  # Known parts with others between them.
    ],
)
def test_a_tag_is_hidden_and_its_protein_is_not(before, after):
    [found] = masked(before + UBIQUITIN + after)
    end = len(before) + len(UBIQUITIN)
    assert set(found[: len(before)] + found[end:]) <= {"X"}
    assert found[len(before) + 1 : end] == UBIQUITIN[1:]  # Many tags end in the first methionine.


@pytest.mark.parametrize("stretch", ["Q" * 12, "PG" * 15, "YSPTSPS" * 6, "GPP" * 4 + "GAPGEK" * 5])
def test_repeats_are_hidden(stretch):
    [found] = masked(UBIQUITIN + stretch + UBIQUITIN)
    assert found[76:-76].count("X") >= 0.85 * len(stretch)
    assert (found[:76] + found[-76:]).count("X") <= 15  # A few beside it match by chance.


def test_a_coiled_coil_loses_its_pattern_and_keeps_the_rest():
    [found] = masked(ZIPPER)
    assert "L" not in found[3:28]
    assert "NYH" in found


def test_little_of_an_ordinary_sequence_is_hidden():
    [found] = masked(random_sequence(np.random.default_rng(0), 100_000))
    assert found.count("X") < 500


@pytest.mark.parametrize("kind", ["coiled coil", "collagen-like", "low complexity"])
def test_sequences_that_share_only_a_pattern_do_not_hit_each_other(kind):
    rng = np.random.default_rng(0)
    first, second = ({str(i): KINDS_OF_JUNK[kind](rng, "A" * 150) for i in range(60)} for _ in "ab")
    values = compare_sequences(first, second).value
    assert (values < 1e-5).sum() == 0


@given(st.lists(st.text("AHLEKQGSX", max_size=40) | st.just("HHH") | st.just(ZIPPER), max_size=6))
def test_a_mask_depends_on_its_own_sequence_alone(backend, texts):
    together = to_host(mask(to_device(Sequences.of(texts), get_backend(backend).xp))).texts()
    assert together == [masked(text)[0] for text in texts]
