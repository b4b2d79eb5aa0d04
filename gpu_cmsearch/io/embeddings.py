"""Embeddings that were computed elsewhere."""

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError


def read_embeddings(path: Path) -> dict[str, NDArray]:
    """Read HDF5 or .npz that holds `ids` and `embeddings`, or else one array for each id."""
    path.stat()
    try:
        with h5py.File(path, "r") if h5py.is_hdf5(path) else np.load(path) as file:
            return _by_id(file)
    except (OSError, EOFError, TypeError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} is not an HDF5 or .npz file of embeddings: {error}") from None


def _by_id(file: Mapping[str, Any]) -> dict[str, NDArray]:
    if not ("ids" in file and "embeddings" in file):
        return {name: np.asarray(file[name], np.float32) for name in file}
    ids = [name.decode() if isinstance(name, bytes) else str(name) for name in file["ids"][()]]
    rows = np.asarray(file["embeddings"], np.float32)
    if not len(set(ids)) == len(ids) == len(rows):
        raise ValueError(f"it has {len(set(ids)):,} distinct ids for {len(rows):,} rows")
    return dict(zip(ids, rows, strict=True))
