"""P-values of profile scores.

A pair's usual score is the profile's mean on the decoys, plus the product of a few factors of the
profile and of the query. They carry length, composition and periodicity. With s for a spread,

    z = (score - mean - Σ factor_query factor_profile) / (s_query s_profile)

A profile's factors and spread come from its scores on the decoys. A query's come from its scores on
a panel of the database's own profiles, which know more of real proteins than any decoy's.

Backgrounds are the rows of a float64 array: the mean, the spread and the factors.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from gpu_cmsearch.align.sequence import scan
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.profiles.making import as_tables, scores
from gpu_cmsearch.profiles.model import fitted
from gpu_cmsearch.profiles.relatives import Relatives
from gpu_cmsearch.runtime.arrays import Array, expand, namespace, offsets, to_device, to_host
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.similarity.decoys import FOR_A_QUERY, decoys

PANEL, FACTORS = 384, 6
_MOST_ALIKE = 4  # Of one another's relatives, about so many get into a panel.
_OF_A_KIND = 40  # Offered for each kind of bias. A query's lean to a rare one would else go unseen.
_ROUNDS = 3
_FEWEST_OWN, _QUARTILE = 12, -0.6  # Enough profiles for a lower quartile of z, and its usual value.
_CAP = 3  # A higher z counts as this in a query's fit, so that its homologs hardly count.
_LEAST_SPREAD, _SPREAD_POWER = 0.6, 0.75  # Of a profile's against the usual one.
_WIDENING = 0.2  # Of spreads, with a panel of decoys alone, which foretells less of real scores.
# Set on stretches of the yeast proteome, against reversed ones.
_LONG, _LONG_STRETCH = (250, 4000), 0.25
# Factors add more than the first only to a pair that shares a bias, as in membranes. Its spread
# then grows by its own width for each of the second.
_PLAIN_GAIN, _GAIN_STEP = 65, 20
# Column scores are about in proportion to a profile's mean less the first of these, and spread the
# second times more widely than in that proportion. Set on the odd folds of scop40, as are the
# weights that hold a query's intercept and factors near 0.
_LINE_START, _COLUMN_SPREAD = 4.0, 1.2
_LINE_PRIOR, _FACTOR_PRIOR = 0.03, 1000.0
_CHANCE_OUTLIERS = 6  # Of a panel, about so many pass the cap by chance.
_GRID = 2**12  # Fits are rounded, so that none depends on how a device orders its sums.

# z falls as a Gumbel variable does up to the knee. Past it, unrelated real proteins that share a
# motif outnumber those that are alike by chance.
_SCALE, _LOCATION = 6**0.5 / np.pi, -0.45
_KNEE, _FAR_SCALE = 6.0, 1.1


@dataclass(frozen=True, eq=False)
class Panel:
    """Profiles of which few are related to any one query.

    Attributes:
        solver: (profiles, FACTORS) gives a query's factors from its scores less their means.
        members: Which of the database's come first. The rest are decoys'.
    """

    rows: NDArray[np.int8]
    starts: NDArray[np.int64]
    backgrounds: NDArray[np.float64]
    solver: NDArray[np.float64]
    members: NDArray[np.intp]

    def fit(self, queries: Sequences) -> Array:
        """Return the queries' backgrounds, whose mean is in units of a profile's spread.

        It is 0, unless the database's profiles share a bias that the decoys among them outvote.
        """
        xp, known = namespace(self.rows), self.backgrounds.T
        above = scan(queries, as_tables(self.rows, self.starts)) - known[0]
        capped = above
        for _ in range(_ROUNDS):
            factors = capped @ self.solver
            usual = factors @ known[2:]
            capped = xp.minimum(above, usual + _CAP * known[1])
        return self.finished((capped - usual) / known[1], factors, xp.ones((len(above), 1)))

    def finished(self, z: Array, factors: Array, unit: Array) -> Array:
        """Return backgrounds from what is left of queries' scores, in `unit` times the spreads."""
        xp, own = namespace(z), len(self.members)
        mean = xp.zeros((len(z), 1))
        if _FEWEST_OWN <= own < PANEL:
            mean = (xp.sort(z[:, :own], axis=1)[:, own // 4, None] - _QUARTILE).clip(0)
        spread = _spread(z).clip(_LEAST_SPREAD)
        return _rounded(xp.concatenate([unit * mean, unit * spread, factors], axis=1))


def fit_columns(panel: Panel, found: Array) -> Array:
    """Return the backgrounds of queries' column scores on the panel.

    A profile's background is that of sequences, so each query also has its own line through the
    profiles' means. A panel of decoys, all of one length, leaves that at its usual slope.
    Alignments see more homologs than sequences do, so all together weigh what chance would.
    """
    terms, spreads = to_host((_column_terms(panel.backgrounds), panel.backgrounds[:, 1:2]))
    weighted = terms / spreads
    priors = np.diag(np.r_[1e-9, _LINE_PRIOR, np.full(FACTORS, _FACTOR_PRIOR)])
    solver = np.linalg.solve(weighted.T @ weighted + priors, weighted.T).T / spreads
    xp = namespace(found)
    spreads, terms, solver = to_device((spreads.T, terms.T, solver), xp)
    middle = xp.sort(found / terms[0].clip(1), axis=1)[:, len(solver) // 2, None]
    capped, unit = found.astype(np.float64), (_COLUMN_SPREAD * middle).clip(1)
    for _ in range(_ROUNDS + 1):
        factors = capped @ solver
        usual = factors @ terms
        over = found > usual + _CAP * unit * spreads
        share = (_CHANCE_OUTLIERS / over.sum(axis=1, keepdims=True).clip(_CHANCE_OUTLIERS)) ** 0.5
        capped = xp.where(over, usual + _CAP * unit * spreads * share, found)
        unit = _spread((capped - usual) / spreads).clip(1)
    return panel.finished((capped - usual) / (unit * spreads), factors, unit)


def usual_column_scores(queries: Array, profiles: Array) -> Array:
    """Return the usual column score of each pair of rows."""
    return queries[:, 0] * profiles[:, 1] + (queries[:, 2:] * _column_terms(profiles)).sum(axis=1)


def _column_terms(profiles: Array) -> Array:
    xp = namespace(profiles)
    line = profiles[:, :1] - _LINE_START, xp.ones((len(profiles), 1))
    return xp.concatenate([*line, profiles[:, 2:]], axis=1)


def _spread(z: Array) -> Array:
    z = z - z.sum(axis=1, keepdims=True) / z.shape[1]
    return namespace(z).sqrt((z * z).sum(axis=1, keepdims=True) / z.shape[1])


def fit_profiles(
    rows: NDArray[np.int8], sequences: Sequences, order: NDArray, alike: csr_array, backend: Backend
) -> tuple[NDArray[np.float64], Panel]:
    """Return the profiles' backgrounds, and a panel of them.

    Where too few are unlike each other, the decoys' own profiles fill the panel up.

    Args:
        order: The profiles in an order that is as good as random.
        alike: Marks the pairs of related profiles.
    """
    against = decoys(FOR_A_QUERY)
    given = to_device((against.sequences, as_tables(rows, sequences.starts)), backend.xp)
    found, ordinary = to_host(scan(*given)), -len(against.offsets)
    chosen = _members(found, ordinary, order, alike)
    members, spare = found[:, chosen], PANEL - len(chosen)
    panel_rows, panel_lengths = rows[expand(sequences.starts, chosen)[1]], sequences.lengths[chosen]
    if spare:
        more, among = _decoy_profiles()
        filling = np.linspace(0, len(among) - 1, spare).astype(int)
        members = np.hstack([members, among[:, filling]])
        panel_rows = np.vstack([panel_rows, more[expand(against.sequences.starts, filling)[1]]])
        panel_lengths = np.append(panel_lengths, against.sequences.lengths[filling])
    axes = _axes(members - members[ordinary:].mean(axis=0))
    panel = _fitted(members, axes, ordinary)
    backgrounds, usual = _fitted(found, axes, ordinary), np.median(panel[:, 1])
    for fits in (backgrounds, panel):
        fits[:, 1] = usual * (fits[:, 1] / usual).clip(_LEAST_SPREAD) ** _SPREAD_POWER
    backgrounds[:, 1] *= 1 + _WIDENING * spare / PANEL
    panel, weights = _rounded(panel), 1 / panel[:, 1:2]
    solver = np.linalg.pinv(panel[:, 2:] * weights, 1e-3).T * weights
    return _rounded(backgrounds), Panel(panel_rows, offsets(panel_lengths), panel, solver, chosen)


def usual_scores(queries: Array, profiles: Array) -> tuple[Array, Array]:
    """Return the usual score and the spread of each pair of rows."""
    factors = (queries[:, 2:] * profiles[:, 2:]).sum(axis=1)
    biased = 1 + (factors - _PLAIN_GAIN).clip(0) / _GAIN_STEP
    usual = profiles[:, 0] + queries[:, 0] * profiles[:, 1] + factors
    return usual, queries[:, 1] * profiles[:, 1] * biased


def stretch(first: Array, second: Array) -> Array:
    """Return how much wider the scores of two long proteins spread than either's decoys show."""
    xp = namespace(first)
    logs = [xp.log(lengths.clip(*_LONG) / _LONG[0]) for lengths in (first, second)]
    return 1 + _LONG_STRETCH * logs[0] * logs[1]


def least_scores(queries: Array, profiles: Array, pvalue: float) -> Array:
    """Return (queries, profiles) about the score that has a P-value, if nothing is stretched."""
    ours = queries.astype(np.float32)
    ours[:, 0], ours[:, 1] = 1, ours[:, 1] * z_of(pvalue)
    return ours @ profiles.T.astype(np.float32)


def evidence(z: Array) -> Array:
    """Return -ln P, for a P well below 1."""
    near = namespace(z).minimum(z, _KNEE)
    return (near - _LOCATION) / _SCALE + (z - near) / _FAR_SCALE


def z_of(pvalue: float) -> float:
    """Invert `evidence`."""
    beyond = -np.log(pvalue) - (_KNEE - _LOCATION) / _SCALE
    return float(_KNEE + beyond * (_FAR_SCALE if beyond > 0 else _SCALE))


def _members(found: NDArray, ordinary: int, order: NDArray, alike: csr_array) -> NDArray:
    """Choose the profiles that most favour each kind of biased decoy, and then any."""
    kinds = len(decoys(FOR_A_QUERY).own)
    gains = found[:ordinary].reshape(kinds, -1, found.shape[1]).mean(axis=1)
    gains -= found[ordinary:].mean(axis=0)
    keenest = [np.argsort(-gain, kind="stable")[:_OF_A_KIND] for gain in gains]
    offered = np.concatenate([*keenest, order[: 2 * PANEL]])
    offered = offered[np.sort(np.unique(offered, return_index=True)[1])]
    few = np.tril(alike[offered][:, offered].toarray(), -1).sum(axis=1) < _MOST_ALIKE
    return np.sort(offered[few][:PANEL])


def _axes(above: NDArray) -> NDArray:
    """Return the (decoys, FACTORS) directions in which the profiles' scores vary most."""
    rest = above - above.mean(axis=1, keepdims=True)
    above = above - (rest - _CAP * rest.std()).clip(0)
    return np.linalg.svd(above, full_matrices=False)[0][:, :FACTORS]


def _fitted(found: NDArray[np.uint8], axes: NDArray, ordinary: int) -> NDArray[np.float64]:
    """Return backgrounds from (decoys, profiles) scores, whose ordinary decoys start at a row."""
    parts = []
    for part in np.array_split(found, 1 + found.shape[1] // 4096, axis=1):
        mean = part[ordinary:].mean(axis=0)
        factors = axes.T @ (part - mean)
        spread = (part[ordinary:] - axes[ordinary:] @ factors).std(axis=0)
        parts.append(np.column_stack([mean, spread, factors.T]))
    return np.concatenate(parts)


@cache
def _decoy_profiles() -> tuple[NDArray[np.int8], NDArray[np.uint8]]:
    """Return the decoys' own profiles, and the decoys' scores on them."""
    sequences = decoys(FOR_A_QUERY).sequences
    rows = scores(Relatives.alone(sequences), fitted())
    among = scan(sequences, as_tables(rows, sequences.starts))
    np.fill_diagonal(among, np.median(among, axis=0))
    return rows, among


def _rounded(values: Array) -> Array:
    return namespace(values).rint(values * _GRID) / _GRID
