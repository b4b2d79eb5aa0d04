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
_ECOD_NUMBER = re.compile(r"^(?:ECOD_)?(\d{9})\||\buid:(\d{9})\b")  # It names the files.
_RCSB_ENTITY = re.compile(r"(\d\w{3})_\d+\|Chains? ([^|]+)\|")
# What is published under another name than its own, and that name.
_PUBLISHED = [
    (re.compile(pattern), name)
    for pattern, name in (
        (r"^(?:AFDB:)?AF-(\w+(?:-\d+)?)-F1(?:-model_v\d+)?(?:_A)?$", r"\1"),  # AlphaFold DB.
        (r"^(?:AFDB:)?AF-(\w+(?:-\d+)?-F\d+)(?:-model_v\d+)?(?:_A)?$", r"\1"),  # A later fragment.
        (r"_(?:un)?relaxed_rank_\d+_\w*?model_\d+(?:_seed_\d+)?(?=_|$)", ""),  # ColabFold.
        (r"^fold_(.+)_model_\d(?=_|$)", r"\1"),  # AlphaFold Server.
        (r"^g(?=\d\w{3}\.\w$)", "d"),  # ASTRAL's sequence of a domain in several chains.
    )
]
_PDB_ID = r"(?:pdb|PDB|pdb_0000)?(\d(?:[a-z\d]{3}|[A-Z\d]{3}))"
_PDB_ENTRY = re.compile(rf"^{_PDB_ID}(?=$|_|-assembly\d)")
_PDB_CHAIN = re.compile(r"_(?:[A-Za-z\d]{1,2}|[A-Z]{3})$")
_MODEL = re.compile(r"_MODEL_\d+(?=_|$)")
# An assembly, and a chain's copy in one. Elsewhere such endings mark variants and regions.
_ASSEMBLY = re.compile(rf"(?:^|(?<=[/\\]))({_PDB_ID})-assembly\d+(?:(_\w{{1,4}})(?:-\d+)?)?$")
_COPY = re.compile(rf"(?:^|(?<=[/\\]))({_PDB_ID}_[A-Za-z]\w?)-\d+$")
_CHAIN_OF_DOMAIN = re.compile(r"(?:(?<=^[de]\d\w{3}\.\w)|(?<=^0\d{8}))_\w{1,4}$")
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
    name = _COPY.sub(r"\1", _ASSEMBLY.sub(r"\1\3", _MODEL.sub("", stem(name))))
    return _CHAIN_OF_DOMAIN.sub("", name)


def essence(name: str) -> str:
    """Return the form that all spellings and copies of one protein share."""
    return full(original(name if "|" in name else plain_name(name)))


def chain_of_domain(name: str) -> str:
    """Return the chain's name, if this is one chain of a classification's domain, or else ""."""
    match = _CHAIN_OF_DOMAIN.search(_MODEL.sub("", plain_name(name)))
    return match[0] if match else ""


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
    elif fields[:1] in (["Chain"], ["Chains"]):  # RCSB's entities.
        forms.add(_PART.sub("", whole))
    return forms - {""}


def entries(name: str) -> set[str]:
    """Return the names of what a protein may be, or be a part of: `1abc_A` is of `1abc`."""
    whole = essence(name)
    return {whole, _PART.sub("", whole)} - {""}


def entry_of_chain(name: str) -> str:
    """Return a structure's entry. A number marks a chain only in the PDB: not in `gene_2`."""
    whole = essence(name)
    return (_PDB_CHAIN if is_in_pdb(whole) else _CHAIN).sub("", whole)


def names_in_header(header: str) -> list[str]:
    """Return the essence of the structures that a FASTA header of ECOD's or RCSB's names."""
    if number := _ECOD_NUMBER.search(header):
        return [number[1] or number[2]]
    if not (entity := _RCSB_ENTITY.match(header)):
        return []
    chains = (re.findall(r"\w+", chain) for chain in entity[2].split(","))
    return [f"{entity[1].lower()}_{words[-1]}" for words in chains if words]  # `B[auth C]` is C.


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
    forms = (form for name in few for form in (stem(name), *shortened(name), essence(name)))
    words = {max(_SEPARATOR.split(form.lower()), key=len) for form in forms}
    words |= {start + word for word in words for start in ("uc", "pdb", "0000")}
    words |= {"g" + word[1:] for word in words}
    return {name for name in ids if not words.isdisjoint(_SEPARATOR.split(name.lower()))}
