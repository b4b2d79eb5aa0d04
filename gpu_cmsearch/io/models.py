"""A folder of models: one folder a query, one inside it a model, and a table of them all."""

import re
import shutil
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.io.model_files import model_files
from gpu_cmsearch.io.quoting import quoted

if TYPE_CHECKING:
    from gpu_cmsearch.modelling.prediction import Prediction, RankedModel

TABLE = "models.tsv"
COLUMNS = (
    *("query", "model", "template", "estimated_tmscore", "coverage", "identity", "hit_rank"),
    *("evalue", "aligner", "via", "tmscore", "gdt_ha", "rmsd", "folder", "note"),
    *("query_start", "query_end"),
)
_PARTIAL = ".partial"
_LONGEST_NAME = 80
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)  # Of Windows.


class Written(NamedTuple):
    """The numbers of models, of queries, and of queries that got no model."""

    models: int
    queries: int
    none: int


def check_folder(folder: Path) -> None:
    """Refuse a folder that holds anything, so that nothing is overwritten or mixed up."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file: name a new or empty folder for the models.")
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty: name a new or empty folder for the models.")


def write_models(folder: Path, predictions: Iterable["Prediction"]) -> Written:
    """Write each query's folder as it comes. The table gets its name last, once all are there."""
    check_folder(folder)
    folder.mkdir(parents=True, exist_ok=True)
    taken, models, queries, none = {TABLE}, 0, 0, 0
    unfinished = folder / f".{TABLE}{_PARTIAL}"
    with unfinished.open("x", encoding="utf-8", newline="\n") as table:
        print(*COLUMNS, sep="\t", file=table)
        for prediction in predictions:
            for row in _write_query(folder, prediction, taken):
                cells = (quoted(str(row.get(column, ""))) for column in COLUMNS)
                print(*cells, sep="\t", file=table)
            models, queries = models + len(prediction.models), queries + 1
            none += not prediction.models
    unfinished.rename(folder / TABLE)
    return Written(models, queries, none)


def file_name(name: str) -> str:
    """Make from any id a name that is one plain, visible file on any system."""
    plain = re.sub(r"[^A-Za-z0-9_.-]|\A[.-]|\.\Z", "_", name[:_LONGEST_NAME])
    return "_" + plain if _DEVICE.match(plain) or not plain else plain


def _write_query(
    folder: Path, prediction: "Prediction", taken: set[str]
) -> list[dict[str, object]]:
    """Write one query's folder, whole or not at all, and return its rows of the table."""
    query = prediction.query
    if not prediction.models:
        return [{"query": query, "model": 0, "template": "none", "note": prediction.reason}]
    stem = file_name(query)
    names = (stem if copy == 1 else f"{stem}~{copy}" for copy in count(1))
    name = next(name for name in names if name.lower() not in taken)  # A disk may ignore case.
    taken.add(name.lower())
    partial, rows, digits = folder / _PARTIAL, [], max(2, len(str(len(prediction.models))))
    partial.mkdir()
    try:
        for place, found in enumerate(prediction.models, 1):
            inner = f"{place:0{digits}}_{file_name(found.model.template)}"
            (partial / inner).mkdir()
            for file, text in model_files(query, found.model).items():
                (partial / inner / file).write_bytes(text.encode())
            rows.append({"query": query, "model": place, "folder": f"{name}/{inner}"} | _row(found))
        partial.rename(folder / name)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    return rows


def _row(found: "RankedModel") -> dict[str, object]:
    model = found.model
    shares = {
        "estimated_tmscore": model.estimate,
        "coverage": model.coverage,
        "identity": model.identity,
    }
    scores = found.scores._asdict() if found.scores else {}
    return {
        "template": model.template,
        "hit_rank": found.hit_rank,
        "evalue": f"{found.evalue:.3g}",
        "aligner": model.aligner,
        "via": model.via,
        "query_start": model.residues[0],
        "query_end": model.residues[-1],
        **{name: f"{value:.3f}" for name, value in (shares | scores).items()},
    }
