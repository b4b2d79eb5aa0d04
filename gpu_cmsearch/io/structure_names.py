"""What a file's name says of it: its format, and whether it is a classification's domain."""

import os
import re
from pathlib import Path
from typing import Literal, NamedTuple

from gpu_cmsearch.io.compression import COMPRESSED_SUFFIX

Kind = Literal["pdb", "cif", "archive", "unread", "bare", "other"]

# `.pdb1` is a biological assembly, and `.pdbnum.pdb` is ECOD's.
_NAME = re.compile(
    r"(?is)(?P<stem>.+?)(?:"
    r"(?P<pdb>(?:\.pdbnum)?\.(?:pdb\d*|ent))"
    r"|(?P<cif>\.(?:cif|mmcif|pdbx|bcif))"
    r"|(?P<archive>\.(?:tar|tgz|tbz2?|txz|tzst|zip))"
    r"|(?P<unread>\.(?:mmtf|fcz|7z|rar|(?-i:Z)|lz4))"
    rf")?(?:{COMPRESSED_SUFFIX}){{0,2}}"
)
# SCOP's and CATH's files have no extension, and some of SCOP's ids end in `.1`.
_OTHER_EXTENSION = re.compile(r"\.\w*[A-Za-z]\w*~?$")
# SCOPe's and ECOD's ids with a dot for the chain, and ECOD's numbers.
_DOMAIN = re.compile(r"[dg]\d[a-z\d]{3}\.[a-z\d]|e\d[a-z\d]{3}\.\d+|0\d{8}")
_CATH_FILE = re.compile(r"\d[a-z\d]{3}[A-Za-z\d]\d\d")  # With an extension, it may be anything.


class Name(NamedTuple):
    """A name without the extensions of formats and compression, and what they say.

    The kind is "unread" for a format that is refused by name, and "bare" with no extension.
    """

    stem: str
    kind: Kind


def split_name(name: str) -> Name:
    """Take a file's name apart."""
    if (match := _NAME.fullmatch(name)) is None:
        return Name(name, "bare")
    kinds: tuple[Kind, ...] = ("pdb", "cif", "archive", "unread")
    unknown: Kind = "other" if _OTHER_EXTENSION.search(match["stem"]) else "bare"
    return Name(match["stem"], next((kind for kind in kinds if match[kind]), unknown))


def is_packed(name: str) -> bool:
    """Say whether the name is that of a compressed file or an archive."""
    return split_name(name).kind == "archive" or bool(re.search(f"(?i){COMPRESSED_SUFFIX}$", name))


def is_hidden(name: str) -> bool:
    return name == "__MACOSX" or (name.startswith(".") and name != "..")


def is_collection(path: Path) -> bool:
    """Say whether it is a folder, or a file that is named as an archive."""
    return path.is_dir() or (split_name(path.name).kind == "archive" and path.is_file())


def is_domain(name: str) -> bool:
    """Say whether the file is one domain of SCOPe, ECOD or CATH, however many chains it has."""
    named = _CATH_FILE.fullmatch(name) or _DOMAIN.fullmatch(split_name(name).stem)
    return ".pdbnum." in name or bool(named)


def as_id(name: str) -> str:
    """Make one word of valid text, as an id would be in a FASTA file or a table."""
    return re.sub(r"\s", "_", os.fsencode(name).decode(errors="replace"))
