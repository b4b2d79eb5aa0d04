"""Reads the C-alpha traces of one PDB or mmCIF file, through gemmi."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterable
from functools import cache
from itertools import compress, groupby
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.chains import MIN_CHAIN_LENGTH
from gpu_cmsearch.io.faults import DamagedError, UnusableError
from gpu_cmsearch.io.force_fields import STANDARD_NAMES, with_three_letter_names
from gpu_cmsearch.io.plddt import plddt_factor, said_by_mmcif, said_by_pdb

if TYPE_CHECKING:
    import gemmi

# Both formats are ASCII. Other bytes turn up in remarks, and are replaced one for one.
_PLAIN_TEXT = bytes(range(128)) + b"?" * 128
_MMCIF = re.compile(rb"(?i)(?:\s|#[^\n]*+)*+data_")
_ATOM_RECORDS = (b"ATOM", b"HETATM", b"ANISOU")
_UNREADABLE_CA = re.compile(rb"(?m)^(?:ATOM..|HETATM).{6}(?: CA |CA  ).{14}(?![-+. \d]{24})")
_NO_ATOMS = "it holds no atoms in PDB or mmCIF format"
_PEPTIDE_STEP = 4.3  # Å. Bonded residues have their C-alphas 3.8 Å apart, or less.


class Trace(NamedTuple):
    """A chain's name in its file, its residues' letters, their (L, 3) C-alphas and any pLDDT."""

    name: str
    sequence: str
    xyz: NDArray[np.float32]
    plddt: NDArray[np.float32] | None = None


class FirstModel(NamedTuple):
    """The first model of a file.

    Attributes:
        traces: The protein chains, each under a name of its own.
        other_chains: The names of the rest.
        is_domain: The header says that all the chains are one domain.
    """

    traces: list[Trace]
    other_chains: list[str]
    is_domain: bool


class _Residue(NamedTuple):
    letter: str
    position: tuple[int | None, str]  # The number and the insertion code.
    xyz: list[float]
    b_factor: float
    may_be_ligand: bool


def read_first_model(data: bytes, named_as_prediction: bool) -> FirstModel:
    """Parse a file's bytes. What its header says of its origin outweighs its name."""
    data, unterminated = _plain_lines(data)
    header = ""
    if _MMCIF.match(data):
        structure, predicted = _parse_mmcif(data)
    elif atom := re.search(rb"(?m)^(?:ATOM|HETATM)", data):
        header = data[: atom.start()].decode()
        structure, predicted = _parse_pdb(data, unterminated), said_by_pdb(header)
    else:
        raise UnusableError(_NO_ATOMS)
    if not len(structure) or not len(structure[0]):
        raise UnusableError(_NO_ATOMS)

    chains = _chains(structure[0])
    if not chains:
        raise UnusableError("it holds no protein chain")
    proteins = {name for name, _ in chains}
    others = dict.fromkeys(part.name for part in structure[0] if part.name not in proteins)
    factor = None
    if predicted or (predicted is None and named_as_prediction):
        factor = plddt_factor(np.array([r.b_factor for _, residues in chains for r in residues]))
    names = _distinct([name for name, _ in chains])
    return FirstModel(
        [_trace(name, chain[1], factor) for name, chain in zip(names, chains, strict=True)],
        [name or "(unnamed)" for name in others],
        "ASTRAL SCOP" in header and "-sid: d" in header,
    )


def _trace(name: str, residues: list[_Residue], factor: float | None) -> Trace:
    with np.errstate(over="ignore"):
        xyz = np.array([r.xyz for r in residues], np.float32)
    plddt = np.array([factor * r.b_factor for r in residues], np.float32) if factor else None
    return Trace(name, "".join(r.letter for r in residues), xyz, plddt)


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


def _plain_lines(data: bytes) -> tuple[bytes, bool]:
    """Return the file's lines, each ending in LF, and whether the last one had no line end."""
    data = data.removeprefix(BOM_UTF8)
    if not data.isascii():
        data = data.translate(_PLAIN_TEXT)
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return (data, False) if data.endswith(b"\n") else (data + b"\n", True)


def _last_lines(data: bytes) -> list[bytes]:
    return data[-4096:].rstrip(b"\n").split(b"\n")


def _parse_pdb(data: bytes, unterminated: bool) -> "gemmi.Structure":
    """Parse PDB text. Many whole files have no END record, so its lack alone proves nothing."""
    import gemmi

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
    data = with_three_letter_names(data)
    try:
        # The last four columns are not needed, and in old files they hold line numbers.
        return gemmi.read_pdb_string(data, max_line_length=76, split_chain_on_ter=True)
    except (RuntimeError, ValueError) as error:
        raise DamagedError(" ".join(str(error).split())) from None


def _parse_mmcif(data: bytes) -> tuple["gemmi.Structure", bool | None]:
    """Return the structure, and whether the file says that it is a prediction."""
    import gemmi

    # The archives' files list their sequence, and close every table with a "#" line.
    closes_tables = b"_entity_poly_seq." in data and re.search(rb"\n# ?\nloop_", data)
    if closes_tables and _last_lines(data)[-1].startswith(_ATOM_RECORDS):
        raise DamagedError("it stops inside its table of atoms")
    try:
        for block in gemmi.cif.read_string(data.decode()):
            if (atoms := block.find_loop("_atom_site.Cartn_x").get_loop()) is not None:
                _complete(atoms)
                return gemmi.make_structure_from_block(block), said_by_mmcif(block)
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
        residues.append(_Residue(letter or "X", position, xyz, atom.b_iso, doubtful))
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

    known = gemmi.find_tabulated_residue(STANDARD_NAMES.get(name, name))
    if known is None or not known.found():
        return ""
    # A modified residue, such as selenomethionine, has its parent's letter in lower case.
    return (known.one_letter_code.upper().strip() or "X") if known.is_amino_acid() else None
