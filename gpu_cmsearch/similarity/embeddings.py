"""Tables of embeddings, with a row for each protein. A row of zeros stands for none."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.core.limits import MAX_FEATURES
from gpu_cmsearch.runtime.progress import Progress
from gpu_cmsearch.similarity.language_model import load_model

_SAME_MODEL = 0.02  # Relative difference. Half precision stays well below it.


def stack(ids: Sequence[str], known: Mapping[str, NDArray]) -> NDArray[np.float16] | None:
    """Return a row for each id, or None if none is known."""
    if not (widths := {len(known[name]) for name in ids if name in known}):
        return None
    check_widths(widths)
    blank = np.zeros(max(widths), np.float16)
    return np.stack([known.get(name, blank) for name in ids])


def embed_missing(
    rows: NDArray | None,
    sequences: Sequence[str],
    model: str | None,
    backend: str,
    progress: Progress,
) -> NDArray[np.float16] | None:
    """Return `rows` with the model's embedding for each sequence that has none."""
    missing = [
        i for i, text in enumerate(sequences) if text and (rows is None or not rows[i].any())
    ]
    if model is None or not missing:
        return rows
    made = load_model(model, backend).embed([sequences[i] for i in missing], progress)
    rows = np.zeros((len(sequences), made.shape[1]), np.float16) if rows is None else rows.copy()
    check_widths({rows.shape[1], made.shape[1]})
    rows[missing] = made
    return rows


def check_widths(widths: Collection[int]) -> None:
    """Refuse embeddings of several sizes, or of too large a one."""
    least, most = min(widths), max(widths)
    if least != most:
        raise InputError(f"Embeddings must be of one model, but have {least} and {most} features.")
    if most > MAX_FEATURES:
        raise LimitError(f"The embeddings have {most:,} features; the limit is {MAX_FEATURES:,}.")


def check_model(model: str, backend: str, sequences: Sequence[str], rows: NDArray) -> None:
    """Embed one protein again, to prove that `rows` came from this model and our pooling."""
    choices = [i for i in np.flatnonzero(rows.any(axis=1)).tolist() if sequences[i]]
    if not choices:
        return
    shortest = min(choices, key=lambda i: len(sequences[i]))
    [fresh] = load_model(model, backend).embed([sequences[shortest]])
    stored = rows[shortest].astype(float)
    if len(fresh) != len(stored) or np.linalg.norm(fresh - stored) > _SAME_MODEL * np.linalg.norm(
        stored
    ):
        raise InputError(
            f"The stored or given embeddings are not what {model} gives. Build again with "
            "either --embed or --embeddings, or restore the model."
        )
