"""Reads the C-alpha traces of one PDB or mmCIF file, through gemmi."""

import logging
import re
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import compress, groupby
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import MIN_CHAIN_LENGTH
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.io.text import open_text

if TYPE_CHECKING:
    import gemmi

log = logging.getLogger(__name__)

MAX_FILE_BYTES = 1 << 30
"""The size of a structure file once unpacked."""

# Both formats are ASCII. Other bytes turn up in remarks, and are replaced one for one.
_PLAIN_TEXT = bytes(range(128)) + b"?" * 128
_MMCIF = re.compile(rb"(?i)(?:\s|#[^\n]*+)*+data_")
_ATOM_RECORDS = (b"ATOM", b"HETATM", b"ANISOU")
_UNREADABLE_CA = re.compile(rb"(?m)^(?:ATOM..|HETATM).{6}(?: CA |CA  ).{14}(?![-+. \d]{24})")
_NO_ATOMS = "it holds no atoms in PDB or mmCIF format"
_PEPTIDE_STEP = 4.3  # Å. Bonded residues have their C-alphas 3.8 Å apart, or less.
# Simulation programs name a residue by its protonation state.
_FORCE_FIELD_NAMES = {
    **dict.fromkeys(["HID", "HIE", "HIP", "HSD", "HSE", "HSP"], "H"),
    "CYX": "C",
    "CYM": "C",
    "ASH": "D",
    "GLH": "E",
    "LYN": "K",
}


class UnusableError(Exception):
    """The file holds no protein that can be read."""


class DamagedError(Exception):
    """The file held more than can be read from it now."""


class Trace(NamedTuple):
    """A chain's name in its file, its residues' letters, and their (L, 3) C-alphas."""

    name: str
    sequence: str
    xyz: NDArray[np.float64]


class _Residue(NamedTuple):
    letter: str
    position: tuple[int | None, str]  # The number and the insertion code.
    xyz: list[float]
    may_be_ligand: bool


def read_traces(path: Path) -> list[Trace]:
    """Return the protein chains of the file's first model, each under a name of its own."""
    data, unterminated = _read_text(path)
    structure = _parse_mmcif(data) if _MMCIF.match(data) else _parse_pdb(data, unterminated)
    if not len(structure) or not len(structure[0]):
        raise UnusableError(_NO_ATOMS)

    chains = _chains(structure[0])
    if not chains:
        raise UnusableError("it holds no protein chain")
    proteins = {name for name, _ in chains}
    for name in dict.fromkeys(part.name for part in structure[0] if part.name not in proteins):
        log.info("Skipped chain %s of %s: it is not a protein.", name or "(unnamed)", path)

    return [
        Trace(name, "".join(r.letter for r in residues), np.array([r.xyz for r in residues]))
        for name, (_, residues) in zip(_distinct([n for n, _ in chains]), chains, strict=True)
    ]


def _chains(model: "gemmi.Model") -> list[tuple[str, list[_Residue]]]:
    """Sort the amino acids into chains.

    A chain may come in pieces, cut by TER records or segment ids. Pieces of one name are joined
    unless they share residue numbers. Where chains have no names, every TER ends one.
    """
    chains = []
    latest: dict[str, list[_Residue]] = {}
    for part in model:
        latest.pop("", None)
        for _, piece in groupby(part, lambda residue: residue.segment):
            residues = _amino_acids(piece)
            before = latest.get(part.name, [])
            if not residues or (before and all(residue.may_be_ligand for residue in residues)):
                continue
            positions = {residue.position for residue in residues}
            if len(positions) < len(residues):
                raise UnusableError(
                    f"chain {part.name or '(unnamed)'} uses residue numbers twice; if it is "
                    "several chains, give them names of their own or put TER between them"
                )
            if before and positions.isdisjoint(residue.position for residue in before):
                before += residues
            else:
                latest[part.name] = residues
                chains.append((part.name, residues))
    return chains


def _distinct(names: list[str]) -> list[str]:
    """Number the chains that have no name (1, 2) or that repeat one (A, A-2)."""
    count: Counter[str] = Counter()
    distinct = []
    for name in names:
        count[name] += 1
        repeat = f"-{count[name]}" if count[name] > 1 else ""
        distinct.append(name + repeat if name else str(count[name]))
    return distinct


def _read_text(path: Path) -> tuple[bytes, bool]:
    """Return the file's lines, each ending in LF, and whether the last one had no line end."""
    data = bytearray()
    try:
        text = open_text(path)
        for block in text.blocks:
            data += block.data.translate(_PLAIN_TEXT)
            if len(data) > MAX_FILE_BYTES:
                break
    except InputError as error:
        # An archive that cannot be read is broken. Another file is just no text: BLAST's databases
        # and Windows' debugging symbols also end in `.pdb`.
        fault = DamagedError if path.suffix.lower() == ".gz" else UnusableError
        raise fault(str(error).replace(str(path), "it").rstrip(".")) from None
    if len(data) > MAX_FILE_BYTES:
        raise LimitError(f"{path} is past the limit of {MAX_FILE_BYTES >> 30} GiB for a structure.")
    return bytes(data), text.unterminated


