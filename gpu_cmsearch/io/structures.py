"""Names the protein chains of structure files, archives and Foldseek databases."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np

from gpu_cmsearch.core.chains import MAX_CHAIN_LENGTH, MIN_CHAIN_LENGTH, Chain
from gpu_cmsearch.core.errors import InputError, LimitError
from gpu_cmsearch.io.coordinates import FirstModel, Trace
from gpu_cmsearch.io.faults import DamagedError, FormatError, TooLargeError, UnusableError
from gpu_cmsearch.io.foldseek import read_database
from gpu_cmsearch.io.predictors import model_name
from gpu_cmsearch.io.skipped import Skipped
from gpu_cmsearch.io.structure_files import StructureFiles
from gpu_cmsearch.io.structure_names import as_id, is_domain
from gpu_cmsearch.io.text import id_fault
from gpu_cmsearch.runtime.progress import Progress, silent

_NAMED_IN_AN_ERROR = 10


def read_structures(paths: Sequence[Path], *, progress: Progress = silent) -> dict[str, Chain]:
    """Read files, folders, archives and Foldseek databases, as a `Chain` for each protein chain.

    The first model of `x.pdb` gives the id `x` if it has one protein chain or is a
    classification's domain, and otherwise `x_A`, `x_B`, ... Whatever is left out is logged with
    its reason.

    Raises:
        InputError: If a file is cut short, two different chains get one id, no chain is found,
            or a file in `paths` is too large or in a format that is not read.
    """
    skipped = Skipped()
    files, proteins = StructureFiles(skipped, progress), _Proteins(skipped)
    damaged, refused = [], ""
    sources = files.find(paths)
    for done, source in enumerate(sources, 1):
        if source.is_database:
            proteins.add_database(source.path, progress)
        for path, outcome in () if source.is_database else files.read(source):
            if isinstance(outcome, FirstModel):
                proteins.add_file(path, outcome)
            elif isinstance(outcome, DamagedError):
                damaged.append(f"\n  {path}: {outcome}")
            else:
                if type(outcome) is not UnusableError:
                    if source.named and path == source.path:
                        raise _refusal(path, outcome)
                    refused = refused or str(_refusal(path, outcome))
                skipped.add(str(path), str(outcome))
        progress("Reading structures", done, len(sources))
    files.summarise()
    skipped.summarise()
    if damaged:
        more = len(damaged) - _NAMED_IN_AN_ERROR
        raise InputError(
            "Replace or remove these truncated or damaged structure files:"
            + "".join(damaged[:_NAMED_IN_AN_ERROR])
            + (f"\n  and {more:,} more" if more > 0 else "")
        )
    if not proteins.chains:
        where = ", ".join(map(str, paths[:_NAMED_IN_AN_ERROR]))
        raise InputError(
            f"Found no protein chain in {where}: PDB or mmCIF files are needed. {refused}".rstrip()
        )
    return proteins.chains


def _refusal(path: PurePath, fault: UnusableError) -> InputError:
    assert isinstance(fault, FormatError | TooLargeError)
    error = LimitError if isinstance(fault, TooLargeError) else InputError
    return error(f"Cannot read {path}: {fault}.")


class _Proteins:
    """The chains by id, and the file that each came from."""

    def __init__(self, skipped: Skipped) -> None:
        self.chains: dict[str, Chain] = {}
        self._sources: dict[str, str] = {}
        self._skipped = skipped

    def add_file(self, path: PurePath, contents: FirstModel) -> None:
        source, traces = str(path), contents.traces
        for name in contents.other_chains:
            self._skipped.add(f"chain {name} of {path}", "it is not a protein", logging.INFO)
        if len(traces) > 1 and (contents.is_domain or is_domain(path.name)):
            traces = [_joined(traces)]
        stem = model_name(PurePath(os.path.abspath(path)))
        for trace in traces:
            name = as_id(stem if len(traces) == 1 else f"{stem}_{trace.name}")
            if reason := _fault(trace):
                self._skipped.add(f"chain {trace.name} of {path}", reason)
            elif not self._add(name, trace, source, as_id(stem)):
                raise InputError(
                    f"{self._sources[name]} and {path} hold different structures that would both "
                    f"be called {name}: rename or remove one of the files."
                )

    def add_database(self, prefix: Path, progress: Progress) -> None:
        source = str(prefix)
        try:
            for trace in read_database(prefix, progress):
                if reason := _fault(trace) or (id_fault(trace.name) or "").rstrip("."):
                    self._skipped.add(f"{trace.name} in {prefix}", reason)
                elif self._add(trace.name, trace, source):
                    continue
                elif self._sources[trace.name] == source:  # A user cannot rename an entry.
                    self._skipped.add(f"{trace.name} in {prefix}", "an earlier entry has that name")
                else:
                    raise InputError(
                        f"{self._sources[trace.name]} and {prefix} hold different structures "
                        f"called {trace.name}: give only one of them."
                    )
        except DamagedError as error:
            raise InputError(
                f"The Foldseek database {prefix} is truncated or damaged: {error}. "
                "Download or make it again."
            ) from None

    def _add(self, name: str, trace: Trace, source: str, file: str = "") -> bool:
        """Let a chain come twice, as in `x.pdb` and `x.cif`, only if it is the same both times."""
        chain = Chain(trace.sequence, trace.xyz, trace.plddt, file, trace.name if file else "")
        first = self.chains.setdefault(name, chain)
        first_source = self._sources.setdefault(name, source)
        if first is not chain:
            if first.sequence != chain.sequence or np.abs(first.xyz - chain.xyz).max() > 0.01:
                return False
            if first.plddt is None:
                self.chains[name] = replace(first, plddt=chain.plddt)
            what = f"{name} in {source}, which is also in {first_source}"
            self._skipped.add(what, "it is a copy", logging.INFO)
        return True


def _joined(traces: list[Trace]) -> Trace:
    plddt = [trace.plddt for trace in traces if trace.plddt is not None]
    return Trace(
        "+".join(trace.name for trace in traces),
        "".join(trace.sequence for trace in traces),
        np.concatenate([trace.xyz for trace in traces]),
        np.concatenate(plddt) if plddt else None,
    )


def _fault(trace: Trace) -> str | None:
    """Say why a trace cannot be a protein's, if it cannot."""
    if len(trace.sequence) < MIN_CHAIN_LENGTH:
        return f"it has fewer than {MIN_CHAIN_LENGTH} residues"
    if len(trace.sequence) > MAX_CHAIN_LENGTH:
        return (
            f"it has {len(trace.sequence):,} residues, and the limit is {MAX_CHAIN_LENGTH:,}; "
            "cut it into domains"
        )
    if not (np.abs(trace.xyz) < 1e6).all():
        return "some of its coordinates are missing or out of range"
    if not 2 < (step := np.median(np.linalg.norm(np.diff(trace.xyz, axis=0), axis=1))) < 8:
        return f"its C-alphas are {step:.1f} Å apart, where a protein's are 3.8"
    return None
