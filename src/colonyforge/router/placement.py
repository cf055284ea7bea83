"""Where each colony runs: on its caller's loop, on a thread of its own, or in another process."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING, Any

from colonyforge.errors import ColonyError
from colonyforge.forges.call import Answer, Call
from colonyforge.http import Pool
from colonyforge.router import shipping
from colonyforge.router.routes import Route

if TYPE_CHECKING:
    from colonyforge.colonies.lane import Lane
    from colonyforge.router.apart import Lines


class Placement:
    """In a program, forges run on the caller's loop, where its own connections are.

    A server sets `lanes`. `addresses` says where colonies run apart, and `only` names the colony
    that this process is. That one, or one that is `alone` in its project, has no other to hold up
    and is spared the hop to a lane.
    """

    def __init__(
        self,
        pool: Pool,
        *,
        lanes: bool = False,
        addresses: Mapping[str, str] | None = None,
        only: str | None = None,
        alone: str | None = None,
    ) -> None:
        self.only = only
        self._pool = pool
        self._addresses = addresses or {}
        self._use_lanes = lanes
        self._alone = alone or only
        self._lanes: dict[str, Lane] = {}
        self._lines: Lines | None = None
        self._lock = threading.Lock()

    def serve(self, call: Call, route: Route, params: Any, here: bool) -> Awaitable[Answer]:
        run = call.run
        # A call's own steps are shared among the workers, so its own calls need not be.
        if run.spread and route.key and not run.held_elsewhere and call.depth:
            return self._share(call, route, params)
        return self._place(call, route, params, here)

    async def _share(self, call: Call, route: Route, params: Any) -> Answer:
        workers = call.run.workers
        if not (workers and await workers.serve(route.colony.name)):
            return await self._place(call, route, params, here=False)
        return shipping.accept(call, await workers.call(call, await shipping.pack(call, route)))

    def _place(self, call: Call, route: Route, params: Any, here: bool) -> Awaitable[Answer]:
        name = route.colony.name
        address = route.apart or (route.key and route.colony.folder and self._addresses.get(name))
        if address and not here and name != self.only:
            return self._ship(call, route, address)
        only_waits = route.forge.file.startswith("http")  # it stands for an endpoint
        if not self._use_lanes or name == self._alone or only_waits:
            return route.colony.serve(call, params)
        return route.colony.serve(call, params, self._lanes.get(name) or self._open_lane(name))

    def offered(self, routes: list[Route]) -> list[Route]:
        """On a colony's own port, only that colony answers, even as a fallback."""
        for route in routes:
            if route.colony.name == self.only:
                return [route]
        if fallbacks := [other for route in routes for other in route.fallback]:
            return self.offered(fallbacks)
        message = f"This is colony '{self.only}'. Ask the router for '{routes[0].intent}'."
        raise ColonyError("not_found", message)

    async def close(self, finish: Callable[[], Awaitable[None]], seconds: float) -> None:
        """Run `finish` on every loop that calls were served on, then stop the lanes."""

        async def wind_up() -> None:
            if self._lines:
                await self._lines.close()
            await finish()

        lanes, self._lanes = list(self._lanes.values()), {}
        if lanes:  # one may be blocked for good
            await asyncio.wait(
                [asyncio.create_task(lane.run(wind_up)) for lane in lanes], timeout=seconds
            )
        for lane in lanes:
            lane.stop()
        await wind_up()

    async def _ship(self, call: Call, route: Route, address: str) -> Answer:
        if self._lines is None:
            from colonyforge.router.apart import Lines

            self._lines = Lines(call.run.ledger, self._pool)
        shipment = await shipping.pack(call, route)
        call.started = True
        try:
            delivery = await self._lines.send(address, route.colony.name, shipment)
        except ColonyError:
            call.started = call.run.ledger.state(call.run.id) is not None
            raise
        return shipping.accept(call, delivery)

    def _open_lane(self, name: str) -> Lane:
        from colonyforge.colonies.lane import Lane

        with self._lock:
            return self._lanes.get(name) or self._lanes.setdefault(name, Lane(name))
