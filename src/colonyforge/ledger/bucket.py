"""Payloads in S3: one object each, named by its evidence id.

Credentials, region and endpoint come from the usual AWS_* variables.
"""

import asyncio
import os
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cache
from typing import Any

from colonyforge.errors import ColonyError, redact, require_extra

STALL_SECONDS = 30

_AT_ONCE = 32
_PROBE = "versioning-probe"
_REST_SECONDS = 2


class Bucket:
    def __init__(self, url: str) -> None:
        require_extra("cluster", "obstore", "Keeping payloads in S3")
        from obstore.store import S3Store

        if not re.fullmatch(r"s3://[^/@\s]+(/\S*)?", url):
            raise ColonyError("invalid_input", "COLONY_PAYLOADS must be s3://BUCKET/PREFIX.")
        self.url = url.rstrip("/")
        self._resting_until = 0.0
        self._is_unversioned = False
        endpoint = os.environ.get("AWS_ENDPOINT_URL") or os.environ.get("AWS_ENDPOINT", "")
        client: Any = {
            "allow_http": endpoint.startswith("http://"),
            "connect_timeout": timedelta(seconds=2),
            "timeout": timedelta(seconds=STALL_SECONDS),
        }
        retry: Any = {"max_retries": 1, "retry_timeout": timedelta(seconds=3)}
        with self._reaching():
            self._store = S3Store.from_url(self.url, client_options=client, retry_config=retry)

    def get(self, evidence_id: str) -> bytes:
        """It blocks, so after a failure it fails at once for a while. A lost object is empty."""
        if time.monotonic() < self._resting_until:
            raise self._failure("it has just failed")
        with self._reaching():
            try:
                return bytes(self._store.get(evidence_id).bytes())
            except FileNotFoundError:
                return b""

    async def put(self, payloads: Mapping[str, bytes]) -> None:
        """Returns once each object has been read back and found whole."""
        if payloads and not self._is_unversioned:
            await self._check_unversioned()
        slots = asyncio.Semaphore(_AT_ONCE)

        async def put_one(evidence_id: str, payload: bytes) -> None:
            async with slots:
                await self._store.put_async(evidence_id, payload, use_multipart=False)
                if await (await self._store.get_async(evidence_id)).bytes_async() != payload:
                    raise OSError("an object reads back differently")

        with self._reaching():
            async with asyncio.TaskGroup() as group:
                for item in payloads.items():
                    group.create_task(put_one(*item))

    async def delete(self, evidence_ids: Sequence[str]) -> None:
        if evidence_ids:
            with self._reaching():
                await self._store.delete_async(evidence_ids)

    async def _check_unversioned(self) -> None:
        """Tried with an empty object, since a bucket with versions keeps what is deleted."""
        with self._reaching():
            version = (await self._store.put_async(_PROBE, b""))["version"]
            await self._store.delete_async(_PROBE)
        if version not in (None, "", "null"):
            message = (
                f"{self.url} keeps versions, which erasure cannot reach, so nothing is uploaded. "
                "Suspend the bucket's versioning."
            )
            raise ColonyError("ledger_unavailable", message)
        self._is_unversioned = True

    @contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # obstore raises its own errors and OSErrors alike
            self._resting_until = time.monotonic() + _REST_SECONDS
            cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
            raise self._failure(redact(str(cause)).partition("\n")[0][:300]) from None

    def _failure(self, reason: str) -> ColonyError:
        message = f"Cannot use the payloads in {self.url}: {reason}. Check the AWS_* variables."
        return ColonyError("ledger_unavailable", message)


open_bucket = cache(Bucket)
