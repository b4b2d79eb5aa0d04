"""Runs independent blocks of work on a Dask cluster."""

import logging
import pickle
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from threading import Lock
from typing import TYPE_CHECKING, Any

from gpu_cmsearch.core.errors import BackendError
from gpu_cmsearch.core.version import __version__

if TYPE_CHECKING:
    from distributed import Client, Future

logger = logging.getLogger(__name__)

_TASKS_PER_THREAD = 4  # Under way at once: enough to keep workers busy, and memory bounded.
_RECOUNT_SECONDS = 2.0
_LARGE_BYTES = 1 << 16


class Cluster:
    """A `Mapper` on Dask's workers.

    The function, with all that it holds, is sent once and unpickled once a worker. So is a large
    field that consecutive named tuples share, such as the targets of blocks of queries. Each goes
    as a task and is not scattered, so that the scheduler can make it again when workers are lost.
    Items and results travel as bytes, which Dask neither hashes nor searches for keys.
    """

    def __init__(self, client: "Client") -> None:
        self._client = client
        self._threads, self._counted = 0, 0.0

    def __call__(self, work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        name = f"cmsearch-{uuid.uuid4().hex}"
        pending: deque[Future] = deque()
        fields: dict[int, tuple[Any, Any]] = {}  # Of the last item, and how each was sent.

        def send(place: int, value: Any) -> Any:
            last, sent = fields.get(place, (None, None))
            if sent is None or value is not last:
                sent = _dumps(value)
            elif isinstance(sent, bytes) and len(sent) > _LARGE_BYTES:
                sent = self._share(sent)
            fields[place] = value, sent
            return sent

        with self._explained():
            function = self._share(_dumps(work))
            try:
                for number, item in enumerate(items):
                    kind = type(item) if hasattr(item, "_fields") else None
                    parts = [send(*field) for field in enumerate(item if kind else [item])]
                    pending.append(self._submit((name, number), _run, function, kind, *parts))
                    while len(pending) >= _TASKS_PER_THREAD * self.threads():
                        yield self._next(pending)
                while pending:
                    yield self._next(pending)
            finally:
                fields.clear()
                for future in (*pending, function):
                    future.release()

    def threads(self) -> int:
        """Return how many tasks the cluster runs at once, after waiting for it to have a worker."""
        with self._explained():
            if not self._threads or time.monotonic() - self._counted > _RECOUNT_SECONDS:
                if not (workers := self._client.nthreads()):
                    logger.info("Waiting for a worker to join the Dask scheduler.")
                while not workers:
                    time.sleep(0.2)
                    workers = self._client.nthreads()
                self._threads, self._counted = sum(workers.values()), time.monotonic()
        return self._threads

    def _share(self, pickled: bytes) -> "Future":
        return self._submit(f"shared-{uuid.uuid4().hex}", _Shared, pickled, __version__)

    def _submit(self, key: Any, function: Callable[..., Any], *arguments: Any) -> "Future":
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, key=key, pure=False)

    def _next(self, pending: "deque[Future]") -> Any:
        while not pending[0].done():
            try:
                pending[0].exception(_RECOUNT_SECONDS)
            except TimeoutError:
                self.threads()  # Tells the user if the last worker has gone.
        return pickle.loads(pending.popleft().result())

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn the cluster's own failures into errors that say what to do."""
        from distributed import KilledWorker
        from distributed.client import ClosedClientError
        from distributed.comm import CommClosedError

        try:
            yield
        except KilledWorker as error:
            raise BackendError(
                f"{error.allowed_failures + 1} workers in turn died on one block of work. They may "
                "need more memory: see their logs."
            ) from None
        except (CancelledError, ClosedClientError, CommClosedError) as error:
            raise BackendError("The connection to the Dask scheduler was lost.") from error
        except (ImportError, RuntimeError) as error:
            if not isinstance(error, ImportError) and "deserialization" not in str(error):
                raise
            cause = str(error).partition("\n")[0]
            raise BackendError(
                f"The cluster could not load the work ({cause}). Its scheduler and workers "
                f"need gpu-cmsearch {__version__}, with the same packages as here."
            ) from error


class _Shared:
    """A pickled object on a worker. What it builds there stays there, until the job ends."""

    def __init__(self, pickled: bytes, version: str) -> None:
        self._pickled, self._version = pickled, version
        self._value: Any = None
        self._lock = Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Shared, (self._pickled, self._version)

    def load(self) -> Any:
        if self._version != __version__:
            raise BackendError(
                f"A worker has gpu-cmsearch {__version__}, and this computer {self._version}: "
                "install the same version on both."
            )
        with self._lock:
            if self._value is None:
                self._value = pickle.loads(self._pickled)
            return self._value


def _run(work: _Shared, kind: type | None, *parts: bytes | _Shared) -> bytes:
    """Run one item: a named tuple of this `kind` with these fields, or else the one part."""
    function = work.load()
    values = [pickle.loads(part) if isinstance(part, bytes) else part.load() for part in parts]
    return _dumps(function(kind(*values) if kind else values[0]))


def _dumps(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
