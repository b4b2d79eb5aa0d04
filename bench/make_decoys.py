"""Write the decoys that backgrounds are fitted to: python -m bench.make_decoys

They are simulated from the round figures below, so they hold no real protein. Other decoys change
every P-value a little: raise `similarity.backgrounds.METHOD` with them.
"""

import json

import numpy as np

from gpu_cmsearch import fit_gumbel
from gpu_cmsearch.align.sequence import scan
from gpu_cmsearch.align.tables import Tables
from gpu_cmsearch.core.sequences import AMINO_ACIDS, SHARES, Sequences
from gpu_cmsearch.similarity.decoys import FILE
from gpu_cmsearch.similarity.masking import mask

LENGTH, ORDINARY, OF_EACH_KIND = 160, 864, 32


def by_residue(text):
    words = text.split()
    values = dict(zip(words[::2], map(float, words[1::2]), strict=True))
    return np.array([values.get(letter, 0) for letter in AMINO_ACIDS])


PERCENT = 100.6 * SHARES
# The rest are logs of factors on those shares.
BURIED = by_residue(
    "A .25 C .55 D -.65 E -.7 F .7 H -.15 I .8 K -.75 L .7 M .5 N -.4 P -.2 Q -.5 R -.5 S -.2 "
    "T -.1 V .7 W .5 Y .4"
)
HELIX = by_residue(
    "A .35 E .35 L .3 M .25 Q .3 K .15 R .2 G -.8 P -.9 N -.3 S -.25 T -.3 D -.2 V -.1 C -.2 H -.1"
)
STRAND = by_residue(
    "V .6 I .5 Y .4 F .35 W .25 T .25 C .25 A -.25 D -.65 E -.3 G -.45 N -.5 P -.85 K -.2 Q -.25 "
    "S -.15"
)
LOOP = by_residue(
    "G .5 P .55 D .35 N .35 S .2 H .1 T .05 A -.25 E -.15 I -.55 L -.4 V -.5 F -.3 M -.3 W -.3 "
    "Y -.3 Q -.15"
)
HIGH_GC = by_residue(
    "A .3 R .25 P .12 G .12 V .05 W .1 L .06 H .08 K -.42 N -.3 I -.24 Y -.16 F -.1 S -.06"
)
SALT_BRIDGED = by_residue(
    "E .25 K .2 R .15 L .08 I .06 T -.15 S -.15 N -.15 G -.12 W -.15 Y -.08 Q -.05 A -.08"
)
BIASES = {
    "polar": "S 1.1 N 1.1 T .6 Q .6 P .5 D .3 K .2 L -.5 I -.4 V -.7 F -.6 W -1.2 Y -.5 C -1 A -.4 "
    "G -.4",
    "charged": "E 1 K 1 D .7 R .4 Q .4 N .3 S .3 G -.7 V -.6 F -.6 W -1.2 Y -.5 C -1 P -.5 A -.3",
    "membrane": "L .6 I .7 F .9 V .3 W .7 Y .4 M .5 S .2 D -1.2 E -1.4 K -1.1 R -.9 Q -.7 N -.4 "
    "H -.5 P -.3",
    "cysteine-rich": "C 2.3 G .3 P .2 N .2 L -.7 I -.5 V -.4 A -.4",
    "small": "A .9 G .7 P .9 R .5 K -.8 N -.7 I -.7 F -.5 Y -.5",
}


def drawn(rng, logs):
    """Draw a residue for each row of log factors."""
    codes = (np.log(PERCENT) + logs + rng.gumbel(size=logs.shape)).argmax(axis=1)
    return "".join(AMINO_ACIDS[code] for code in codes)


def ordinary(rng):
    """Helices and strands, each with a buried face, between loops, in a composition of its own."""
    own = HIGH_GC * rng.normal() + SALT_BRIDGED * rng.normal()
    own += rng.normal(0, 0.14, 20) * (5 / PERCENT) ** 0.3
    helical, burial, stretch = rng.beta(1.2, 1), 0, 1
    match rng.integers(20):
        case 0:  # Held by disulphides.
            own[AMINO_ACIDS.index("C")] += rng.uniform(1, 2.3)
            helical *= 0.3
        case 1:  # In a membrane.
            helical, burial, stretch = 1, rng.uniform(0.4, 1.3), 2
        case 2:  # Long, exposed helices.
            helical, burial, stretch = 1, -rng.uniform(0.2, 0.7), 3
        case 3:
            own += rng.normal(0, 0.5, 20)
    rows = []
    while len(rows) < LENGTH:
        if rng.random() < helical:
            turns = np.arange(int(stretch * (4 + rng.gamma(2.5, 3.2)))) / 3.6 + rng.random()
            shape, depth = HELIX, 1.25 * np.cos(2 * np.pi * turns) + rng.normal(burial, 0.2)
        else:
            sides = (-1.0) ** (np.arange(int(3 + rng.gamma(2, 1.5))) + rng.integers(2))
            shape, depth = STRAND, sides * rng.uniform(0, 1.1) + rng.normal(0.1, 0.4)
        rows += [shape + BURIED * d for d in depth]
        rows += [LOOP + BURIED * d for d in rng.normal(-0.15, 0.4, int(1.5 + rng.gamma(1.4, 2.7)))]
    return drawn(rng, own + np.array(rows[:LENGTH]))


def main():
    rng = np.random.default_rng(0)
    plain = mask(Sequences.of([ordinary(rng) for _ in range(ORDINARY)])).texts()
    biased = {
        kind: [drawn(rng, np.tile(by_residue(text), (LENGTH, 1))) for _ in range(OF_EACH_KIND)]
        for kind, text in BIASES.items()
    }
    every = Sequences.of(plain + [text for texts in biased.values() for text in texts])
    scores = np.ma.array(scan(every, Tables.of(every)), float, mask=np.eye(len(every), dtype=bool))
    means = scores[:, :ORDINARY].mean(axis=1)
    offsets = means[:ORDINARY] - means[:ORDINARY].mean()
    location = fit_gumbel(scores[:ORDINARY, :ORDINARY] - offsets, backend="numpy").mu.mean()
    kinds = {}
    for number, (kind, texts) in enumerate(biased.items()):
        group = slice(ORDINARY + number * OF_EACH_KIND, ORDINARY + (number + 1) * OF_EACH_KIND)
        gains = scores[:, group].mean(axis=1) - means
        usual, own = gains[:ORDINARY].mean(), gains[group].mean()
        kinds[kind] = {"usual": round(usual, 3), "own": round(own - usual, 3), "sequences": texts}
    made = {
        "location": round(location, 3),
        "ordinary": dict(zip(plain, offsets.round(2).tolist(), strict=True)),
        "biased": kinds,
    }
    FILE.write_text(json.dumps(made, indent=0) + "\n")


if __name__ == "__main__":
    main()
