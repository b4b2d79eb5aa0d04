"""What structure predictors call their files, and which model of a job is the one to read."""

import re
from collections.abc import Iterable
from pathlib import PurePath
from typing import NamedTuple

from gpu_cmsearch.io.structure_names import split_name

_ALPHAFOLD_DB = re.compile(r"AF-[\w-]+-model_v\d+(?:_TED\d+)?")
_COLABFOLD = re.compile(r"(?P<job>.+)_(?P<raw>un)?relaxed_(?P<rest>(?:\w+_)?model_\d.*|rank_\d.*)")
_COLABFOLD_RANK = re.compile(r"(?:^|_)rank_(\d+)")
_ALPHAFOLD_2 = re.compile(r"ranked_(?P<rank>\d+)|(?:un)?relaxed_model_\d\w*")
_NUMBERED = re.compile(r"(?P<job>.+)_model_(?P<rank>\d+)")
_SAMPLE_FOLDER = re.compile(r"seed-\d+_sample-\d+")
_WORK_FOLDER = re.compile(r"templates?(?:_\d+)?|msas|seed-\d+_sample-\d+")
_SEARCH_FOLDER = re.compile(r"(.+)_(?:env|all|pair[a-z]*)")  # ColabFold's, with its templates.
_UNRANKED = 1 << 30


class _Model(NamedTuple):
    job: tuple[PurePath, str]
    rank: tuple[int, bool]  # The lowest is the best.
    leads: bool  # Its name shows that the job's models are ranked.


class Choice(NamedTuple):
    """The number of predictors' jobs found, and their files other than the best models."""

    jobs: int
    passed_over: set[PurePath]


def is_prediction(path: PurePath) -> bool:
    """Say whether the name is one that only a predictor gives."""
    stem = split_name(path.name).stem
    return bool(
        _ALPHAFOLD_DB.fullmatch(stem)
        or _COLABFOLD.fullmatch(stem)
        or _ALPHAFOLD_2.fullmatch(stem)
        or (stem.startswith("fold_") and _NUMBERED.fullmatch(stem))
        or _alphafold_3_job(path)
        or _is_sample(path)
    )


def is_published_twice(stem: str) -> bool:
    """Say whether the name is AlphaFold DB's, which offers each model in several formats."""
    return bool(_ALPHAFOLD_DB.fullmatch(stem))


def model_name(path: PurePath) -> str:
    """Return the name of the protein in a file: its own, unless only its folder tells the job."""
    stem, kind = split_name(path.name)
    if stem == "ranked_0" or (stem, kind) == ("model", "cif"):
        return _folder_name(path) or stem
    return _alphafold_3_job(path) or stem


def choose(paths: Iterable[PurePath]) -> Choice:
    """Find the jobs among some files, and keep the best-ranked model of each.

    Structures that are not a job's, such as a user's own in the same folder, are left alone.
    """
    paths = list(paths)
    models = {path: model for path in paths if (model := _model(path))}
    jobs = {model.job for model in models.values() if model.leads}
    if not jobs:
        return Choice(0, set())
    best: dict[tuple[PurePath, str], PurePath] = {}
    for path in sorted(models, key=lambda path: (models[path].rank, path)):
        if models[path].job in jobs:
            best.setdefault(models[path].job, path)
    folders = {path.parent for path in best.values()}

    def belongs_to_a_job(path: PurePath) -> bool:
        if path in models and models[path].job in jobs:
            return True
        if path.parent in folders and split_name(path.name).kind == "other":
            return True
        return any(
            (folder.parent in folders and _WORK_FOLDER.fullmatch(folder.name))
            or (
                (made := _SEARCH_FOLDER.fullmatch(folder.name)) and (folder.parent, made[1]) in jobs
            )
            for folder in path.parents[:2]
        )

    return Choice(len(jobs), set(filter(belongs_to_a_job, paths)) - set(best.values()))


def _model(path: PurePath) -> _Model | None:
    stem, kind = split_name(path.name)
    if kind not in ("pdb", "cif"):
        return None
    if match := _COLABFOLD.fullmatch(stem):
        ranked = _COLABFOLD_RANK.search(match["rest"])
        rank = int(ranked[1]) if ranked else _UNRANKED
        return _Model((path.parent, match["job"]), (rank, bool(match["raw"])), bool(ranked))
    if match := _ALPHAFOLD_2.fullmatch(stem):
        rank = int(match["rank"] or _UNRANKED)
        return _Model((path.parent, ""), (rank, kind == "cif"), rank == 0)
    if kind != "cif":
        return None
    match = _NUMBERED.fullmatch(stem)  # AlphaFold Server's, or Boltz's in the job's folder.
    if match and (stem.startswith("fold_") or match["job"] == _folder_name(path)):
        rank = int(match["rank"])
        return _Model((path.parent, match["job"]), (rank, False), rank == 0)
    if _alphafold_3_job(path) or (stem == "model" and not _is_sample(path)):
        return _Model((path.parent, ""), (0, stem == "model"), True)
    return None


def _is_sample(path: PurePath) -> bool:
    return bool(_SAMPLE_FOLDER.fullmatch(path.parent.name))


def _alphafold_3_job(path: PurePath) -> str | None:
    """Return the folder's name for `NAME/NAME_model.cif`. A second run adds the time to it."""
    stem, kind = split_name(path.name)
    if kind != "cif" or not stem.endswith("_model"):
        return None
    folder = _folder_name(path)
    job = re.sub(r"_\d{8}_\d{6}$", "", folder)
    return folder if f"{job}_model".lower() == stem.lower() else None


def _folder_name(path: PurePath) -> str:
    """Return the name of the file's folder, or of the archive that stands in for one."""
    stem, kind = split_name(path.parent.name)
    return stem if kind == "archive" else path.parent.name
