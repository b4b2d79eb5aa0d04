import os
import socket
import sys
import threading
import time
from functools import partial
from itertools import count, islice

import pytest

import gpu_cmsearch as cm
from gpu_cmsearch.core.choices import Solver, choose
from gpu_cmsearch.runtime import cluster
from gpu_cmsearch.runtime.scheduler import connect
from tests.support.tasks import Block, Bulky, Counted, Missing, read_block


def test_results_are_in_order_and_each_worker_loads_the_work_once(client):
    items = [{"key": (i, "text")} for i in range(100)]
    with connect(client.scheduler.address) as mapper:
        returned, workers, copies = zip(*mapper(Counted(), items), strict=True)
    assert list(returned) == items
    assert set(workers) == set(client.run(os.getpid).values())
    assert len(set(copies)) == 2


def test_a_large_field_that_blocks_share_is_not_sent_with_each(client):
    shards = [Bulky(), Bulky()]
    blocks = [Block(i, "same", shards[i // 20]) for i in range(40)]
    with connect(client) as mapper:
        numbers, labels, copies = zip(*mapper(read_block, blocks), strict=True)
    assert (numbers, set(labels)) == (tuple(range(40)), {"same"})
    assert set(copies[:20]).isdisjoint(copies[20:])
    assert len(set(copies)) <= 6  # With its first block, and then once for each worker.


def test_items_are_made_as_needed_and_nothing_is_left_behind(client):
    items = count()
    with connect(client) as mapper:
        assert list(islice(mapper(abs, items), 3)) == [0, 1, 2]
    assert next(items) < 20
    deadline = time.monotonic() + 30
    while client.cluster.scheduler.tasks:
        assert time.monotonic() < deadline
        time.sleep(0.05)
    assert client.status == "running"


def test_a_workers_error_arrives_as_itself(client):

    with connect(client) as mapper, pytest.raises(cm.InputError, match="Unknown solver 'x'"):
        list(mapper(partial(choose, Solver, what="solver"), ["exact", "x"]))


def test_a_worker_with_other_software_is_named(client, monkeypatch):
    with connect(client) as mapper:
        with pytest.raises(cm.BackendError, match=r"a_package.*need gpu-cmsearch"):
            list(mapper(Missing(), [1]))
        monkeypatch.setattr(cluster, "__version__", "0.0.0")
        with pytest.raises(cm.BackendError, match="install the same version"):
            list(mapper(abs, [1]))


def test_a_block_that_kills_its_workers_is_an_error(client, monkeypatch):
    monkeypatch.setattr(client.cluster.scheduler, "allowed_failures", 0)
    with connect(client) as mapper, pytest.raises(cm.BackendError, match="died"):
        list(mapper(os._exit, [1]))
    client.wait_for_workers(2, timeout=120)


def test_an_empty_cluster_is_waited_for_and_a_lost_one_is_an_error(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr("gpu_cmsearch.runtime.scheduler.CONNECT_SECONDS", 2)
    http = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": http}
    with (
        distributed.LocalCluster(n_workers=0, **options) as empty,
        connect(empty.scheduler_address) as mapper,
    ):
        monkeypatch.setattr(cluster.logger, "info", lambda message: empty.close())
        with pytest.raises(cm.BackendError, match="connection to the Dask scheduler was lost"):
            list(mapper(abs, [1]))


def test_an_unreachable_scheduler_is_one_message(cli, files):
    pytest.importorskip("distributed")
    with socket.socket() as closed:  # Bound, so that nothing else can be listening there.
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        result = cli("search", *files, "--scheduler", address, status=1)
    assert result.stderr.startswith(f"error: No Dask scheduler answered at {address}")
    assert (result.stdout, result.stderr.count("\n")) == ("", 1)


@pytest.mark.parametrize("scheduler", ["", "tcp://127.0.0.1:port", "pigeon://127.0.0.1:1", 8786])
def test_what_is_no_address_is_refused(scheduler):
    pytest.importorskip("distributed")
    threads = set(threading.enumerate())
    with pytest.raises(cm.InputError, match="not the address"), connect(scheduler):
        pass
    assert "IO loop" not in {thread.name for thread in set(threading.enumerate()) - threads}


def test_without_dask_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(cm.BackendError, match=r"\.\[dask\]"), connect("tcp://127.0.0.1:1"):
        pass
