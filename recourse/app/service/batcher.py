"""Answer the requests that are waiting in one call, which costs little more than one of them."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from ...lending.desk import Desk
from ...plans.export import Entry, from_plain
from ...problem.schema import Faults

MOST_APPLICANTS = 1_000  # in a request, and in a call


@dataclass
class Order:
    """What one request asks for."""

    rows: list[dict[str, Any]]
    n_plans: int = 1
    freeze: list[str] = field(default_factory=list)
    ranges: bool = False
    faults: Faults = field(default_factory=dict)


_Waiting = tuple[Order, asyncio.Future[list[Entry]]]  # an order, and where its answers go


class Batcher:
    """One call runs at a time, off the event loop. It never waits for more requests to come."""

    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._waiting: deque[_Waiting] = deque()
        self._worker: asyncio.Task[None] | None = None
        self._turn = asyncio.Lock()

    async def __call__(self, order: Order) -> list[Entry]:
        future = asyncio.get_running_loop().create_future()
        self._waiting.append((order, future))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        answers: list[Entry] = await future
        return answers

    async def in_turn[Result](self, call: Callable[[], Result]) -> Result:
        """Run a call on the desk while no other does."""
        async with self._turn:
            return await asyncio.to_thread(call)

    async def _work(self) -> None:
        while self._waiting:
            await self._settle(self._next_batch())

    def _next_batch(self) -> list[_Waiting]:
        """Take the oldest order, and those that ask the same of their plans."""
        first, _ = self._waiting[0]
        batch = []
        rest = []
        size = 0
        for item in self._waiting:
            order = item[0]
            alike = (order.n_plans, order.ranges) == (first.n_plans, first.ranges)
            if alike and size + len(order.rows) <= MOST_APPLICANTS:
                batch.append(item)
                size += len(order.rows)
            else:
                rest.append(item)
        self._waiting = deque(rest)
        return batch

    async def _settle(self, batch: list[_Waiting]) -> None:
        try:
            answers = await self.in_turn(partial(self.decide, [order for order, _ in batch]))
        except Exception as error:
            if len(batch) > 1:  # one order's failure must not be another's
                for item in batch:
                    await self._settle([item])
            elif not batch[0][1].done():
                batch[0][1].set_exception(error)
            return
        for (_, future), own in zip(batch, answers, strict=True):
            if not future.done():
                future.set_result(own)

    def decide(self, orders: list[Order]) -> list[list[Entry]]:
        sizes = [len(order.rows) for order in orders]
        firsts = np.cumsum([0, *sizes]).tolist()
        faults = {
            at + row: text
            for at, o in zip(firsts, orders, strict=False)
            for row, text in o.faults.items()
        }
        frozen = {name for order in orders for name in order.freeze}
        freeze = {name: np.repeat([name in o.freeze for o in orders], sizes) for name in frozen}
        rows = from_plain(
            self._desk.problem.schema, [row for order in orders for row in order.rows]
        )
        decisions = self._desk.decide(rows, orders[0].n_plans, freeze, faults=faults)
        entries = decisions.entries(orders[0].ranges)
        return [entries[first : first + size] for first, size in zip(firsts, sizes, strict=False)]
