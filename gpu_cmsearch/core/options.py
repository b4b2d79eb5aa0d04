"""The settings that a database is built with."""

from dataclasses import dataclass, replace
from typing import Any

from gpu_cmsearch.core.choices import Preset, Solver, choose
from gpu_cmsearch.core.equation import SolverSettings
from gpu_cmsearch.core.errors import InputError

MAX_NEIGHBOURS = 10_000


@dataclass(frozen=True)
class Options:
    """How hits become networks, and how scores spread through them.

    Attributes:
        preset: `sensitive` has graded weights and a fitted ranking. `paper` has the weights of the
            CMsearch paper, and ranks by the propagated score alone.
        neighbours: k of eq. 3 and 5.
        sequence_threshold: The weight from which every edge is kept. None takes the preset's
            value for the kind of score. Likewise `structure_threshold`.
        joint: Queries join the sequence network together, and so affect each other.
        embed: The hub name or folder of the language model that embeds sequences. A database
            keeps it as NAME@REVISION.
        profiles: Sequences are searched against the proteins' profiles, and not by BLOSUM62.
    """

    preset: Preset
    solver: Solver
    alpha: float
    beta: float
    neighbours: int
    joint: bool
    sequence_threshold: float | None = None
    structure_threshold: float | None = None
    tol: float = 1e-6
    embed: str | None = None
    profiles: bool = False

    @classmethod
    def of(cls, preset: str = Preset.SENSITIVE, **changes: Any) -> "Options":
        """Return a preset's options, with the changes that are not None."""
        return _PRESETS[choose(Preset, preset, "preset")].changed(**changes)

    def changed(self, **changes: Any) -> "Options":
        """Return checked options with the changes that are not None."""
        options = replace(self, **{k: v for k, v in changes.items() if v is not None})
        if not (isinstance(options.neighbours, int) and 0 <= options.neighbours <= MAX_NEIGHBOURS):
            raise InputError(
                f"neighbours must be 0 to {MAX_NEIGHBOURS:,}, not {options.neighbours}."
            )
        for threshold in (options.sequence_threshold, options.structure_threshold):
            if threshold is not None and not 0 <= threshold < float("inf"):
                raise InputError(f"A threshold must be a weight of at least 0, not {threshold}.")
        if options.alpha == 0:
            raise InputError("alpha must be above 0, or no score would leave a query.")
        return replace(options, solver=options.settings().solver)

    def settings(self, dtype: str = "float32") -> SolverSettings:
        """Return what the solver needs to know."""
        return SolverSettings.checked(
            self.solver, self.alpha, self.beta, self.tol, dtype, not self.joint
        )


# The first was tuned with the weights. The paper gives no k, α or β, so the second has ours.
_PRESETS = {
    Preset.SENSITIVE: Options(
        Preset.SENSITIVE, Solver.EXACT, 0.4, 0.96, 30, joint=False, tol=1e-4, profiles=True
    ),
    Preset.PAPER: Options(Preset.PAPER, Solver.TWO_STEP, 0.5, 0.9, 10, joint=True),
}
