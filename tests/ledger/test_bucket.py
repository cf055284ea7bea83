import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from colonyforge import ColonyError
from colonyforge.ledger.bucket import Bucket


async def test_nothing_is_uploaded_to_a_bucket_that_keeps_versions(monkeypatch):
    bodies = []

    async def store(request):
        bodies.append(await request.read())
        if request.method == "POST":
            return web.Response(text="<DeleteResult><Deleted><Key>k</Key></Deleted></DeleteResult>")
        return web.Response(headers={"ETag": '"1"', "x-amz-version-id": "first"})

    app = web.Application()
    app.router.add_route("*", "/{path:.*}", store)
    async with TestServer(app) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        with pytest.raises(ColonyError, match="keeps versions"):
            await Bucket("s3://payloads").put({"id": b"personal"})
    assert bodies
    assert b"personal" not in bodies
