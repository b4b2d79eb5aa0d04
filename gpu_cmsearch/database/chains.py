"""Finds the sequence that each structure is of, by name and else by residues."""

import logging
from collections.abc import Collection, Mapping
from functools import lru_cache

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.core.ids import examples, group_by
from gpu_cmsearch.core.spellings import (
    chain_entries,
    entries,
    full,
    is_in_pdb,
    original,
    plain_name,
)

logger = logging.getLogger(__name__)

# Of a chain's words of five residues, the share that its own sequence has. Relatives at 50%
# identity have about 0.03, and a chain with a gap or a mutation every 20 residues about 0.75.
_WORD, _SAME, _COPY = 5, 0.5, 0.9
_COPY_TM_SCORE = 0.95  # Where there are no residues to compare. Most relatives stay below it.


def join_by_residues(
    chains: Mapping[str, Chain],
    by_name: Mapping[str, str],
    sequences: Mapping[str, str],
    taken: Collection[str],
) -> dict[str, str]:
    """Return the id of each chain. Copies of one chain get the same id.

    Args:
        by_name: The ids that the names alone suggest.
        taken: The proteins that have a structure already.
    """
    ids = {}
    for name, chain in chains.items():
        meant = by_name[name]
        # A rule that dropped a chain's letter may have found another chain of the entry.
        guessed = full(original(meant)) != full(original(name)) and entries(meant) & entries(name)
        wrong = guessed and meant in sequences and _likeness(chain, sequences[meant]) < _SAME
        ids[name] = name if wrong else meant
    lone = [name for name in chains if ids[name] not in sequences and ids[name] not in taken]
    if not lone:
        return ids
    free = sequences.keys() - ids.values() - set(taken)
    of_entry, of_residues = group_by(sequences, entries), group_by(free, lambda s: [sequences[s]])
    for name in lone:
        chain, own = chains[name], chain_entries(name)
        related = sorted({s for entry in own for s in of_entry.get(entry, ())})
        if not is_in_pdb(name):  # `mutant_B` is no copy of `mutant_A`, however alike.
            related = [s for s in related if s in free or full(s) in own]
        scored = ((_likeness(chain, sequences[s]), s in free, s) for s in related)
        likeness, is_free, best = max(scored, key=lambda found: found[:2], default=(0, False, ""))
        identical = of_residues.get(chain.sequence, [])
        if likeness >= (_SAME if is_free else _COPY):
            ids[name] = best
        elif len(identical) == 1 and identical[0] in free:
            ids[name] = identical[0]
        free.discard(ids[name])
    return ids


def identical_chains(table: Hits, known: Collection[str], taken: Collection[str]) -> dict[str, str]:
    """Return the id of each chain of an entry that is known as a whole, if all superpose."""
    if table.kind != Kind.TMSCORE or not (new := set(table.ids).difference(known)):
        return {}
    free = group_by(set(known).difference(taken, table.ids), lambda name: [full(name)])
    alike = table.select(table.value >= _COPY_TM_SCORE)
    pairs = {(table.ids[a], table.ids[b]) for a, b in zip(alike.query, alike.target, strict=True)}
    found: dict[str, str] = {}
    for entry, (first, *others) in group_by(sorted(new), chain_entries).items():
        copies = all((first, name) in pairs or (name, first) in pairs for name in others)
        if others and copies and len(free.get(entry, ())) == 1:
            found |= dict.fromkeys(map(plain_name, [first, *others]), free[entry][0])
    return found


def is_fragment(name: str) -> bool:
    """Tell whether this is a later stretch of a long protein, as AlphaFold DB cuts them."""
    return "AF-" in name and "-F" in full(name)


def one_each(
    chains: Mapping[str, Chain], ids: dict[str, str], known: Mapping[str, Chain]
) -> dict[str, Chain]:
    """Return the chains by id. Of copies, keep the best named, and else the longest.

    A chain that shares an id but is no copy gets its own name back in `ids`.
    """
    kept: dict[str, Chain] = {}
    copies = []
    for name in sorted(chains, key=lambda name: (name != ids[name], -len(chains[name]))):
        # What comes under a known protein's own name has to be that very structure.
        first = kept.get(ids[name]) or (
            None if full(name) == full(ids[name]) else known.get(ids[name])
        )
        if first is not None and _likeness(chains[name], first.sequence) >= _SAME:
            copies.append(name)
            continue
        if first is not None:
            ids[name] = name
        kept[ids[name]] = chains[name]
    if copies:
        logger.info("Left out %s copies of other chains: %s.", f"{len(copies):,}", examples(copies))
    return kept


def _likeness(chain: Chain, sequence: str) -> float:
    shorter, longer = sorted((chain.sequence, sequence), key=len)
    if shorter in longer:
        return 1.0
    return len(_words(shorter) & _words(longer)) / max(len(_words(shorter)), 1)


@lru_cache(maxsize=512)  # The kinds of chain in a large complex.
def _words(text: str) -> frozenset[str]:
    return frozenset(text[i : i + _WORD] for i in range(len(text) - _WORD + 1))
