"""Tells whether a structure file's B-factors are a predictor's pLDDT."""

import re
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    import gemmi

_EXPERIMENT = r"X-RAY|NMR|ELECTRON|NEUTRON|DIFFRACTION|SCATTERING"
_PREDICTOR = r"(?:ALPHA|COLAB|ESM|OPEN|OMEGA)FOLD|BOLTZ|CHAI-\d"
_PDB_EXPERIMENT = (
    rf"(?m)^(?:EXPDTA.*(?:{_EXPERIMENT})|REMARK   2 RESOLUTION\. +\d|REMARK   3 .*R VALUE)"
)
# OpenFold and ESMFold write only a PARENT line. CASP's files, which start PFRMAT, have one too.
_PDB_PREDICTION = (
    rf"(?im)^(?:TITLE.*(?:{_PREDICTOR}).*PREDICTION|REMARK.*PLDDT)|\A(?:REMARK.*\n)*PARENT N/A"
)
_PLACEHOLDERS = (0, 20)  # What programs write when they have no B-factors.


def said_by_pdb(header: str) -> bool | None:
    """Return True for a prediction, False for an experiment, and None if the header is silent."""
    if re.search(_PDB_EXPERIMENT, header):
        return False
    return True if re.search(_PDB_PREDICTION, header) else None


def said_by_mmcif(block: "gemmi.cif.Block") -> bool | None:
    """Do as `said_by_pdb` does. ModelCIF also holds models whose B-factors are other scores."""

    def values(*tags: str) -> str:
        return " ".join(value for tag in tags for value in block.find_values(tag)).upper()

    if re.search(_EXPERIMENT, values("_exptl.method")) or re.search(
        r"\d", values("_refine.ls_d_res_high")
    ):
        return False
    if measures := values("_ma_qa_metric.type", "_ma_qa_metric.name"):
        return "PLDDT" in measures
    if block.find_values("_ma_qa_metric_local.metric_value"):
        return True
    if not any(name.startswith("_ma_") for name in block.get_mmcif_category_names()):
        return None
    about = values("_software.name", "_ma_model_list.model_group_name", "_struct.title")
    return True if re.search(_PREDICTOR, about) else None


def plddt_factor(b_factors: NDArray) -> float | None:
    """Return what puts a prediction's values on the scale of 100, or None if they are no pLDDT."""
    low, high = np.min(b_factors), np.max(b_factors)
    if not 0 <= low <= high <= 100 or (low == high and low in _PLACEHOLDERS):
        return None
    return 100 if high <= 1 else 1
