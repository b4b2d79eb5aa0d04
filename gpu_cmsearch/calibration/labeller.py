"""The second paper's labels for pairs of structures: similar, unknown or dissimilar, by an SVM.

A classification leaves two superfamilies of one fold undecided, and calls two folds unrelated
however alike they are. Here a pair of one superfamily is similar, and a model judges the others.
"""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.ids import join_ids
from gpu_cmsearch.core.labels import Labels, Relation
from gpu_cmsearch.core.limits import MAX_PAIRED
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.arrays import expand_ranges
from gpu_cmsearch.runtime.backends import Backend, get_backend
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.threads import split, thread_map
from gpu_cmsearch.similarity.pair_scores import describe_pairs
from gpu_cmsearch.similarity.spelling import Spelt
from gpu_cmsearch.similarity.structure import prepare

logger = logging.getLogger(__name__)

TRAINING_PAIRS, UNKNOWN_SHARE = 1000, 0.1
_FEWEST_PAIRS = 10
_SAMPLE = 20_000  # Random pairs, on which the thresholds are set.
_WRONG_SHARE = 0.005  # Of the pairs of two folds, that may be called similar.
_BLOCK_PAIRS = 100_000


@dataclass(frozen=True, eq=False)
class Labeller:
    """An SVM on `pair_scores.SCORES`. A pair is unknown from the score `low` up to `high`."""

    model: Any
    low: float
    high: float

    def scores(self, described: NDArray) -> NDArray[np.float64]:
        """Return each pair's signed distance from the SVM's boundary."""
        parts = np.array_split(described, 1 + len(described) // 8192)
        return np.concatenate(list(thread_map(self.model.decision_function, parts)))

    def relations(self, scores: NDArray) -> NDArray[np.int8]:
        bands = np.array([Relation.DISSIMILAR, Relation.UNKNOWN, Relation.SIMILAR], np.int8)
        return bands[np.searchsorted([self.low, self.high], scores, "right")]


class LabelledPairs(NamedTuple):
    """Some pairs that are not dissimilar, by their ids.

    Attributes:
        score: The SVM's, or NaN for a protein and itself.
        by_model: The SVM gave the relation. Otherwise the two are of one superfamily.
    """

    first: list[str]
    second: list[str]
    relation: NDArray[np.int8]
    score: NDArray[np.float64]
    by_model: NDArray[np.bool_]


def label_pairs(
    chains: Mapping[str, Chain],
    codes: Mapping[str, str],
    *,
    seed: int = 0,
    backend: str = "auto",
    progress: Progress = silent,
) -> Iterator[LabelledPairs]:
    """Train on the chains that have codes, and then align and label every pair, block by block.

    The first block has each protein with itself, so that all are named.
    """
    if len(chains) > MAX_PAIRED:
        raise LimitError(
            f"There are {len(chains):,} structures, and every pair is aligned: the limit is "
            f"{MAX_PAIRED:,}. Give a set that is filtered by identity."
        )
    _new_model()
    names = sorted(chains)
    spelt = prepare(names, [chains[name] for name in names], np.ones(len(names), bool), progress)
    names = [names[protein] for protein in spelt.spelling.proteins.tolist()]
    labels = Labels.from_codes([codes.get(name, "") for name in join_ids(names, list(codes))])
    device = get_backend(backend, costs.superposing(len(spelt.spelling.letters) ** 2 / 2))
    labeller = train(spelt, labels, np.random.default_rng(seed), device)
    return _blocks(labeller, spelt, labels, names, device, progress)


def train(spelt: Spelt, labels: Labels, rng: np.random.Generator, backend: Backend) -> Labeller:
    """Fit the SVM and its thresholds. `labels` are in the spelling's order."""
    sample = _distinct(rng.integers(max(len(labels), 1), size=(2, _SAMPLE)))
    # ECOD has no classes, and a set may have only one.
    groups = labels.klass if labels.klass.max(initial=0) > 0 else labels.fold
    ends = groups[sample].T
    apart = (ends[0] != ends[1]) & (ends >= 0).all(axis=0)
    mates = mate_pairs(labels, TRAINING_PAIRS, rng)
    if min(len(mates), apart.sum()) < _FEWEST_PAIRS:
        raise InputError(
            f"The labeller is trained on pairs of one superfamily and of two classes, and needs "
            f"{_FEWEST_PAIRS} of each. There are {len(mates):,} and {apart.sum():,}: "
            f"{np.count_nonzero(labels.fold >= 0):,} of the {len(labels):,} structures have a code."
        )
    described = describe_pairs(spelt, sample, backend)
    examples = rng.permutation(described[apart])[:TRAINING_PAIRS]
    truth = np.repeat([0, 1], [len(examples), len(mates)])
    model = _new_model().fit(np.vstack([examples, describe_pairs(spelt, mates, backend)]), truth)
    scores = Labeller(model, 0, 0).scores(described)
    relation = labels.relations(*sample.T)
    wrong = scores[apart | (relation == Relation.DISSIMILAR)]
    high = max(float(np.quantile(wrong, 1 - _WRONG_SHARE)), 0.0)
    undecided = (relation < Relation.SIMILAR) & (scores < high)
    ranked = np.sort(scores[undecided])[::-1][: round(UNKNOWN_SHARE * len(sample))]
    return Labeller(model, float(ranked.min(initial=high)), high)


def mate_pairs(labels: Labels, count: int, rng: np.random.Generator) -> NDArray:
    """Draw pairs of one superfamily. Each superfamily's share is as the root of its size."""
    order = np.argsort(labels.superfamily, kind="stable")
    groups = labels.superfamily[order]
    first, stop = (np.searchsorted(groups, groups, side) for side in ("left", "right"))
    weights = ((groups >= 0) & (stop - first > 1)) / np.sqrt(stop - first)
    if not weights.any():
        return np.zeros((0, 2), np.int64)
    one = rng.choice(len(order), 4 * count, p=weights / weights.sum())
    pairs = _distinct(order[np.stack([one, rng.integers(first[one], stop[one])])])
    return pairs[np.sort(rng.permutation(len(pairs))[:count])]


def _distinct(ends: NDArray) -> NDArray:
    """Return, ascending, the pairs of two proteins that there are among (2, pairs) numbers."""
    return np.unique(np.sort(ends[:, ends[0] != ends[1]], axis=0).T, axis=0)


def _new_model() -> Any:
    try:
        from sklearn.pipeline import make_pipeline
        from sklearn.preprocessing import StandardScaler
        from sklearn.svm import SVC
    except ImportError:
        raise InputError(
            'The labeller needs scikit-learn: in the source folder, run `pip install ".[label]"`.'
        ) from None
    # Linear, so that a pair unlike any in training, such as two copies, scores as it should.
    return make_pipeline(StandardScaler(), SVC(kernel="linear", class_weight="balanced"))


def _blocks(
    labeller: Labeller,
    spelt: Spelt,
    labels: Labels,
    names: list[str],
    backend: Backend,
    progress: Progress,
) -> Iterator[LabelledPairs]:
    size, counts = len(names), np.zeros(len(Relation), np.int64)
    same = np.full(size, Relation.SIMILAR, np.int8)
    yield LabelledPairs(names, names, same, np.full(size, np.nan), np.zeros(size, bool))
    firsts, total = np.arange(size - 1), size * (size - 1) // 2
    for rows in split(size - 1 - firsts, _BLOCK_PAIRS * backend.block_scale**2):
        row, second = expand_ranges(firsts[rows] + 1, np.full(len(firsts[rows]), size))
        pairs = np.stack([firsts[rows][row], second], axis=1)
        score = labeller.scores(describe_pairs(spelt, pairs, backend))
        by_model = labels.relations(*pairs.T) < Relation.SIMILAR
        relation = np.where(by_model, labeller.relations(score), np.int8(Relation.SIMILAR))
        counts += np.bincount(relation, minlength=len(counts))
        kept = relation != Relation.DISSIMILAR
        first, other = ([names[chain] for chain in side] for side in pairs[kept].T.tolist())
        yield LabelledPairs(first, other, relation[kept], score[kept], by_model[kept])
        progress("Labelling pairs", int(counts.sum()), total)
    shares = counts[[Relation.SIMILAR, Relation.UNKNOWN, Relation.DISSIMILAR]] / total
    logger.info(
        "Of %s pairs, %s are similar, %s unknown and %s dissimilar. All but those of one "
        "superfamily are model-labelled.",
        *(f"{total:,}", *(f"{share:.1%}" for share in shares)),
    )
