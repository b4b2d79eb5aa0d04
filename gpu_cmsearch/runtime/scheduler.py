"""Reaching a Dask scheduler. Nothing of Dask is imported unless there is one."""

import gc
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, TypeAlias

from gpu_cmsearch.core.errors import BackendError, CmsearchError, InputError
from gpu_cmsearch.runtime.threads import Mapper

if TYPE_CHECKING:
    from distributed import Client

Scheduler: TypeAlias = "str | Client"
"""The address of a Dask scheduler, or a client that is connected to one."""

CONNECT_SECONDS = 5


@contextmanager
def connect(scheduler: "Scheduler | None", local: Mapper | None = None) -> Iterator[Mapper | None]:
    """Yield the `Cluster` of a scheduler, or `local` if there is none. A client is left open.

    Raises:
        BackendError: Dask is not installed, or the scheduler does not answer.
    """
    if scheduler is None:
        yield local
        return
    if local is not None:
        raise InputError("Give a scheduler or a mapper, not both.")
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise BackendError(
            'A scheduler needs Dask. In the source folder, run `pip install ".[dask]"`.'
        ) from None
    from gpu_cmsearch.runtime.cluster import Cluster

    if isinstance(scheduler, Client):
        yield Cluster(scheduler)
        return
    wrong = f"{scheduler!r} is not the address of a Dask scheduler, such as tcp://HOST:8786"
    if not (isinstance(scheduler, str) and scheduler):
        raise InputError(f"{wrong}, or a Client.")
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError) as error:
        failure: CmsearchError = InputError(f"{wrong}. ({error})")
    except OSError:
        failure = BackendError(
            f"No Dask scheduler answered at {scheduler} within {CONNECT_SECONDS} s. Check the "
            "address, and that `dask scheduler` is running there."
        )
    else:
        with closing(client):
            yield Cluster(client)
        return
    # The client that failed closes itself when it is collected. Were that to happen while the next
    # one starts, the two could deadlock.
    gc.collect()
    raise failure
