"""Calling the structure aligner on chains, and independent answers for it."""

import numpy as np

from gpu_cmsearch.align.structure import align_structures
from gpu_cmsearch.align.structure.letters import spell
from gpu_cmsearch.align.structure.traces import Structures
from gpu_cmsearch.core.chains import Chain
from gpu_cmsearch.runtime.arrays import offsets, to_device, to_host
from tests.support.proteins import atom_lines
from tests.support.tmscore import run_tmscore


def packed(chains):
    starts = offsets(np.array([len(chain) for chain in chains]))
    letters = np.concatenate([spell(chain.xyz) for chain in chains])
    return Structures.of(np.concatenate([chain.xyz for chain in chains]), starts, letters)


def aligned(chains, pairs, least=0.0, xp=np):
    first, second = (xp.asarray(np.array(ends, int)) for ends in np.reshape(pairs, (-1, 2)).T)
    return to_host(align_structures(to_device(packed(chains), xp), first, second, least))


def tm_align(first, second):
    """Return TM-align's two scores."""
    import tmtools

    found = tmtools.tm_align(
        *(c.xyz.astype(float) for c in (first, second)), first.sequence, second.sequence
    )
    return found.tm_norm_chain1, found.tm_norm_chain2


def confirmed(folder, model, native, residues):
    """Return the TMscore program's score of paired (model, native) residues, by native length."""
    lines = atom_lines(Chain(native.sequence, native.xyz))
    (folder / "native.pdb").write_text("".join(lines))
    xyz = native.xyz.copy()
    xyz[residues[:, 1]] = model.xyz[residues[:, 0]]
    lines = atom_lines(Chain(native.sequence, xyz))
    (folder / "model.pdb").write_text("".join(lines[i] for i in residues[:, 1]))
    return run_tmscore(folder / "model.pdb", folder / "native.pdb")[0]
