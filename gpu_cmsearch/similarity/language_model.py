"""Embeddings from a protein language model of the ESM-2 family, through transformers."""

import hashlib
import logging
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpu_cmsearch.core.choices import BackendName, choose
from gpu_cmsearch.core.errors import BackendError, InputError, LimitError
from gpu_cmsearch.runtime import costs
from gpu_cmsearch.runtime.progress import Progress, silent

logger = logging.getLogger(__name__)

WINDOW = 1022
"""The most residues that ESM-2 saw at once in training. Longer sequences go in equal windows."""

_DEPTHS = (1 / 2, 3 / 4, 11 / 12, 1)  # The layers that are pooled, as shares of the model's depth.
_BATCH_TOKENS = {"cpu": 2048, "cuda": 32768}  # At first. Running out of memory halves it.


class LanguageModel:
    """A model from the Hugging Face hub or a folder, as NAME[@REVISION]. It starts on the CPU."""

    def __init__(self, name: str, backend: BackendName) -> None:
        folder_or_id, revision = _split(name)
        with _loading(name) as transformers:
            transformers.logging.set_verbosity_error()  # It warns of the unused prediction head.
            transformers.logging.disable_progress_bar()
            config = transformers.AutoConfig.from_pretrained(
                folder_or_id, revision=revision, trust_remote_code=False
            )
            if config.model_type != "esm":
                raise ValueError(f"it is a {config.model_type} model, not ESM")
            self._tokenizer = transformers.EsmTokenizer.from_pretrained(
                folder_or_id, revision=revision
            )
            # Unlike PyTorch's pickles, safetensors cannot run code.
            model = transformers.EsmModel.from_pretrained(
                folder_or_id, revision=revision, use_safetensors=True, add_pooling_layer=False
            )
        self._model: Any = model.eval()
        self._name, self._backend, self._width = name, backend, model.config.hidden_size
        self._device, self._tokens = "cpu", _BATCH_TOKENS["cpu"]
        depths = sorted({max(1, round(d * model.config.num_hidden_layers)) for d in _DEPTHS})
        outputs = [*self._model.encoder.layer[:-1], self._model.encoder.emb_layer_norm_after]
        self._layers = [outputs[depth - 1] for depth in depths]

    def embed(self, sequences: Sequence[str], progress: Progress = silent) -> NDArray[np.float16]:
        """Return (sequences, features): some upper layers, each averaged over all residues.

        An empty sequence gets zeros.
        """
        sums = np.zeros((len(sequences), len(self._layers) * self._width), np.float32)
        done, total = 0, sum(map(len, sequences))
        for number, span, states in self._windows(sequences, pooled=True):
            sums[number] += states.ravel() / len(sequences[number])
            done += span.stop - span.start
            progress("Embedding residues", done, total)
        return sums.astype(np.float16)

    def residues(self, sequences: Sequence[str]) -> list[NDArray[np.float32]]:
        """Return (length, layers, width) for each sequence."""
        shape = (len(self._layers), self._width)
        out = [np.empty((len(sequence), *shape), np.float32) for sequence in sequences]
        for number, span, states in self._windows(sequences, pooled=False):
            out[number][span] = states
        return out

    def _windows(
        self, sequences: Sequence[str], *, pooled: bool
    ) -> Iterator[tuple[int, slice, NDArray]]:
        """Yield a sequence's number, a window, and its (residues, layers, width) states or sum.

        Only windows of one length share a batch, so no work is spent on padding.
        """
        import torch

        self._choose_device(sum(map(len, sequences)))
        if self._device == "cuda" and "cupy" in sys.modules:
            sys.modules["cupy"].get_default_memory_pool().free_all_blocks()
        by_length: dict[int, list[tuple[int, slice]]] = {}
        for number, sequence in enumerate(sequences):
            cuts = np.linspace(0, len(sequence), 1 - (-len(sequence) // WINDOW)).astype(int)
            for start, stop in pairwise(cuts.tolist()):
                by_length.setdefault(stop - start, []).append((number, slice(start, stop)))
        for length, windows in by_length.items():
            while windows:
                batch = windows[: max(1, self._tokens // (length + 2))]
                try:
                    states = self._run([sequences[n][span] for n, span in batch], pooled)
                except torch.OutOfMemoryError:
                    if len(batch) == 1:
                        raise self._too_large() from None
                    self._tokens = len(batch) // 2 * (length + 2)
                    continue
                yield from ((*window, own) for window, own in zip(batch, states, strict=True))
                windows = windows[len(batch) :]
        if self._device == "cuda":
            torch.cuda.empty_cache()  # The search needs the memory next, and it has its own pool.

    def _run(self, texts: list[str], pooled: bool) -> NDArray[np.float32]:
        """Hooks take the wanted layers as they pass, so the others are not kept."""
        import torch
        from torch.nn.attention import SDPBackend, sdpa_kernel

        vocabulary, kept = self._tokenizer.get_vocab(), []
        tokens = [
            [vocabulary.get(letter, vocabulary["X"]) for letter in ("<cls>", *text, "<eos>")]
            for text in texts
        ]

        def keep(layer: Any, given: Any, output: Any) -> None:
            states = (output[0] if isinstance(output, tuple) else output)[:, 1:-1].float()
            kept.append(states.sum(dim=1) if pooled else states)

        # cuDNN's attention would make a plan for each length, which takes far longer than a batch.
        attention = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
        with ExitStack() as hooks, torch.inference_mode(), sdpa_kernel(attention):
            for layer in self._layers:
                hooks.enter_context(layer.register_forward_hook(keep))
            ids = torch.tensor(tokens, device=self._device)
            self._model(ids, torch.ones_like(ids))
            return torch.stack(kept, dim=-2).cpu().numpy()

    def _choose_device(self, residues: int) -> None:
        """Move to the GPU, in half precision, if the back end and the job call for it."""
        import torch

        seconds = costs.embedding(residues, self._model.num_parameters())
        if self._backend == "numpy" or (self._backend == "auto" and not costs.repays_gpu(seconds)):
            return
        if torch.cuda.is_available():
            try:
                self._model.to("cuda", torch.float16)
            except torch.OutOfMemoryError:
                load_model.cache_clear()  # Part of it has moved.
                raise self._too_large() from None
            self._device, self._tokens = "cuda", _BATCH_TOKENS["cuda"]
        elif self._backend == "cupy":
            logger.warning("This PyTorch finds no GPU, so the language model runs on the CPU.")
        self._backend = BackendName.NUMPY  # The choice has been made.

    def _too_large(self) -> LimitError:
        return LimitError(
            f"The GPU has too little memory free for {self._name}. Use the back end numpy."
        )


@cache
def load_model(name: str, backend: str = "auto") -> LanguageModel:
    """Return a model, loading it only once. With the back end `numpy` it never touches CUDA."""
    return LanguageModel(name, choose(BackendName, backend, "back end"))


def pinned(name: str) -> str:
    """Return NAME@REVISION: a hub model's commit, or a folder's path and its weights' digest."""
    name, revision = _split(name)
    if Path(name).is_dir():
        digest = hashlib.sha256()
        for path in sorted(Path(name).glob("*.safetensors")):
            with path.open("rb") as file:
                hashlib.file_digest(file, lambda: digest)
        return f"{Path(name).resolve()}@{digest.hexdigest()[:16]}"
    with _loading(name) as transformers:
        config = transformers.utils.cached_file(name, "config.json", revision=revision)
    return f"{name}@{Path(config).parent.name}"  # The hub's cache has a folder for each commit.


def _split(name: str) -> tuple[str, str | None]:
    model, _, revision = name.rpartition("@")
    return (model, revision) if model and not Path(name).is_dir() else (name, None)


@contextmanager
def _loading(name: str) -> Iterator[Any]:
    """Yield the module transformers, and explain what goes wrong."""
    try:
        import torch  # noqa: F401
        import transformers
    except ImportError as error:
        raise BackendError(
            f'Embedding needs {error.name}. In the source folder, run `pip install ".[embed]"`.'
        ) from None
    try:
        yield transformers
    except (OSError, ValueError) as error:
        reason = str(error).splitlines()[0]
        raise InputError(f"Cannot load the language model {name}: {reason}") from None
