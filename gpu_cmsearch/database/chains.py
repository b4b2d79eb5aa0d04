"""Finds the sequence that each structure is of, by name and else by residues."""

import logging
import re
from collections.abc import Collection, Mapping
from functools import lru_cache

from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.core.hits import Hits, Kind
from gpu_cmsearch.core.ids import examples, group_by
from gpu_cmsearch.core.spellings import entries, entry_of_chain, essence, full, is_in_pdb

logger = logging.getLogger(__name__)

# Of a chain's words of five residues, the share that its own sequence has. Relatives at 50%
# identity have about 0.03, and a chain with a gap or a mutation every 20 residues about 0.75.
_WORD, _SAME, _COPY = 5, 0.5, 0.9
_COPY_TM_SCORE = 0.95  # Where there are no residues to compare. Most relatives stay below it.
_FEWEST_LETTERS = 4  # With fewer, a chain is a backbone whose residues were not assigned.


def is_unlike(chain: Chain, sequence: str | None) -> bool:
    """Tell whether the residues show that a chain is not of a sequence."""
    assigned = len(set(chain.sequence)) >= _FEWEST_LETTERS
    return sequence is not None and assigned and _likeness(chain, sequence) < _SAME


def join_by_residues(
    chains: Mapping[str, Chain],
    by_name: Mapping[str, str],
    sequences: Mapping[str, str],
    taken: Collection[str],
) -> dict[str, str]:
    """Return the id of each chain. Copies within one entry get the same id.

    Args:
        by_name: The ids that the names give.
        taken: The proteins that have a structure already.
    """
    ids = dict(by_name)
    lone = [name for name in chains if ids[name] not in sequences and ids[name] not in taken]
    if not (lone and sequences):
        return ids
    entry = {n: essence(c.file) if c.file else entry_of_chain(n) for n, c in chains.items()}
    holder = {ids[name]: entry[name] for name in chains}
    free = sequences.keys() - holder.keys() - set(taken)
    of_entry = group_by(sequences, lambda name: set(map(_as_job, entries(name))))
    of_residues = group_by(free, lambda name: [sequences[name]])
    for name in lone:
        chain, own = chains[name], entry[name]
        # By their names alone, `mutant_A` and `mutant_B` need not be chains of one entry.
        certain = chain.file or is_in_pdb(name)
        scored = [
            (likeness, full(s) == f"{own}_{chain.name}", s in free, s)
            for s in of_entry.get(_as_job(own), ())
            if s in free or (holder.get(s) == own and (certain or full(s) == own))
            if (likeness := _likeness(chain, sequences[s])) >= (_SAME if s in free else _COPY)
        ]
        identical = of_residues.get(chain.sequence, [])
        if scored:
            ids[name] = max(scored, key=lambda found: found[:3])[3]
        elif len(identical) == 1 and identical[0] in free:
            ids[name] = identical[0]
        free.discard(ids[name])
        holder[ids[name]] = own
    return ids


def identical_chains(table: Hits, known: Collection[str], taken: Collection[str]) -> dict[str, str]:
    """Return, by their essence, the id of the chains that superpose and have one record."""
    if table.kind != Kind.TMSCORE or not (new := set(table.ids).difference(known)):
        return {}
    free = group_by(set(known).difference(taken, table.ids), lambda name: [full(name)])
    alike = table.select(table.value >= _COPY_TM_SCORE)
    pairs = {(table.ids[a], table.ids[b]) for a, b in zip(alike.query, alike.target, strict=True)}
    found: dict[str, str] = {}
    for entry, (first, *others) in group_by(sorted(new), lambda n: [entry_of_chain(n)]).items():
        copies = all((first, name) in pairs or (name, first) in pairs for name in others)
        if others and copies and len(free.get(entry, ())) == 1:
            found |= dict.fromkeys(map(essence, [first, *others]), free[entry][0])
    for name in new:  # An assembly's copy, outside the PDB.
        if (copy := re.fullmatch(r"(.+_[A-Z])-\d+", name)) and (copy[1], name) in pairs:
            found.setdefault(essence(name), copy[1])
    return found


def one_each(
    chains: Mapping[str, Chain],
    ids: dict[str, str],
    sequences: Mapping[str, str],
    known: Mapping[str, Chain],
) -> dict[str, Chain]:
    """Return the chains by id. Of copies, keep the best named, and else the longest.

    A chain that shares an id but is no copy gets its own name back in `ids`.
    """
    sharing, kept, copies = group_by(chains, lambda name: [ids[name]]), dict[str, Chain](), []

    def order(name: str) -> tuple[bool, bool, int]:
        chain, to = chains[name], ids[name]
        return name != to, len(sharing[to]) > 1 and is_unlike(chain, sequences.get(to)), -len(chain)

    for name in sorted(chains, key=order):
        first = kept.get(ids[name])
        # What comes under a known protein's own name has to be that very structure.
        if first is None and ids[name] in known and full(name) != full(ids[name]):
            first = known[ids[name]]
        if first is not None and _likeness(chains[name], first.sequence) >= _SAME:
            copies.append(name)
            continue
        if first is not None:
            ids[name] = name
        kept[ids[name]] = chains[name]
    if copies:
        logger.info("Left out %s copies of other chains: %s.", f"{len(copies):,}", examples(copies))
    return kept


def _as_job(name: str) -> str:
    """Spell a name as predictors do their jobs'."""
    return re.sub(r"[\W_]+", "_", name.lower())


def _likeness(chain: Chain, sequence: str) -> float:
    shorter, longer = sorted((chain.sequence, sequence), key=len)
    if shorter in longer:
        return 1.0
    return len(_words(shorter) & _words(longer)) / max(len(_words(shorter)), 1)


@lru_cache(maxsize=512)  # The kinds of chain in a large complex.
def _words(text: str) -> frozenset[str]:
    return frozenset(text[i : i + _WORD] for i in range(len(text) - _WORD + 1))
