"""Everything that is derived from a database's sources."""

from dataclasses import dataclass

from gpu_cmsearch.core.choices import Solver
from gpu_cmsearch.core.copies import Copies
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.sources import Compared, Sources
from gpu_cmsearch.networks.build import Networks, build_networks
from gpu_cmsearch.profiles.relatives import Material
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.backends import Backend
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.search.ranker import Ranker


@dataclass(frozen=True, eq=False)
class Index:
    """What a search needs. With no `copies`, each target is listed as itself."""

    options: Options
    networks: Networks
    ranker: Ranker
    copies: Copies | None = None


def derive(
    sources: Sources, options: Options, backend: Backend, progress: Progress = silent
) -> Index:
    """Make the networks and fit the ranking, for `build`, `add` and `evaluate` alike."""
    from gpu_cmsearch.search.fit import fit_ranker

    networks = build_networks(sources, options)
    if options.solver == Solver.BARTELS_STEWART:  # The fit would pass, with another solver.
        from gpu_cmsearch.solvers.direct import Blocks, check_component

        check_component(max(Blocks(graph).largest for graph in (networks.gamma, networks.delta)))
    return Index(options, networks, fit_ranker(sources, networks, options, backend, progress))


def for_structures(
    sources: Sources,
    networks: Networks,
    options: Options,
    compared: Compared,
    backend: Backend,
    progress: Progress = silent,
) -> Index:
    """Return the index for queries that are structures, which has a ranking of its own."""
    from gpu_cmsearch.search.fit import fit_ranker

    ranker = fit_ranker(sources, networks, options, backend, progress, compared)
    return Index(options, networks.for_structures, ranker)


def for_profiles(
    sources: Sources,
    networks: Networks,
    options: Options,
    material: Material,
    backend: Backend,
    progress: Progress = silent,
) -> Index:
    """Return the index for queries' hits on profiles, which has a ranking of its own."""
    from gpu_cmsearch.search.fit import fit_ranker

    networks = networks.for_profiles
    ranker = fit_ranker(sources, networks, options, backend, progress, material=material)
    return Index(options, networks, ranker)


def has_profiles(sources: Sources, options: Options) -> bool:
    return options.profiles and any(sources.sequences)


def deriving_seconds(sources: Sources, profiles: bool = False) -> float:
    """Estimate the CPU's time for the searches of `derive`: held-out proteins, truths, orphans."""
    size = int((sources.has_sequence | sources.has_structure).sum())
    residues = sum(map(len, sources.sequences)) * profiles
    scans = costs.aligning(residues**2 * min(1, 4096 / max(size, 1)))
    return scans + costs.propagating(3 * min(size, 8192), sources.hit_count)
