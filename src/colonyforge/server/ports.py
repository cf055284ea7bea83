"""Reserving a port for a server, and telling when a server is on it."""

import asyncio
import socket
import sys
from contextlib import closing, suppress

from colonyforge.errors import ColonyError

_reserved: list[socket.socket] = []


def claim_port(host: str, port: int) -> tuple[str, int]:
    """The address to bind, and a port that is free: `port`, or any if that is 0.

    Checked here because the server would happily share a port with another of its kind. On Linux
    the port stays bound while this process lives, so that the system gives it to nobody else before
    the server listens, or between two lives of a colony.
    """
    try:
        family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        with socket.socket(family) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind(address)
            if sys.platform == "linux":  # elsewhere it would keep our own server out too
                _reserved.append(probe.dup())
            return probe.getsockname()[0], probe.getsockname()[1]
    except OSError as error:
        reason = str(error.strerror).partition(" (")[0]
        message = f"Cannot listen on {host}:{port}: {reason}. Choose another --port or --host."
        raise ColonyError("colony_unavailable", message) from None


async def answers(host: str, port: int) -> bool:
    """A connection would prove nothing: the server listens once, for a moment, to try its port."""
    with suppress(OSError):
        async with asyncio.timeout(5):
            reader, writer = await asyncio.open_connection(host, port)
            with closing(writer):
                writer.write(b"GET /healthz HTTP/1.0\r\n\r\n")
                return (await reader.readline()).startswith(b"HTTP/")
    return False
