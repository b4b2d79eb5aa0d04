"""A database of proteins, and what can be done with one."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from gpu_cmsearch.core.choices import Preset
from gpu_cmsearch.core.hits import Hits
from gpu_cmsearch.core.options import Options
from gpu_cmsearch.database.contents import Contents
from gpu_cmsearch.database.inputs import (
    File,
    Inputs,
    Link,
    Named,
    Several,
    Structures,
    Tables,
    Vectors,
    load_labels,
    load_relations,
)
from gpu_cmsearch.database.searching import Searchable
from gpu_cmsearch.io.store import Store, is_database
from gpu_cmsearch.modelling import MAX_EVALUE, TOP
from gpu_cmsearch.runtime.progress import Progress, silent
from gpu_cmsearch.runtime.scheduler import Scheduler, connect
from gpu_cmsearch.runtime.threads import Mapper
from gpu_cmsearch.similarity.comparisons import Work

if TYPE_CHECKING:
    from gpu_cmsearch.calibration.relations import PairRelations
    from gpu_cmsearch.evaluation import Comparison, Evaluation
    from gpu_cmsearch.modelling.prediction import Prediction


class Database(Searchable):
    """An open database, from `Database.build` or `Database.open`. It is also a context manager."""

    @classmethod
    def build(
        cls,
        path: File,
        *,
        sequence_hits: Tables | None = None,
        structure_hits: Tables | None = None,
        sequences: Several | None = None,
        structures: Structures | None = None,
        structure_letters: Several | None = None,
        alignments: Several | None = None,
        labels: Several | None = None,
        links: File | Sequence[Link] | None = None,
        id_map: Named | None = None,
        embeddings: Vectors | None = None,
        columns: str | None = None,
        score: str | None = None,
        sequence_columns: str | None = None,
        structure_columns: str | None = None,
        sequence_score: str | None = None,
        structure_score: str | None = None,
        embed: File | None = None,
        preset: str = Preset.SENSITIVE,
        solver: str | None = None,
        alpha: float | None = None,
        beta: float | None = None,
        neighbours: int | None = None,
        sequence_threshold: float | None = None,
        structure_threshold: float | None = None,
        joint: bool | None = None,
        profiles: bool | None = None,
        tol: float | None = None,
        backend: str = "auto",
        progress: Progress = silent,
        scheduler: "Scheduler | None" = None,
        mapper: Mapper | None = None,
    ) -> Self:
        """Write a database, whole or not at all, and open it. An input is files, or their content.

        The arguments from `embed` to `tol` are the fields of `Options`. None takes the preset's.

        Args:
            sequence_hits, structure_hits: All against all.
            sequences: FASTA. Those that no table names are compared here.
            structures: PDB or mmCIF files, or folders. Those that no table names are compared by
                shape. They supply the sequences that `sequences` lacks.
            structure_letters: Foldseek's 3Di letter for each residue, as FASTA or its database.
                They improve the profiles of proteins that have no coordinates.
            alignments: Files, folders or archives of the proteins' own alignments or HMMs, which
                their profiles take in.
            labels: SCOP, CATH or ECOD codes, and the names of their groups.
            links: (sequence, structure, weight), in place of a sequence's link to its own id.
            id_map: Other names of proteins.
            embeddings: A vector for each sequence, from a language model.
            columns: The columns of tables that have no header. Each side may have its own.
            score: Which column to use, or what it means. Likewise.
            scheduler: A Dask scheduler's address, or a client, to run the built-in comparisons.
            mapper: Another way to run them, like `map`.
        """
        given: dict[str, Any] = locals() | {"embed": embed and str(embed)}
        from gpu_cmsearch.database.writing import build

        options = Options.of(**{field.name: given[field.name] for field in fields(Options)})
        with connect(scheduler, mapper) as mapper:
            build(Path(path), Inputs.of(given), options, Work(backend, None, progress, mapper))
        return cls.open(path)

    def add(
        self,
        *,
        sequence_hits: Tables | None = None,
        structure_hits: Tables | None = None,
        sequences: Several | None = None,
        structures: Structures | None = None,
        structure_letters: Several | None = None,
        alignments: Several | None = None,
        labels: Several | None = None,
        links: File | Sequence[Link] | None = None,
        id_map: Named | None = None,
        embeddings: Vectors | None = None,
        columns: str | None = None,
        score: str | None = None,
        sequence_columns: str | None = None,
        structure_columns: str | None = None,
        sequence_score: str | None = None,
        structure_score: str | None = None,
        backend: str = "auto",
        progress: Progress = silent,
        scheduler: "Scheduler | None" = None,
        mapper: Mapper | None = None,
    ) -> int:
        """Extend the database with inputs like `build`'s, and return how many proteins are new.

        Only new pairs are compared. What others have added since the file was opened is kept.
        """
        inputs, store = Inputs.of(locals()), self._contents.store
        from gpu_cmsearch.database.writing import rewrite

        path = store.path if store.path.absolute() == store.absolute else store.absolute
        with connect(scheduler, mapper) as mapper:
            added = rewrite(path, inputs, Work(backend, None, progress, mapper))
        store.close()
        self._contents = Contents(Store(path))
        return added

    def describe(self) -> dict[str, dict[str, Any]]:
        """Check the whole file, and return what `info` prints, section by section."""
        return self._contents.describe()

    def model(
        self,
        queries: Several,
        *,
        top: int = TOP,
        max_evalue: float = MAX_EVALUE,
        hhr: File | Sequence[File] | None = None,
        natives: Structures | None = None,
        aligner: str | None = None,
        backend: str = "auto",
        progress: Progress = silent,
    ) -> list["Prediction"]:
        """Align and model each sequence: see `database.modelling.predict`, which streams them."""
        settings = _keywords(locals(), "queries")
        from gpu_cmsearch.database.modelling import predict

        return list(predict(self, queries, **settings))

    def evaluate(
        self,
        options: Options | None = None,
        *,
        raw: bool = False,
        baselines: bool = False,
        structures: bool = False,
        labels: Several | None = None,
        relations: "File | PairRelations | None" = None,
        tm_thresholds: Sequence[float] | None = None,
        subsets: Mapping[str, Sequence[str]] | None = None,
        tables: Mapping[str, Sequence[Hits]] | None = None,
        folds: int | None = None,
        whole_folds: bool = False,
        top: int | None = None,
        seed: int = 0,
        backend: str = "auto",
        progress: Progress = silent,
        scheduler: "Scheduler | None" = None,
        mapper: Mapper | None = None,
    ) -> "Evaluation":
        """Cross-validate: see `evaluation.evaluate`. `options` take the place of the database's."""
        labels, relations = labels and load_labels(labels).codes, load_relations(relations)
        settings = _keywords(locals(), "options")
        from gpu_cmsearch.evaluation import evaluate

        return evaluate(self.sources_by(backend, progress), options or self.options, **settings)

    def compare(
        self,
        options: Options | None = None,
        *,
        alphas: Sequence[float] | None = None,
        betas: Sequence[float] | None = None,
        solvers: Sequence[str] | None = None,
        sample: int | None = 1000,
        top: int | None = None,
        labels: Several | None = None,
        tm_thresholds: Sequence[float] | None = None,
        seed: int = 0,
        backend: str = "auto",
        mapper: Mapper | None = None,
        progress: Progress = silent,
    ) -> "Comparison":
        """Compare the solvers: see `evaluation.compare`."""
        labels = labels and load_labels(labels).codes
        settings = _keywords(locals(), "options")
        settings["sample"] = sample  # Here None means all.
        from gpu_cmsearch.evaluation import compare

        return compare(self.sources_by(backend, progress), options or self.options, **settings)


def upgrade(path: File, *, backend: str = "auto", progress: Progress = silent) -> bool:
    """Store a database or a calibration in the current format, and tell whether it changed."""
    from gpu_cmsearch.database import writing
    from gpu_cmsearch.io.calibration import read_calibration

    if is_database(Path(path)):
        return writing.upgrade(Path(path), Work(backend, None, progress))
    read_calibration(Path(path))  # It has had one format so far.
    return False


def _keywords(arguments: Mapping[str, Any], positional: str) -> dict[str, Any]:
    """Return a method's keywords, to be passed on. Any that is None takes the callee's default."""
    return {k: v for k, v in arguments.items() if k not in ("self", positional) and v is not None}
