"""Made-up but protein-like families, and their files.

    proteins = make_families(4, 5)            # ids f0_m0 ... f3_m4; `family(id)` is "f0"
    write_pdbs(tmp_path / "pdb", proteins)
    write_fasta(tmp_path / "db.fasta", sequences(proteins))

With the defaults, members of a family have TM-scores above 0.6 and find each other by sequence,
and members of different families do neither.
"""

import gzip

import numpy as np
from scipy.spatial import KDTree

from gpu_cmsearch.core.chains import Chain

LETTERS = "ACDEFGHIKLMNPQRSTVWY"
NAMES = "ALA CYS ASP GLU PHE GLY HIS ILE LYS LEU MET ASN PRO GLN ARG SER THR VAL TRP TYR"
THREE_LETTERS = dict(zip(LETTERS, NAMES.split(), strict=True))
_PERCENT = np.array([8, 2, 5, 7, 4, 7, 2, 6, 6, 10, 2, 4, 5, 4, 5, 7, 5, 7, 1, 3])
# The angle at a C-alpha, and the torsion about the step to it, in degrees.
_HELIX, _STRAND = (91, 50), (123, -170)


def random_sequence(rng, length):
    return "".join(rng.choice(list(LETTERS), length, p=_PERCENT / 100))


def mutate(rng, sequence, rate):
    """Draw a share `rate` of the residues again."""
    other = random_sequence(rng, len(sequence))
    return "".join(b if rng.random() < rate else a for a, b in zip(sequence, other, strict=True))


# Tags as constructs carry them, some in forms that the masker has not been told of.
_BEFORE = (
    *("MGSSHHHHHHSSGLVPRGSH", "MHHHHHHSSGVDLGTENLYFQSM", "MGSDKIHHHHHHENLYFQG", "GSSGSSG"),
    *("MRGSHHHHHHGS", "MAHHHHHHVDDDDK", "GPLGS", "GSHM", "MDYKDDDDK", "MASWSHPQFEKGA"),
    *("MHHHHHHSSGRENLYFQG", "MGHHHHHHSHM", "MSLHHHHHH", ""),
)
_AFTER = ("LEHHHHHH", "SGPSSG", "EGHHHHHH", "GGGGSGGGGS", "AENLYFQ", "RSHHHHHH", "", "")


def shuffled(rng, sequence):
    return "".join(rng.permutation(list(sequence)))


def tagged(rng, sequence):
    return rng.choice(_BEFORE) + sequence + rng.choice(_AFTER)


