"""The text of the files that describe one model: PDB, FASTA, PIR and a script for Modeller."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.modelling.builder import Model

_CODES = "ALA CYS ASP GLU PHE GLY HIS ILE LYS LEU MET ASN PRO GLN ARG SER THR VAL TRP TYR"
_NAMES = dict(zip("ACDEFGHIKLMNPQRSTVWYUOBZ", f"{_CODES} SEC PYL ASX GLX".split(), strict=True))
_STANDARD = str.maketrans("UOBZJX", "CKNQLA")  # The nearest residues that Modeller can build.
_LINE = 75
_WIDEST_COORDINATE = 999.0  # A PDB column holds nothing below -999.999.

# The same for every model, so that no id or path of the user's is ever part of it.
_SCRIPT = '''\
"""Builds an all-atom model with Modeller 10. Run it in this folder: python run_modeller.py"""

from modeller import Environ
from modeller.automodel import AutoModel, assess

env = Environ()
env.io.atom_files_directory = ["."]
model = AutoModel(
    env,
    alnfile="alignment.pir",
    knowns="template",
    sequence="query",
    assess_methods=(assess.DOPE,),
)
model.starting_model = 1
model.ending_model = 1
model.make()
'''


def model_files(query: str, model: Model) -> dict[str, str]:
    """Return the text of each file by its name."""
    template, chain = model.structure, model.chain
    ours, theirs = aligned_rows(chain.sequence, template.sequence, model.alignment.tolist())
    points = np.concatenate([chain.xyz, template.xyz])
    origin = points.min(axis=0) * (np.abs(points).max() > _WIDEST_COORDINATE)
    remarks = [
        f"QUERY {query}",
        f"TEMPLATE {model.template}",
        f"RESIDUES {model.residues[0]} TO {model.residues[-1]} OF THE QUERY",
        f"ESTIMATED TM-SCORE {model.estimate:.3f}",
        "THE B-FACTOR COLUMN HOLDS CONFIDENCE, FROM 0 (NONE) TO 100",
    ]
    standard, no_confidence = template.sequence.translate(_STANDARD), np.zeros(len(template))
    return {
        "model.pdb": _pdb(
            chain.sequence, model.residues, chain.xyz - origin, 100 * model.confidence, remarks
        ),
        "alignment.fasta": f">{query}\n{ours}\n>{model.template}\n{theirs}\n",
        "alignment.pir": _pir("template", "structure:template.pdb", theirs)
        + _pir("query", "sequence:query", ours),
        "template.pdb": _pdb(
            standard,
            np.arange(1, len(template) + 1),
            template.xyz - origin,
            no_confidence,
            remarks[1:2],
        ),
        "run_modeller.py": _SCRIPT,
    }


def aligned_rows(query: str, template: str, alignment: Sequence[int]) -> tuple[str, str]:
    """Return both whole sequences, with `-` opposite each residue that has no pair."""
    ours, theirs, done = [], [], 0
    for letter, j in zip(query, alignment, strict=True):
        ours.append(letter if j < 0 else "-" * (j - done) + letter)
        theirs.append("-" if j < 0 else template[done : j + 1])
        done = max(done, j + 1)
    return "".join(ours) + "-" * (len(template) - done), "".join(theirs) + template[done:]


def _pir(code: str, source: str, row: str) -> str:
    """Write an entry. Its ten fields are the source, the range of residues, and four left empty."""
    description = f"{source}:1:A:{len(row) - row.count('-')}:A::::"
    text = row.translate(_STANDARD) + "*"
    lines = (text[at : at + _LINE] for at in range(0, len(text), _LINE))
    return "\n".join([f">P1;{code}", description, *lines, "\n"])


def _pdb(sequence: str, numbers: NDArray, xyz: NDArray, values: NDArray, remarks: list[str]) -> str:
    lines = [
        f"REMARK 999 {text.encode('ascii', 'backslashreplace').decode()}"[:80] for text in remarks
    ]
    atoms = zip(sequence, numbers.tolist(), xyz.tolist(), values.tolist(), strict=True)
    for serial, (letter, number, (x, y, z), value) in enumerate(atoms, 1):
        # Past 9,999, hybrid-36 is the usual way to go on.
        place = number if number < 10_000 else np.base_repr(number - 10_000 + 10 * 36**3, 36)
        residue = f"{_NAMES.get(letter, 'UNK')} A{place:>4}"
        lines.append(
            f"ATOM  {serial:5}  CA  {residue}    {x:8.3f}{y:8.3f}{z:8.3f}  1.00{value:6.2f}"
            "           C  "
        )
    return "\n".join([*lines, f"TER   {len(sequence) + 1:5}      {residue}", "END\n"])
