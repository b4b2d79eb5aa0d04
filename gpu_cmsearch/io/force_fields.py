"""The names that simulation programs give to residues, by protonation state and terminus."""

import re
from collections.abc import Iterator
from itertools import groupby

from gpu_cmsearch.core.chains import MIN_CHAIN_LENGTH

_STATES = {
    "ALA": "",
    "ARG": "ARN ARGN",
    "ASN": "ASN1",
    "ASP": "ASH AS4 ASPH ASPP",
    "CYS": "CYM CYX CYS1 CYS2 CYSD CYSH",
    "GLN": "QLN",
    "GLU": "GLH GL4 GLUH GLUP PGLU",
    "GLY": "",
    "HIS": "HID HIE HIP HSD HSE HSP HIS1 HIS2 HISA HISB HISD HISE HISH HISP",
    "ILE": "",
    "LEU": "",
    "LYS": "LSN LYN LYP LYSH LYSN",
    "MET": "",
    "PHE": "",
    "PRO": "",
    "SER": "",
    "THR": "",
    "TRP": "",
    "TYR": "TYM",
    "VAL": "",
}
_PLAIN = {name: parent for parent, names in _STATES.items() for name in (parent, *names.split())}

STANDARD_NAMES = _PLAIN | {
    end + name: parent for name, parent in _PLAIN.items() if len(name) == 3 for end in "NC"
}
"""The amino acid that each name of AMBER, CHARMM, GROMOS or OPLS stands for."""

# A residue is columns 18 to 27: four for the name, one for the chain, five for the number.
_WIDE = rb"\n(?:ATOM..|HETATM).{14}[^ \n]"
_WIDE_ATOM = rb"(\n(?:ATOM..|HETATM).{11})(...[^ \n].{6})"
_C_ALPHA = rb"\n(?:ATOM..|HETATM).{6}(?: CA |CA  ).(.{10})"
_UNKNOWN = "???"


def with_three_letter_names(pdb: bytes) -> bytes:
    """Rename the residues whose names run on into column 21, where gemmi expects a chain's."""
    pdb = b"\n" + pdb
    if re.search(_WIDE, pdb):
        residues = [residue.decode() for residue in dict.fromkeys(re.findall(_C_ALPHA, pdb))]
        renamed = {
            residue.encode(): f"{_standard(residue[:4])} {residue[4:]}".encode()
            for residue in _with_four_letters(residues)
        }
        if renamed:
            pdb = re.sub(_WIDE_ATOM, lambda atom: atom[1] + renamed.get(atom[2], atom[2]), pdb)
    return pdb[1:]


def _standard(name: str) -> str:
    return STANDARD_NAMES.get(name) or STANDARD_NAMES.get(name[:3], _UNKNOWN)


def _with_four_letters(residues: list[str]) -> Iterator[str]:
    """Tell `HISE` of chain A from `HIS` of chain EA, whose neighbours all have that E too."""
    runs = [list(run) for _, run in groupby(residues, lambda residue: residue[3:5])]
    chains = {
        run[0][3:5]
        for run in runs
        if len(run) >= MIN_CHAIN_LENGTH and any(r[:4] not in STANDARD_NAMES for r in run)
    }
    for i, run in enumerate(runs):
        if run[0][3] == " " or run[0][3:5] in chains:
            continue
        if (
            all(residue[:4] in STANDARD_NAMES for residue in run)
            or (i > 0 and _follows(runs[i - 1][-1], run[0]))
            or (i + 1 < len(runs) and _follows(run[-1], runs[i + 1][0]))
        ):
            yield from run


def _follows(first: str, second: str) -> bool:
    try:
        return first[4] == second[4] and int(second[5:9]) - int(first[5:9]) == 1
    except ValueError:
        return False
