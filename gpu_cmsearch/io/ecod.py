"""Telling ECOD's codes (X.H.T.F) from CATH's (C.A.T.H), which are numbers alike."""

import logging
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.core.labels import ECOD
from gpu_cmsearch.core.limits import brief

logger = logging.getLogger(__name__)

CODE_COLUMNS = ("fid", "tid", "ecod", "ecodcode", "ecodfid", "fgroup", "tgroup")
CATH_ID = re.compile(r"(?:cath\|[^|]*\|)?\d[a-z\d]{3}[a-z\d]\d\d(?:/.*)?", re.IGNORECASE)
_ECOD_ID = re.compile(r"e\d[a-z\d]{3}[a-z\d.]{1,4}\d|.+_nD\d+", re.IGNORECASE)
_IDS_TO_JUDGE = 1000
# CATH has classes 1 to 6, and numbers their architectures from 10. ECOD counts every level from 1.
_LAST_CLASS, _FIRST_ARCHITECTURE, _FEW_TOPOLOGIES = 6, 10, 5
_ADVICE = "Head the column of codes 'cath' or 'ecod'"


def spelled(code: str) -> str:
    """Write ECOD's X.H.T.F as it is stored. Family 0 means that none is assigned."""
    code = code.removeprefix(ECOD)
    return ECOD + (code.removesuffix(".0") if code.count(".") == 3 else code)


def is_ecod(path: Path, codes: Mapping[str, str], columns: Sequence[str], title: str) -> bool:
    """Tell whether the all-number `codes` of some ids are ECOD's.

    Args:
        columns: The `column_key` of the codes' column and of the ids', if there is a header.
        title: The text above the rows.
    """
    if columns[:1] and columns[0] in CODE_COLUMNS:
        return True
    if columns[:1] and "cath" in columns[0]:
        return False
    fields = [[int(field) for field in code.split(".")] for code in set(codes.values())]
    if any(len(code) > 4 for code in fields):
        return False
    no_class = [code for code in fields if code[0] > _LAST_CLASS]
    unlike = [code for code in fields if code[0] > _LAST_CLASS or code[1] < _FIRST_ARCHITECTURE]
    ids = list(islice(codes, _IDS_TO_JUDGE))

    def most_ids(form: re.Pattern[str]) -> bool:
        return 2 * sum(form.fullmatch(name) is not None for name in ids) > len(ids)

    words = " ".join([*columns, title]).lower()
    says_ecod = bool(re.search(r"(?<![a-z])ecod", words)) or most_ids(_ECOD_ID)
    says_cath = bool(re.search(r"(?<![a-z])cath(?!e|o)", words)) or most_ids(CATH_ID)
    mostly_unlike = 2 * len(unlike) > len(fields)
    if says_ecod and (mostly_unlike or (not says_cath and max(c[2] for c in fields) < 100)):
        return True
    if says_cath and not no_class:
        return False
    if mostly_unlike:
        logger.info("%s: read the codes as ECOD's, since CATH has none like them.", path)
        return True
    if unlike:
        example = brief(".".join(map(str, min(unlike))))
        raise InputError(
            f"{path}: most codes look like CATH's, but {example} can only be ECOD's. {_ADVICE}."
        )
    if all(code[2] < _FEW_TOPOLOGIES for code in fields):
        logger.warning("%s: the codes may be ECOD's, but were read as CATH's. %s.", path, _ADVICE)
    return False