def _last_lines(data: bytes) -> list[bytes]:
    return data[-4096:].rstrip(b"\n").split(b"\n")


def _parse_pdb(data: bytes, unterminated: bool) -> "gemmi.Structure":
    """Parse PDB text. Many whole files have no END record, so its lack alone proves nothing."""
    import gemmi

    if not re.search(rb"(?m)^(?:ATOM|HETATM)", data):
        raise UnusableError(_NO_ATOMS)
    *before, last = _last_lines(data)
    if last.strip() and any(record.startswith(last[:6].rstrip()) for record in _ATOM_RECORDS):
        widths = [len(line.rstrip()) for line in before if line.startswith(_ATOM_RECORDS)]
        if len(last) < 54 or (unterminated and len(last) < min(widths, default=0)):
            raise DamagedError("it ends in the middle of an atom's line")
        if re.search(rb"(?m)^(?:SEQRES|MODEL )", data):
            raise DamagedError("it has SEQRES or MODEL records, but stops with no TER or END")
    if b"\0" in data:
        raise DamagedError("it holds zero bytes, at which a reader would stop")
    if _UNREADABLE_CA.search(data):  # gemmi would read "********" as zero.
        raise UnusableError("some of its C-alpha coordinates are not numbers")
    try:
        # The last four columns are not needed, and in old files they hold line numbers.
        return gemmi.read_pdb_string(data, max_line_length=76, split_chain_on_ter=True)
    except (RuntimeError, ValueError) as error:
        raise DamagedError(" ".join(str(error).split())) from None


def _parse_mmcif(data: bytes) -> "gemmi.Structure":
    import gemmi

    # The archives' files list their sequence, and close every table with a "#" line.
    closes_tables = b"_entity_poly_seq." in data and re.search(rb"\n# ?\nloop_", data)
    if closes_tables and _last_lines(data)[-1].startswith(_ATOM_RECORDS):
        raise DamagedError("it stops inside its table of atoms")
    try:
        for block in gemmi.cif.read_string(data.decode()):
            if (atoms := block.find_loop("_atom_site.Cartn_x").get_loop()) is not None:
                _complete(atoms)
                return gemmi.make_structure_from_block(block)
    except (RuntimeError, ValueError) as error:
        raise DamagedError(f"it is not valid mmCIF ({error})") from None
    raise UnusableError(_NO_ATOMS)


def _complete(atoms: "gemmi.cif.Loop") -> None:
    """Add the columns that a trace does not need, but without which gemmi finds no atoms."""
    present = {tag.lower() for tag in atoms.tags}
    for column in ("id", "type_symbol", "label_alt_id", "label_asym_id"):
        if f"_atom_site.{column}" not in present:
            atoms.add_columns([f"_atom_site.{column}"], ".")


def _amino_acids(piece: Iterable["gemmi.Residue"]) -> list[_Residue]:
    """Return the residues of the polymer, each position once.

    They are chosen by residue type: the element cannot tell a C-alpha from calcium, as files may
    leave it out. A free amino acid in a binding site is told by having no bond to the chain.
    """
    import gemmi

    residues: list[_Residue] = []
    for residue in piece:
        letter = _letter(residue.name)
        if letter is None or (atom := residue.find_atom("CA", "*")) is None:
            continue
        position, xyz = (residue.seqid.num, residue.seqid.icode), atom.pos.tolist()
        if residues and position == residues[-1].position:  # Another type in the same place.
            continue
        in_polymer = residue.entity_type == gemmi.EntityType.Polymer
        doubtful = not in_polymer and (residue.het_flag == "H" or not letter)
        residues.append(_Residue(letter or "X", position, xyz, doubtful))
    sure = np.array([not residue.may_be_ligand for residue in residues])
    if sure.all():
        return residues
    steps = np.linalg.norm(np.diff([residue.xyz for residue in residues], axis=0), axis=1)
    run = np.cumsum([0, *(steps > _PEPTIDE_STEP)])  # Numbers the stretches of bonded residues.
    is_chain = (np.bincount(run, sure) > 0) | (np.bincount(run) >= MIN_CHAIN_LENGTH)
    return list(compress(residues, is_chain[run]))


@cache
def _letter(name: str) -> str | None:
    """Return an amino acid's letter, "" for an unknown name, and None for any other compound."""
    import gemmi

    if name in _FORCE_FIELD_NAMES:
        return _FORCE_FIELD_NAMES[name]
    known = gemmi.find_tabulated_residue(name)
    if known is None or not known.found():
        return ""
    # A modified residue, such as selenomethionine, has its parent's letter in lower case.
    return (known.one_letter_code.upper().strip() or "X") if known.is_amino_acid() else None
