"""Tells queries that are structures from sequences and hits, by what their files hold."""

import re
from pathlib import Path

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.io import foldseek
from gpu_cmsearch.io.compression import Stream, decompressed
from gpu_cmsearch.io.fasta import is_fasta
from gpu_cmsearch.io.faults import DamagedError
from gpu_cmsearch.io.structure_names import is_collection, split_name
from gpu_cmsearch.io.text import can_reopen, peek

# An atom, an item of mmCIF, or a record that only the head of a PDB file has.
_STRUCTURE_LINE = re.compile(
    r"(?:ATOM  |HETATM)[ \w*]{5} .{18}[ \d.-]{24}|loop_\s*$|_entry\.id |"
    r"REMARK [ \d]{2}\d |CRYST1 |HEADER {4}|SEQRES [ \d]{3} "
)


def holds_structures(path: Path) -> bool:
    """Recognise a structure file, an archive, a Foldseek database, or a folder with any of them."""
    if path.is_dir():
        inside = (file for file in path.rglob("[!.]*") if split_name(file.name).kind != "other")
        return any(file.is_file() and holds_structures(file) for file in inside)
    if is_collection(path) and is_fasta(path):
        return False
    if foldseek.has_structures(path):
        return True
    if not path.exists():
        return split_name(path.name).kind in ("pdb", "cif")
    if not can_reopen(path):
        if _is_structure(path):
            raise InputError(f"{path} is a pipe, and holds a structure: save it as a file first.")
        return False
    try:
        with path.open("rb") as file:
            if decompressed(Stream(file, "stored")).binary():
                return split_name(path.name).kind not in ("bare", "other")
        return _is_structure(path)
    except (DamagedError, InputError, OSError):  # The reader that its name suggests will say why.
        return split_name(path.name).kind in ("pdb", "cif", "archive")


def _is_structure(path: Path) -> bool:
    """The name counts only for what a failed download leaves: nothing, or a web page."""
    head = peek(path)
    if "".join(head).lstrip()[:1] in ("", "<"):
        return split_name(path.name).kind in ("pdb", "cif")
    return not any(line[:1] == ">" for line in head) and any(map(_STRUCTURE_LINE.match, head))
