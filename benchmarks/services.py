"""PostgreSQL, an S3 server and Temporal on loopback, for the cluster's tests and measurements."""

import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import urllib.request
import uuid
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import MappingProxyType
from typing import Self

from benchmarks.harness import free_port


class Service:
    """One server process with a folder of its own. It can be stopped and started again."""

    program: str
    variables: Mapping[str, str] = MappingProxyType({})

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix=f"colony-{self.program}-"))
        self.port = free_port()
        self.user: int | None = None
        self.process: subprocess.Popen[bytes] | None = None

    @classmethod
    def find(cls) -> str | None:
        """On PATH, or where Debian puts PostgreSQL."""
        debian = map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
        return shutil.which(cls.program, path=os.pathsep.join([os.environ["PATH"], *debian]))

    def arguments(self) -> list[str]:
        raise NotImplementedError

    def is_ready(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def start(self) -> None:
        with (self.folder / "log").open("ab") as log:
            command = [str(self.find()), *self.arguments()]
            self.process = subprocess.Popen(
                command,
                env={**os.environ, **self.variables},
                stdout=log,
                stderr=log,
                user=self.user,
                cwd=self.folder,
            )
        until(self.is_ready, lambda: (self.folder / "log").read_text()[-2000:])

    def stop(self, how: int = signal.SIGKILL) -> None:
        if self.process:
            self.process.send_signal(how)
            self.process.wait()
            self.process = None

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)


class Postgres(Service):
    program = "postgres"

    def __init__(self) -> None:
        super().__init__()
        if os.geteuid() == 0:  # it refuses to run as root
            self.user = pwd.getpwnam("nobody").pw_uid
            os.chown(self.folder, self.user, -1)
        initdb = Path(str(self.find())).with_name("initdb")
        options = "-D data -U colony -A trust -E UTF8 --no-locale --no-sync"
        subprocess.run(
            [initdb, *options.split()],
            user=self.user,
            cwd=self.folder,
            check=True,
            capture_output=True,
        )

    def arguments(self) -> list[str]:
        return ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", "", "-N", "300"]

    def is_ready(self) -> bool:
        import psycopg

        with suppress(psycopg.OperationalError), psycopg.connect(self.url("postgres")):
            return True
        return False

    def stop(self, how: int = signal.SIGQUIT) -> None:
        """At once, with no checkpoint, so that starting again is crash recovery."""
        super().stop(how)

    def url(self, database: str) -> str:
        return f"postgresql://colony@127.0.0.1:{self.port}/{database}"

    def environment(self) -> dict[str, str]:
        """For a new, empty database."""
        import psycopg

        name = f"ledger_{uuid.uuid4().hex}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as db:
            db.execute(f"CREATE DATABASE {name}")
        return {"COLONY_LEDGER": self.url(name)}


class S3(Service):
    program = "weed"
    variables = MappingProxyType(
        {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "only-for-tests"}
    )

    def __init__(self) -> None:
        super().__init__()
        parts = ("master.port", "volume.port", "filer.port")
        self.ports = {part: free_port() for part in parts} | {"s3.port": self.port}
        self.ports |= {f"{part}.grpc": free_port() for part in self.ports}

    def arguments(self) -> list[str]:
        fixed = "server -s3 -dir=. -ip=127.0.0.1 -ip.bind=127.0.0.1 -master.telemetry=false"
        small = (
            "-master.volumeSizeLimitMB=256 -volume.max=50 -master.raftHashicorp -s3.port.iceberg=0"
        )
        return [*fixed.split(), *small.split(), *(f"-{k}={v}" for k, v in self.ports.items())]

    def is_ready(self) -> bool:
        """A folder under /buckets is a bucket. Its port opens before it can store an object."""
        from obstore.exceptions import BaseError
        from obstore.store import S3Store

        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"http://127.0.0.1:{self.ports['filer.port']}/buckets/payloads/ready"
        with (
            suppress(OSError, BaseError),
            direct.open(urllib.request.Request(url, b"1", method="PUT"), timeout=20),
        ):
            settings = self.environment()
            address = settings.pop("COLONY_PAYLOADS")
            options = {"client_options": {"allow_http": True}, "retry_config": {"max_retries": 0}}
            S3Store.from_url(address, config=settings, **options).put("ready", bytes(1000))
            return True
        return False

    def environment(self) -> dict[str, str]:
        """For a new, empty prefix."""
        return {
            "COLONY_PAYLOADS": f"s3://payloads/{uuid.uuid4().hex}",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            **self.variables,
            "AWS_REGION": "us-east-1",
        }


class Temporal(Service):
    program = "temporal"

    def arguments(self) -> list[str]:
        fixed = "server start-dev --headless --ip 127.0.0.1 --log-level error"
        return [*fixed.split(), "--port", str(self.port)]

    def is_ready(self) -> bool:
        describe = [
            "operator",
            "namespace",
            "describe",
            "-n",
            "default",
            "--address",
            f"127.0.0.1:{self.port}",
        ]
        return (
            super().is_ready()
            and not subprocess.run([str(self.find()), *describe], capture_output=True).returncode
        )

    def environment(self) -> dict[str, str]:
        return {"COLONY_TEMPORAL": f"127.0.0.1:{self.port}"}


def until(
    condition: Callable[[], object], explain: Callable[[], str] = str, seconds: float = 120
) -> None:
    give_up = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > give_up:
            raise TimeoutError(explain())
        time.sleep(0.1)
