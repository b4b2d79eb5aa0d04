"""The calibration file, as docs/store.md gives it, and the table of its E-values."""

import json
import math
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

import h5py
import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.calibration.background import Background
from gpu_cmsearch.calibration.model import Calibration
from gpu_cmsearch.calibration.schemes import Fitting, Settings
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.io.quoting import all_quoted, quoted
from gpu_cmsearch.io.store.reading import as_hdf5
from gpu_cmsearch.runtime.atomic import atomic_path
from gpu_cmsearch.statistics.gumbel import GumbelFit
from gpu_cmsearch.statistics.mixture import Tabulated

_FORMAT = "gpu-cmsearch calibration"
# The tables of mixtures are tied to `KNOTS`: new knots need a new version.
VERSION = 1


def write_calibration(path: Path, calibration: Calibration) -> None:
    """Write a calibration as HDF5, whole or not at all."""
    arrays: dict[str, NDArray] = {
        "lengths": calibration.lengths,
        "means": calibration.means,
        "reference": calibration.reference,
        "reference_means": calibration.reference_means,
    }
    if (background := calibration.background) is not None:
        fit = background.fit
        arrays |= {"mu": fit.mu, "lam": fit.lam, "status": fit.status}
        arrays |= {"size": background.size, "partner_length": background.partner_length}
        if isinstance(sample := background.sample, Tabulated):
            arrays |= {"summary": sample.summary, "table": sample.table}
    with atomic_path(Path(path)) as partial, h5py.File(partial, "w") as file:
        given, fitting = calibration.settings, calibration.settings.fitting
        how = {
            "tail": fitting.tail,
            "length_term": fitting.length_term,
            "recentre": fitting.recentre,
        }
        settings = json.dumps({"scheme": given.scheme, "weight": given.weight, "fitting": how})
        file.attrs.update(
            format=_FORMAT, version=VERSION, settings=settings, shift=calibration.shift
        )
        if calibration.shaped is not None:
            file.attrs["shaped"] = calibration.shaped
        file["ids"] = np.array(calibration.subjects, h5py.string_dtype())
        for name, array in arrays.items():
            file.create_dataset(name, data=array, fletcher32=True)


def read_calibration(path: Path) -> Calibration:
    """Read what `write_calibration` wrote."""
    # Through a Python file, which is apart from any handle that this process already has on it.
    with Path(path).open("rb") as raw, _opened(raw, path) as file:
        if str(file.attrs.get("format")) != _FORMAT:
            raise InputError(f"{path} is not a calibration: make one with `calibrate -o`.")
        if (version := file.attrs.get("version")) != VERSION:
            raise InputError(
                f"{path} has format version {version}, and this program reads version {VERSION}: "
                "upgrade gpu-cmsearch."
            )
        try:
            return _from_hdf5(file)
        except (KeyError, OSError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged: calibrate again. ({error})") from error


def _opened(raw: BinaryIO, path: Path) -> h5py.File:
    try:
        return as_hdf5(raw)
    except (OSError, OverflowError, ValueError) as error:
        raise InputError(f"{path} is damaged, or is not an HDF5 file.") from error


def _from_hdf5(file: h5py.File) -> Calibration:
    stored = json.loads(file.attrs["settings"])
    fitting = Fitting(*(stored["fitting"][name] for name in ("tail", "length_term", "recentre")))
    settings = Settings(stored["scheme"], stored["weight"], fitting)
    subjects = file["ids"].asstr()[:].tolist()

    def per_subject(*names: str) -> list[NDArray]:
        if any(len(file[name]) != len(subjects) for name in names):
            raise ValueError("the datasets differ in length")
        return [file[name][:] for name in names]

    background = None
    if settings.scheme.subject_partners:
        fit = GumbelFit(*per_subject("mu", "lam", "status"))
        sample = (
            Tabulated(fit, *per_subject("summary", "table")) if settings.scheme.is_mixture else fit
        )
        background = Background(sample, *per_subject("size", "partner_length"))
    lengths, means = per_subject("lengths", "means")
    reference, reference_means = file["reference"][:], file["reference_means"][:]
    shift = float(file.attrs["shift"])
    shaped = int(file.attrs["shaped"]) if "shaped" in file.attrs else None
    return Calibration(
        settings, subjects, lengths, means, reference, reference_means, shift, background, shaped
    )


def evalue_lines(found: Iterable[tuple[str, list[str], NDArray]]) -> Iterator[str]:
    """Yield the tab-separated text of `Calibration.significant`, header first."""
    header = "query\ttarget\tevalue\n"  # Held back until the input has passed its first checks.
    for query, subjects, log_evalues in found:
        pairs = zip(all_quoted(subjects), log_evalues.tolist(), strict=True)
        first = quoted(query)
        yield header + "".join([f"{first}\t{name}\t{_from_log(value)}\n" for name, value in pairs])
        header = ""


def _from_log(log_evalue: float) -> str:
    """Write an E-value, even one below the smallest float, to four digits."""
    if log_evalue > -700:
        return f"{math.exp(min(log_evalue, 700)):.4g}"
    exponent, fraction = divmod(log_evalue / math.log(10), 1)
    return f"{10**fraction:.4g}e{exponent:.0f}"
