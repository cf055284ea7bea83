import asyncio
import socket
import sys

import pytest

from colonyforge import ColonyError
from colonyforge.server.ports import answers, claim_port


@pytest.mark.skipif(sys.platform != "linux", reason="ports are reserved on Linux only")
def test_a_claimed_port_is_kept_for_its_server():
    with socket.socket() as stranger, pytest.raises(OSError, match="in use"):
        stranger.bind(claim_port("127.0.0.1", 0))


async def test_a_port_that_is_only_listened_on_is_taken_but_has_no_server():
    hanging_up = await asyncio.start_server(lambda _, writer: writer.close(), "127.0.0.1", 0)
    async with hanging_up:
        place = hanging_up.sockets[0].getsockname()
        assert not await answers(*place)
        with pytest.raises(ColonyError, match="Cannot listen"):
            claim_port(*place)
