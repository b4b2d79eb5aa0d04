"""Recognising one protein under the names that different tools give it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import islice

from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.core.spellings import (
    accession,
    essence,
    folder,
    full,
    near,
    original,
    plain_name,
    shortened,
    stem,
)

_Forms = Callable[[str], Iterable[str]]


def examples(names: Iterable[str]) -> str:
    """List the first three names, for a message."""
    first = list(islice(names, 4))
    return ", ".join(first[:3]) + (" and more" if first[3:] else "")


def join_ids(
    names: Sequence[str], known: Sequence[str], id_map: Mapping[str, str] | None = None
) -> list[str]:
    """Return for each name the known id that it denotes, or else the name itself.

    An exact match comes first, then `id_map` (read either way), then rules that set aside
    extensions, folders, database tags, archives' own naming and chains, on either side. Several
    names get one id only if they are spellings or copies of one protein: a rule that drops a chain
    applies only where no other id on either side fits.
    """
    ids = set(known)
    if ids.issuperset(names):
        return list(names)
    meant = {}
    if id_map:
        sources = group_by(id_map.keys() & ids, lambda name: [id_map[name]])
        for name in set(names) - ids:
            key = name if name in id_map or name in sources else plain_name(name)
            if key in id_map:
                meant[name] = id_map[key]
            elif len(sources.get(key, ())) == 1:
                meant[name] = sources[key][0]
    asked = set(map(meant.get, names, names))
    joined = _join_by_rules(asked, ids)
    joined |= _join_repeats(asked, ids, joined)
    joined |= {name: to if to in ids else joined.get(to, name) for name, to in meant.items()}
    return [name if name in ids else joined.get(name, name) for name in names]


def unify(hits: Hits) -> Hits:
    """Give one name to a protein that is `sp|P12345|X` as a query and `P12345` as a target.

    BLAST does this to a database made with `-parse_seqids`. The longer name is kept.
    """
    tagged = group_by((name for name in hits.ids if "|" in name), lambda name: [accession(name)])
    if not tagged:
        return hits
    queries = {hits.ids[i] for i in hits.searched.tolist()}
    longer = {
        short: names[0]
        for short, names in tagged.items()
        if len(names) == 1 and names[0] in queries and short not in queries
    }
    names = [longer.get(name, name) for name in hits.ids]
    return hits if names == hits.ids else hits.renamed(names)


def _join_by_rules(names: set[str], known: set[str]) -> dict[str, str]:
    free, unclaimed = names - known, known - names
    joined: dict[str, str] = {}
    if not (free and unclaimed):
        return joined
    close = near(min(free, unclaimed, key=len), names | known)
    names, known = names & close, known & close
    # Lossy forms meet only full ones: `x_A` and `x_B` both shorten to `x`, yet differ.
    rules = [(_stem, _stem), (_full, _full), (shortened, _full), (_full, shortened)]
    for name_forms, known_forms in rules:
        ours, theirs = group_by(names, name_forms), group_by(known, known_forms)
        pairs = {
            (ours[form][0], theirs[form][0])
            for form in ours.keys() & theirs.keys()
            if len(ours[form]) == len(theirs[form]) == 1
            if ours[form][0] in free and theirs[form][0] in unclaimed
        }
        by_name, by_id = Counter(name for name, _ in pairs), Counter(match for _, match in pairs)
        joined |= {name: match for name, match in pairs if by_name[name] == by_id[match] == 1}
        free -= by_name.keys()
        unclaimed -= by_id.keys()
        if not (free and unclaimed):
            break
    return joined


def _join_repeats(names: set[str], known: set[str], joined: dict[str, str]) -> dict[str, str]:
    """Join the names that are left as one protein for each group of spellings and copies."""
    if not ((left := names - known - joined.keys()) and known):
        return {}
    close = near(min(left, known, key=len), names | known)
    names, known = names & close, known & close
    theirs, found = group_by(known, _essence), dict[str, str]()
    groups = group_by(names, _essence)
    # Files of one name in two folders may well be two proteins.
    groups = {form: same for form, same in groups.items() if len(set(map(folder, same)) - {""}) < 2}
    by_chain = _join_by_rules(set(groups), set(theirs))
    for form, same in groups.items():
        ids = theirs.get(by_chain.get(form, form), [])
        if len(ids) > 1:  # The known ones include copies.
            ids = [name for name in ids if original(name) == stem(name)]
        if len(ids) == 1:
            found |= {name: ids[0] for name in same if name in left}
    return found


def merge_copies(names: Sequence[str], known: Collection[str]) -> list[str]:
    """Give one name to the new names that differ only in extensions or as copies."""
    groups = group_by((name for name in names if name not in known), lambda name: [original(name)])
    merged = {name: form for form, same in groups.items() if same[1:] for name in same}
    return [merged.get(name, name) for name in names]


def _stem(name: str) -> list[str]:
    return [stem(name)]


def _full(name: str) -> list[str]:
    return [full(name)]


def _essence(name: str) -> list[str]:
    return [essence(name)]


def group_by(names: Iterable[str], forms: _Forms) -> dict[str, list[str]]:
    """Return the names that have each form."""
    groups = defaultdict(list)
    for name in names:
        for form in forms(name):
            groups[form].append(name)
    return dict(groups)
