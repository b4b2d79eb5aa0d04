"""Finds PDB and mmCIF files, and names the protein chains in them."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from gpu_cmsearch.core.chains import MIN_CHAIN_LENGTH, Chain
from gpu_cmsearch.core.errors import InputError
from gpu_cmsearch.io.coordinates import DamagedError, UnusableError, read_traces
from gpu_cmsearch.runtime.progress import Progress, silent

log = logging.getLogger(__name__)

# `.pdb1` is a biological assembly. SCOP's files have no extension, and some of its ids end in `.1`.
_NAME = re.compile(r"(?is)(?P<id>.+?)(?P<format>\.(?:pdb\d*|ent|cif|mmcif|pdbx))?(?:\.gz)?")
_OTHER_EXTENSION = re.compile(r"\.\w*[A-Za-z]\w*~?$")
_NAMED_IN_AN_ERROR = 10


def read_structures(paths: Sequence[Path], *, progress: Progress = silent) -> dict[str, Chain]:
    """Read the first model of each file, plain or gzipped, as one `Chain` for each protein chain.

    The file `x.pdb` gives the id `x` if it has one protein chain, and `x_A`, `x_B`, ... if it has
    several. Whatever is left out is logged with its reason.

    Raises:
        InputError: If a file is cut short, two different chains get one id, or no chain is found.
    """
    chains: dict[str, Chain] = {}
    sources: dict[str, Path] = {}
    damaged = []
    files = list(_survey(paths))
    for done, (path, reason) in enumerate(files, 1):
        try:
            if reason is not None:
                raise UnusableError(reason)
            for name, chain in _named_chains(path):
                if name in chains:
                    _check_copy(name, chains[name], sources[name], chain, path)
                else:
                    chains[name], sources[name] = chain, path
        except UnusableError as error:
            log.warning("Skipped %s: %s.", path, error)
        except DamagedError as error:
            damaged.append(f"\n  {path}: {error}")
        progress("Reading structures", done, len(files))
    if damaged:
        more = len(damaged) - _NAMED_IN_AN_ERROR
        raise InputError(
            "Replace or remove these truncated or damaged structure files:"
            + "".join(damaged[:_NAMED_IN_AN_ERROR])
            + (f"\n  and {more:,} more" if more > 0 else "")
        )
    if not chains:
        where = ", ".join(map(str, paths[:_NAMED_IN_AN_ERROR]))
        raise InputError(f"Found no protein chain in {where}: PDB or mmCIF files are needed.")
    return chains


def _named_chains(path: Path) -> Iterator[tuple[str, Chain]]:
    traces = read_traces(path)
    # An id is one word of valid text, as it would be in a FASTA file or a table.
    stem = os.fsencode(_parse_name(path)["id"]).decode(errors="replace")
    for trace in traces:
        name = re.sub(r"\s", "_", stem if len(traces) == 1 else f"{stem}_{trace.name}")
        if len(trace.sequence) < MIN_CHAIN_LENGTH:
            reason = f"it has fewer than {MIN_CHAIN_LENGTH} residues"
        elif not (np.abs(trace.xyz) < 1e6).all():
            reason = "some of its coordinates are missing or out of range"
        elif not 2 < (step := np.median(np.linalg.norm(np.diff(trace.xyz, axis=0), axis=1))) < 8:
            reason = f"its C-alphas are {step:.1f} Å apart, where a protein's are 3.8"
        else:
            yield name, Chain(trace.sequence, trace.xyz.astype(np.float32))
            continue
        log.warning("Skipped chain %s of %s: %s.", trace.name, path, reason)


def _check_copy(name: str, first: Chain, first_path: Path, second: Chain, path: Path) -> None:
    """Let a chain come twice, as in `x.pdb` and `x.cif`, only if it is the same both times."""
    if first.sequence != second.sequence or np.abs(first.xyz - second.xyz).max() > 0.01:
        raise InputError(
            f"{first_path} and {path} hold different structures that would both be called {name}: "
            "rename or remove one of the files."
        )
    log.info("Skipped %s in %s: it is a copy of the one in %s.", name, path, first_path)


def _parse_name(path: Path) -> re.Match[str]:
    match = _NAME.fullmatch(path.name)
    assert match is not None
    return match


def _survey(paths: Sequence[Path]) -> Iterator[tuple[Path, str | None]]:
    """Yield each file once, in a fixed order, with the reason to skip it if there is one."""
    seen: set[tuple[str, str]] = set()

    def visit(path: Path, *, named: bool) -> Iterator[tuple[Path, str | None]]:
        is_folder = path.is_dir()
        # Links may lead round in a circle. A link to a file under a new name is a new protein.
        key = os.path.realpath(path), "" if is_folder else path.name
        if key in seen:
            return
        if not named and (reason := _reason_to_skip(path)):
            yield path, reason
            return
        seen.add(key)
        if not is_folder:
            yield path, None
            return
        for child in sorted(path.iterdir()):
            yield from visit(child, named=False)

    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}.")
        yield from visit(path, named=True)


def _reason_to_skip(path: Path) -> str | None:
    """Judge, by its name and type alone, something that was found in a folder."""
    if path.name.startswith("."):
        return "it is hidden"
    if path.is_dir():
        return None
    if not path.is_file():
        return "it is a broken link, or not a regular file"
    name = _parse_name(path)
    if not name["format"] and _OTHER_EXTENSION.search(name["id"]):
        return "its extension is not that of a PDB or mmCIF file"
    return None
