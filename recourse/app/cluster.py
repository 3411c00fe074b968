"""Run the blocks of `recourse explain` on a Dask cluster."""

import uuid
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from typing import Any

import cloudpickle
from distributed import Client, KilledWorker, WorkerPlugin, as_completed, get_worker

from ..errors import SettingError
from ..plans.method import as_a_task
from .job import Blocks, Runner
from .tables.applicants import Applicants
from .work import BlockProcessor

_WAIT = 30  # seconds, for the scheduler and for a first worker


class _Delivery(WorkerPlugin):  # type: ignore[misc]
    """The scheduler hands this to each worker once, and to any that joins later."""

    def __init__(self, work: BlockProcessor) -> None:
        self._packed = cloudpickle.dumps(work)

    def setup(self, worker: Any) -> None:
        self.work: BlockProcessor = cloudpickle.loads(self._packed)


def _on_worker(name: str, number: int, applicants: Applicants) -> tuple[int, dict[str, bytes]]:
    work = get_worker().plugins[name].work
    with as_a_task(work.desk.method):
        return number, work(applicants, number == 0)


@contextmanager
def on_cluster(address: str) -> Iterator[Runner]:
    try:
        client = Client(address, timeout=_WAIT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise SettingError(f"No Dask scheduler answers at {address}: {error}") from None
    name = f"recourse-{uuid.uuid4().hex}"
    with client:
        try:
            yield partial(_run, client, name)
        finally:
            with suppress(Exception):  # it may never have arrived, or the cluster may be gone
                client.unregister_worker_plugin(name)


def _run(
    client: Any, name: str, work: BlockProcessor, blocks: Blocks
) -> Iterator[tuple[int, dict[str, bytes]]]:
    """A block goes out with its rows, so the scheduler can run it again if a worker is lost."""
    _deliver(client, name, work)
    blocks = iter(blocks)
    running = as_completed(loop=client.loop)

    def top_up() -> None:
        free_slots = 2 * max(sum(client.nthreads().values()), 1) - running.count()
        for block in islice(blocks, max(free_slots, 0)):
            running.add(client.submit(_on_worker, name, *block, pure=False))

    try:
        top_up()
        for future in running:
            yield future.result()
            top_up()
    except (KilledWorker, CancelledError, OSError) as error:
        raise ConnectionError(
            f"The cluster failed with {type(error).__name__}. The same command goes on from here."
        ) from None


def _deliver(client: Any, name: str, work: BlockProcessor) -> None:
    try:
        client.wait_for_workers(1, _WAIT)
        client.register_plugin(_Delivery(work), name)
    except Exception as error:
        raise SettingError(
            f"The cluster cannot take the work: {error!r}. It needs workers, with the same "
            "versions of recourse and of the model's code."
        ) from error
