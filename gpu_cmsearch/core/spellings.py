"""The forms that archives, predictors and search tools give one protein's name."""

import re

_EXTENSION = re.compile(
    r"(?:(?:\.pdbnum)?\.(?:pdb\d*|ent|cif|mmcif|bcif|fa|faa|fasta|seq|a3m|hhm|hmm|hhr)"
    r"(?:\.(?:gz|zstd?|bz2|xz))?|\.(?:gz|zstd?|bz2|xz|pdbnum))"
    r"(?P<chain>(?:_MODEL_\d+)?(?:[_:](?:\d+,)?(?:[A-Za-z0-9]{1,4}(?:-\d+)?|_))?)$",
    re.IGNORECASE,
)
# After an underscore only letters pass for a chain: `orf_1` is not a chain of `orf`.
_CHAIN = re.compile(
    r"(?:(?:_MODEL_\d+)?_(?:[a-z]|[A-Z]{1,2})(?:-\d+)?|_MODEL_\d+|:(?:\d+,)?\w{1,4})$"
)
_TAGS = {"sp", "tr", "ref", "gb", "emb", "dbj", "pir", "prf", "lcl", "bbs", "tpg", "tpe", "tpd"}
_MMSEQS_PREFIX = re.compile(r"^(?:consensus_)?(?:uc)?")
_SEPARATOR = re.compile(r"[-./\\|:_]")

# Headers of classifications' FASTA files, which hold a domain's id among other fields.
_DOMAIN_HEADER = re.compile(r"(?:cath\|[^|]*|(?:ECOD_)?\d{9})\|([^|/]+)")
# What is published under another name than its own, and that name.
_PUBLISHED = [
    (re.compile(pattern), name)
    for pattern, name in (
        (r"^(?:AFDB:)?AF-(\w+(?:-\d+)?)-F1(?:-model_v\d+)?(?:_A)?$", r"\1"),  # AlphaFold DB.
        (r"^(?:AFDB:)?AF-(\w+(?:-\d+)?-F\d+)(?:-model_v\d+)?(?:_A)?$", r"\1"),  # A later fragment.
        (r"_(?:un)?relaxed_rank_\d+_\w*?model_\d+(?:_seed_\d+)?(?=_|$)", ""),  # ColabFold.
        (r"^g(?=\d\w{3}\.\w$)", "d"),  # ASTRAL's sequence of a domain in several chains.
    )
]
_PDB_ENTRY = re.compile(r"^(?:pdb(?:_0000)?)?(\d[a-z0-9]{3})(?=$|_|-assembly\d)", re.IGNORECASE)
_MODEL = re.compile(r"(?:_MODEL_|-assembly)\d+(?=_|$)")
# A chain's copy in an assembly. Outside the PDB, `gene_1-90` is a region.
_COPY = re.compile(r"(?:(?<=_[A-Za-z])|(?<=_[A-Z]{2})|(?<=^\d\w{3}_\d))-\d+$")
_CHAIN_OF_DOMAIN = re.compile(r"(?<=^[de]\d\w{3}\.\w)_\w{1,4}$")
_PART = re.compile(r"_\w{1,4}(?:\|.*)?$")  # A chain, by any name, or an RCSB entity.


def plain_name(name: str) -> str:
    """Remove a path's folders and known extensions: `pdb/d1cg5a_.pdb` is `d1cg5a_`.

    A chain stays, written as Foldseek does: `1abc.cif:A` is `1abc_A`.
    """
    # With no extension, `Q9XYZ1/12-140` is a region of a protein rather than a path.
    if re.search(r"/\d+(-\d+)?$", name):
        return name
    return stem(re.split(r"[/\\]", name)[-1]) or name


def stem(name: str) -> str:
    """Remove known extensions alone."""
    if not (match := _EXTENSION.search(name)):
        return name
    chain = re.sub(r":(\d+,)?", "_", re.sub(r":(\d+,)?_$", "", match["chain"]))
    return name[: match.start()] + chain


def original(name: str) -> str:
    """Remove extensions, and what marks a copy: `1abc.cif_MODEL_2_A-2` is `1abc_A`."""
    return _CHAIN_OF_DOMAIN.sub("", _COPY.sub("", _MODEL.sub("", stem(name))))


def is_numbered_copy(name: str) -> bool:
    """Tell whether this ends as `x_A-2` does."""
    return bool(_COPY.search(_MODEL.sub("", stem(name))))


def full(name: str) -> str:
    """Return the one form that keeps all that tells a protein from another, its chain included."""
    if domain := _DOMAIN_HEADER.match(name):
        return domain[1]
    name = accession(plain_name(name))
    for pattern, meant in _PUBLISHED:
        name = pattern.sub(meant, name)
    return _PDB_ENTRY.sub(lambda entry: entry[1].lower(), name)


def shortened(name: str) -> set[str]:
    """Return the full form, and those that drop a chain or that MMseqs2 cuts from it."""
    whole = full(name)
    forms = {whole, _CHAIN.sub("", whole), _MMSEQS_PREFIX.sub("", whole)}
    if match := _EXTENSION.search(name):
        forms.add(full(name[: match.start()]))
    tag, *fields = name.split("|")
    if tag in ("sp", "tr", "gnl"):
        forms.update(fields[1:2])
    elif tag == "pdb":
        forms.update(map(full, fields[:1]))
    return forms - {""}


def entries(name: str) -> set[str]:
    """Return the names of what a protein may be, or be a part of: `1abc_A` is of `1abc`."""
    whole = full(original(name))
    return {whole, _PART.sub("", whole)} - {""}


def chain_entries(name: str) -> set[str]:
    """The same for a structure, where a number marks a chain only in the PDB: not in `gene_2`."""
    whole = full(original(name))
    return entries(name) if is_in_pdb(whole) else {whole, _CHAIN.sub("", whole)} - {""}


def is_in_pdb(name: str) -> bool:
    """Tell whether this has the form of a PDB entry's name, or one of its chains'."""
    return bool(_PDB_ENTRY.match(full(name)))


def accession(name: str) -> str:
    """Return what BLAST's `-parse_seqids` makes of an NCBI-style id."""
    tag, *fields = name.split("|")
    if tag == "gi" and len(fields) > 2:
        return accession("|".join(fields[1:]))
    if tag in ("pdb", "gnl") and len(fields) > 1 and fields[1]:
        return ("_" if tag == "pdb" else ":").join(fields[:2])
    if tag in _TAGS or tag in ("pdb", "gi"):
        return next(filter(None, fields), name)
    return name


def folder(name: str) -> str:
    """Return the folder of a path, or ""."""
    return "" if plain_name(name) == stem(name) else re.split(r"[/\\](?!.*[/\\])", name)[0]


def near(few: set[str], ids: set[str]) -> set[str]:
    """Narrow `ids` to those that may share a form with one of `few`, which spares the rules.

    Forms are cut from an id at separators, so an id holds the longest word of each of its forms,
    give or take case and a prefix.
    """
    if 4 * len(few) > len(ids):
        return ids
    forms = (form for name in few for form in (stem(name), *shortened(name), full(original(name))))
    words = {max(_SEPARATOR.split(form.lower()), key=len) for form in forms}
    words |= {start + word for word in words for start in ("uc", "pdb", "0000")}
    words |= {"g" + word[1:] for word in words}
    return {name for name in ids if not words.isdisjoint(_SEPARATOR.split(name.lower()))}