def _repeated(rng, sequence):
    unit = shuffled(rng, sequence)[: rng.integers(16, 50)]
    return (unit * (len(sequence) // len(unit) + 1))[: len(sequence)]


def _patterned(rng, choices, length):
    """Draw each residue from the next of some sets of letters, in turn."""
    sets = (choices * length)[:length]
    return "".join(letters[int(at * len(letters))] for letters, at in zip(sets, rng.random(length)))  # noqa: B905


_OUTER = "EEKKQRASDN"
_HEPTAD = ["LLIVMAN", _OUTER, _OUTER, "LLLLAMI", "EEKQRL", _OUTER, "EKKQRA"]
_MEMBRANE = ["LLLLIIVVFFAAGGMWSTY"] * 21 + ["ADEGKKNPQRRSSTLY"] * 14

KINDS_OF_JUNK = {
    "shuffled": shuffled,
    "tagged": lambda rng, text: tagged(rng, shuffled(rng, text)),
    "reversed": lambda rng, text: text[::-1],
    "low complexity": lambda rng, text: _patterned(rng, [random_sequence(rng, 5)], len(text)),
    "collagen-like": lambda rng, text: _patterned(rng, ["G", "PPPAEKLS", "PPPAKRQD"], len(text)),
    "tandem repeat": _repeated,
    "coiled coil": lambda rng, text: _patterned(rng, _HEPTAD, len(text)),
    "membrane-like": lambda rng, text: _patterned(rng, _MEMBRANE, len(text)),
}
"""Ways to turn a protein into a sequence that is homologous to nothing."""


def random_trace(rng, length):
    """Grow a compact chain of helices, strands and turns, with steps of 3.8 Å."""
    trace = np.array([[0, 0, 0], [3.8, 0, 0], [3.8, 3.8, 0]])
    while len(trace) < length:
        shape, size = (_HELIX, rng.integers(7, 15)) if rng.random() < 0.5 else (_STRAND, 6)
        tries, turn = 40, rng.integers(2, 5)
        angles = np.empty((tries, turn + size, 2))
        angles[:, :turn] = rng.uniform((85, -180), (140, 180), (tries, turn, 2))
        angles[:, turn:] = rng.normal(shape, 3, (size, 2))
        pieces = _grow(trace[-3:], np.radians(angles))
        gaps = np.linalg.norm(pieces[:, :, None] - trace[:-2], axis=-1)
        cost = (gaps**2).mean(axis=(1, 2)) + 100 * (gaps < 4.5).sum(axis=(1, 2))
        trace = np.concatenate([trace, pieces[cost.argmin()]])
    return trace[:length]


def _grow(start, angles):
    """Continue three points in several ways at once: (ways, steps, 2) angles give the points."""
    points = [np.tile(point, (len(angles), 1)) for point in start]
    for bend, torsion in angles.transpose(1, 2, 0)[..., None]:
        a, b, c = points[-3:]
        along = (c - b) / 3.8
        normal = np.cross(b - a, along)
        normal /= np.linalg.norm(normal, axis=1, keepdims=True)
        across = np.cos(torsion) * np.cross(normal, along) + np.sin(torsion) * normal
        points.append(c + 3.8 * (np.sin(bend) * across - np.cos(bend) * along))
    return np.stack(points[3:], axis=1)


def random_chain(rng, length):
    return Chain(random_sequence(rng, length), random_trace(rng, length))


def moved(rng, xyz):
    """Rotate and shift at random."""
    rotation = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    return xyz @ (rotation * np.linalg.det(rotation)) + rng.uniform(-30, 30, 3)


def relative(rng, chain, *, mutation=0.3, noise=1.0):
    """Make a homolog: mutated, trimmed, with one short deletion, bent by `noise` Å, and moved."""
    kept = np.arange(rng.integers(0, 3), len(chain) - rng.integers(0, 3))
    kept = np.delete(kept, rng.integers(len(kept) - 3) + np.arange(rng.integers(0, 3)))
    window = np.hanning(9) / np.linalg.norm(np.hanning(9)) / np.sqrt(3)
    bend = [np.convolve(rng.normal(0, noise, len(kept) + 8), window, "valid") for _ in range(3)]
    sequence = mutate(rng, "".join(chain.sequence[i] for i in kept), mutation)
    return Chain(sequence, moved(rng, chain.xyz[kept] + np.transpose(bend)))


def fused(rng, *parts):
    """Join chains end to end, each turned at random and pushed up against those before it."""
    xyz = parts[0].xyz
    for part in parts[1:]:
        xyz, other = xyz - xyz.mean(axis=0), moved(rng, part.xyz)
        other, way = other - other.mean(axis=0), xyz[-1] / np.linalg.norm(xyz[-1])
        while KDTree(xyz).query(other)[0].min() < 4.5:
            other = other + 2 * way
        xyz = np.concatenate([xyz, other])
    return Chain("".join(part.sequence for part in parts), xyz)


def inserted(rng, host, guest, at):
    """Put one chain into another, after so many residues."""
    both, ends = fused(rng, host, guest), (len(host), len(host) + len(guest))
    order = np.r_[:at, ends[0] : ends[1], at : ends[0]]
    return Chain("".join(both.sequence[n] for n in order), both.xyz[order])


def make_families(families, members, *, seed=0, lengths=(60, 90), mutation=0.3, noise=1.0):
    """Return chains by id."""
    rng = np.random.default_rng(seed)
    proteins = {}
    for f in range(families):
        ancestor = random_chain(rng, rng.integers(*lengths, endpoint=True))
        for m in range(members):
            proteins[f"f{f}_m{m}"] = relative(rng, ancestor, mutation=mutation, noise=noise)
    return proteins


def family(name):
    return name.split("_")[0]


def sequences(proteins):
    return {name: chain.sequence for name, chain in proteins.items()}


def atom_lines(chain, label="A", first=1):
    """Return a PDB ATOM record for each C-alpha."""
    return [
        f"ATOM  {i:5}  CA  {THREE_LETTERS.get(letter, 'UNK')} {label}{i:4}    "
        f"{x:8.3f}{y:8.3f}{z:8.3f}  1.00 20.00           C  \n"
        for i, (letter, (x, y, z)) in enumerate(zip(chain.sequence, chain.xyz, strict=True), first)
    ]


def pdb_text(*chains):
    """Return a PDB file with chains A, B, and so on."""
    parts = ["".join(atom_lines(chain, chr(65 + i))) + "TER\n" for i, chain in enumerate(chains)]
    return "".join(parts) + "END\n"


def write_text(path, text):
    """Write a file, gzipped if its name says so, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def write_pdbs(folder, proteins, suffix=".pdb"):
    """Write one file for each protein, and return the folder."""
    for name, chain in proteins.items():
        write_text(folder / f"{name}{suffix}", pdb_text(chain))
    return folder


def write_fasta(path, records):
    """Write sequences by id, and return the path."""
    return write_text(path, "".join(f">{name}\n{text}\n" for name, text in records.items()))
