"""The schemas of the caches. A change to one, too, needs its entry in `CACHE_VERSIONS` raised."""

from typing import Any

from gpu_cmsearch.core.copies import Copies
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.core.sequences import Sequences
from gpu_cmsearch.io.store.group import Group
from gpu_cmsearch.networks.build import Networks
from gpu_cmsearch.networks.domains import Domains
from gpu_cmsearch.networks.space import Space
from gpu_cmsearch.networks.weights import Weighting
from gpu_cmsearch.profiles.backgrounds import Panel
from gpu_cmsearch.profiles.matching import Profiles
from gpu_cmsearch.search.index import Index
from gpu_cmsearch.search.ranker import Ranker
from gpu_cmsearch.similarity.matching import Subjects
from gpu_cmsearch.similarity.spelling import Spelling, Spelt


def pack_copies(copies: Copies) -> dict[str, Any]:
    return {
        "leaders": copies.leaders,
        "digests": copies.digests,
        "runs": copies.runs,
        "distinct_share": copies.distinct_share,
    }


def read_copies(group: Group, proteins: Group) -> Copies:
    leaders, digests, runs = map(group.array, ("leaders", "digests", "runs"))
    listed = proteins.array("has_structure")
    return Copies(leaders, listed, digests, runs, group.value("distinct_share"))


def pack_index(index: Index) -> dict[str, Any]:
    networks, weighting, space = index.networks, index.networks.weighting, index.networks.space
    domains = networks.domains
    return {
        "networks": {
            "gamma": networks.gamma,
            "delta": networks.delta,
            "links": networks.links,
            "targets": networks.targets,
            "votes": networks.votes,
            "domains": {
                "owners": domains.owners,
                "ranges": domains.ranges,
                "hosts": domains.hosts,
                "cores": domains.cores,
            },
            "weighting/sequences": weighting.sequences,
            "weighting/structures": weighting.structures,
            "weighting/score_zero": weighting.score_zero,
            "weighting/score_unit": weighting.score_unit,
            "sequence_threshold": networks.sequence_threshold,
            "space": space
            and {
                "mean": space.mean,
                "projection": space.projection,
                "points": space.points,
                "trust": space.trust,
            },
        },
        "ranker": pack_ranker(index.ranker),
    }


def read_index(group: Group, options: Options, proteins: Group) -> Index:
    stored, space = group["networks"], None
    if "space" in stored:
        mean, projection, points = map(stored["space"].array, ("mean", "projection", "points"))
        space = Space(
            mean, projection, points, stored.value("space/trust"), proteins.text("sequences")
        )
    gamma, delta, links = map(stored.matrix, ("gamma", "delta", "links"))
    sizes = map(stored["weighting"].value, ("sequences", "structures", "score_zero", "score_unit"))
    domains = Domains(*map(stored["domains"].array, ("owners", "ranges", "hosts", "cores")))
    rules = Weighting(options.preset, *sizes), stored.value("sequence_threshold")
    targets, votes = map(stored.array, ("targets", "votes"))
    networks = Networks(gamma, delta, links, targets, votes, domains, *rules, space)
    return Index(options, networks, read_ranker(group["ranker"]))


def pack_ranker(ranker: Ranker) -> dict[str, Any]:
    return {
        "backgrounds": ranker.backgrounds,
        "weights": ranker.weights,
        "log_evalues": ranker.log_evalues,
        "queries": ranker.queries,
        "labelled": ranker.labelled,
    }


def read_ranker(group: Group) -> Ranker:
    backgrounds, weights, evalues = map(group.array, ("backgrounds", "weights", "log_evalues"))
    return Ranker(backgrounds, weights, evalues, group.value("queries"), group.value("labelled"))


def pack_spelling(spelling: Spelling) -> dict[str, Any]:
    return {
        "proteins": spelling.proteins,
        "starts": spelling.starts,
        "places": spelling.places,
        "letters": spelling.letters,
    }


def read_spelt(group: Group, chains: Group) -> Spelt:
    spelling = Spelling(*map(group.array, ("proteins", "starts", "places", "letters")))
    return Spelt(spelling, Sequences.of(chains.text("sequences")), chains.array("xyz"))


def pack_backgrounds(subjects: Subjects) -> dict[str, Any]:
    return {
        "proteins": subjects.numbers,
        "codes": subjects.sequences.codes,
        "starts": subjects.sequences.starts,
        "fits": subjects.backgrounds,
        "digests": subjects.digests,
    }


def read_backgrounds(group: Group) -> Subjects:
    sequences = Sequences(group.array("codes"), group.array("starts"))
    return Subjects(group.array("proteins"), sequences, group.array("fits"), group.array("digests"))


def pack_profiles(profiles: Profiles, ranker: Ranker) -> dict[str, Any]:
    panel = profiles.panel
    return pack_backgrounds(profiles) | {
        "scores": profiles.rows,
        "states": profiles.states,
        "last_layer": profiles.last_layer,
        "weakest": profiles.weakest,
        "rescored": profiles.rescored,
        "panel": {
            "scores": panel.rows,
            "starts": panel.starts,
            "fits": panel.backgrounds,
            "solver": panel.solver,
            "members": panel.members,
        },
        "ranker": pack_ranker(ranker),
    }


def read_profiles(group: Group) -> Profiles:
    panel = Panel(*map(group["panel"].array, ("scores", "starts", "fits", "solver", "members")))
    states: dict[str, Any] = {name: group.array(name) for name in ("states", "last_layer")}
    subjects, cuts = (
        vars(read_backgrounds(group)),
        {n: group.value(n) for n in ("weakest", "rescored")},
    )
    return Profiles(**subjects, rows=group.array("scores"), panel=panel, **cuts, **states)
