"""Recognising one protein under the names that different tools give it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import islice

from gpu_cmsearch.core.hits import Hits

_EXTENSION = re.compile(
    r"(?:\.(?:pdb\d*|ent|cif|mmcif|bcif|fa|faa|fasta|seq|a3m|hhm|hmm|hhr)(?:\.(?:gz|zstd?|bz2))?"
    r"|\.(?:gz|zstd?|bz2))"
    r"(?P<chain>(?:_MODEL_\d+)?(?:[_:](?:\d+,)?(?:[A-Za-z0-9]{1,4}(?:-\d+)?|_))?)$",
    re.IGNORECASE,
)
# After an underscore only letters pass for a chain: `orf_1` is not a chain of `orf`.
_CHAIN = re.compile(
    r"(?:(?:_MODEL_\d+)?_(?:[a-z]|[A-Z]{1,2})(?:-\d+)?|_MODEL_\d+|:(?:\d+,)?\w{1,4})$"
)
_TAGS = {"sp", "tr", "ref", "gb", "emb", "dbj", "pir", "prf", "lcl", "bbs", "tpg", "tpe", "tpd"}
_MMSEQS_PREFIX = re.compile(r"^(?:consensus_)?(?:uc)?")
_SEPARATOR = re.compile(r"[./\\|:_]")

_Forms = Callable[[str], Iterable[str]]


def examples(names: Iterable[str]) -> str:
    """List the first three names, for a message."""
    first = list(islice(names, 4))
    return ", ".join(first[:3]) + (" and more" if first[3:] else "")


def plain_name(name: str) -> str:
    """Remove a path's folders and known extensions: `pdb/d1cg5a_.pdb` is `d1cg5a_`.

    A chain stays, written as Foldseek does: `1abc.cif:A` is `1abc_A`.
    """
    # With no extension, `Q9XYZ1/12-140` is a region of a protein rather than a path.
    if re.search(r"/\d+(-\d+)?$", name):
        return name
    return _without_extension(re.split(r"[/\\]", name)[-1]) or name


def join_ids(
    names: Sequence[str], known: Sequence[str], id_map: Mapping[str, str] | None = None
) -> list[str]:
    """Return for each name the known id that it denotes, or else the name itself.

    An exact match comes first, then `id_map` (read either way), then rules that set aside
    extensions, folders, database tags and chains, on either side. A rule joins two ids only if no
    other id on either side fits, so it never makes one protein of two.
    """
    ids = set(known)
    if ids.issuperset(names):
        return list(names)
    meant = {}
    if id_map:
        sources = _group(id_map.keys() & ids, lambda name: [id_map[name]])
        for name in set(names) - ids:
            key = name if name in id_map or name in sources else plain_name(name)
            if key in id_map:
                meant[name] = id_map[key]
            elif len(sources.get(key, ())) == 1:
                meant[name] = sources[key][0]
    joined = _join_by_rules(set(map(meant.get, names, names)), ids)
    joined |= {name: to if to in ids else joined.get(to, name) for name, to in meant.items()}
    return [name if name in ids else joined.get(name, name) for name in names]


def unify(hits: Hits) -> Hits:
    """Give one name to a protein that is `sp|P12345|X` as a query and `P12345` as a target.

    BLAST does this to a database made with `-parse_seqids`. The longer name is kept.
    """
    tagged = _group((name for name in hits.ids if "|" in name), lambda name: [_accession(name)])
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
    near = _near(min(free, unclaimed, key=len), names | known)
    names, known = names & near, known & near
    # Lossy forms meet only full ones: `x_A` and `x_B` both shorten to `x`, yet differ.
    rules = [(_stem, _stem), (_full, _full), (_shortened, _full), (_full, _shortened)]
    for name_forms, known_forms in rules:
        ours, theirs = _group(names, name_forms), _group(known, known_forms)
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


def _near(few: set[str], ids: set[str]) -> set[str]:
    """Narrow `ids` to those that may share a form with one of `few`, which spares the rules.

    Forms are cut from an id at separators, so an id holds the longest word of each of its forms.
    """
    if 4 * len(few) > len(ids):
        return ids
    forms = (form for name in few for form in (*_stem(name), *_shortened(name)))
    words = {max(_SEPARATOR.split(form), key=len) for form in forms}
    words |= {"uc" + word for word in words}
    return {name for name in ids if not words.isdisjoint(_SEPARATOR.split(name))}


def _group(names: Iterable[str], forms: _Forms) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for name in names:
        for form in forms(name):
            groups[form].append(name)
    return dict(groups)


def _without_extension(name: str) -> str:
    if not (match := _EXTENSION.search(name)):
        return name
    chain = re.sub(r":(\d+,)?", "_", re.sub(r":(\d+,)?_$", "", match["chain"]))
    return name[: match.start()] + chain


def _accession(name: str) -> str:
    """Return what BLAST's `-parse_seqids` makes of an NCBI-style id."""
    tag, *fields = name.split("|")
    if tag == "gi" and len(fields) > 2:
        return _accession("|".join(fields[1:]))
    if tag in ("pdb", "gnl") and len(fields) > 1 and fields[1]:
        return ("_" if tag == "pdb" else ":").join(fields[:2])
    if tag in _TAGS or tag in ("pdb", "gi"):
        return next(filter(None, fields), name)
    return name


def _stem(name: str) -> list[str]:
    return [_without_extension(name)]


def _full(name: str) -> list[str]:
    """The one form that keeps all that tells a protein from another, its chain included."""
    return [_accession(plain_name(name))]


def _shortened(name: str) -> set[str]:
    """The full form, and those that drop a chain or that MMseqs2 cuts from it."""
    (full,) = _full(name)
    forms = {full, _CHAIN.sub("", full), _MMSEQS_PREFIX.sub("", full)}
    if match := _EXTENSION.search(name):
        forms.add(_accession(plain_name(name[: match.start()])))
    tag, *fields = name.split("|")
    if tag in ("sp", "tr", "gnl"):
        forms.update(fields[1:2])
    elif tag == "pdb":
        forms.update(fields[:1])
    return forms - {""}
