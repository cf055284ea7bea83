"""Made-up logs: a fortnight of ordinary work and noise, with or without one slow intrusion."""

import json
import random
import uuid
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

START = datetime(2025, 12, 24)
SECONDS = 14 * 86_400
STAGES = ("probe", "fail", "login", "raise", "take")
STAFF = [first + last for first in "abdejkmrst" for last in ("okafor", "lind", "ruiz", "chen2")]
HOSTS = ("web-01", "web-02", "db-01", "bastion")
GUESSED = ("root", "admin", "test", "oracle", "ubuntu", "git", "guest")


class Deed(NamedTuple):
    what: str
    time: datetime
    address: str
    user: str
    host: str
    number: int


def _worded(head: str, **wording: str) -> Callable[[Deed], str]:
    return lambda deed: (head + wording[deed.what.replace("raise", "rise")]).format(
        t=deed.time, a=deed.address, u=deed.user, h=deed.host, n=deed.number
    )


def _windows(deed: Deed) -> str:
    fields = {
        "work": {"EventID": 4663, "SubjectUserName": deed.user, "ObjectName": "D:\\q3.xlsx"},
        "chore": {"EventID": 4672, "SubjectUserName": deed.user, "PrivilegeList": "SeBackup"},
        "probe": {"EventID": 5152, "SourceAddress": deed.address, "DestPort": deed.number},
        "fail": {"EventID": 4625, "TargetUserName": deed.user, "IpAddress": deed.address},
        "login": {"EventID": 4624, "TargetUserName": deed.user, "IpAddress": deed.address},
        "raise": {"EventID": 4732, "SubjectUserName": deed.user, "TargetUserName": "Admins"},
        "take": {"EventID": 1102, "SubjectUserName": deed.user},
    }[deed.what]
    return json.dumps({"TimeCreated": f"{deed.time.isoformat()}Z", "Computer": deed.host} | fields)


def _cloud(deed: Deed) -> str:
    method, outcome = {
        "work": ("storage.objects.get", "OK"),
        "chore": ("compute.instances.reset", "OK"),
        "probe": ("storage.buckets.list", "PERMISSION_DENIED"),
        "fail": ("identity.signIn", "BAD_SECRET"),
        "login": ("identity.signIn", "OK"),
        "raise": ("resourcemanager.SetIamPolicy", "OK"),
        "take": ("sql.instances.export", "OK"),
    }[deed.what]
    caller = {"principalEmail": f"{deed.user}@example.org", "callerIp": deed.address}
    record = {"insertId": str(uuid.UUID(int=deed.number**9 % 2**128)), "ts": deed.time.timestamp()}
    return json.dumps(record | {"method": method, "caller": caller, "outcome": outcome})


FORMATS: dict[str, Callable[[Deed], str]] = {
    "syslog": _worded(
        "{t:%b %e %H:%M:%S} {h} ",
        work="CRON[{n}]: pam_unix(cron:session): session opened for user root by (uid=0)",
        chore="sudo: {u} : TTY=pts/1 ; PWD=/srv ; USER=root ; COMMAND=/usr/bin/apt update",
        probe="sshd[{n}]: Did not receive identification string from {a} port {n}",
        fail="sshd[{n}]: Failed password for {u} from {a} port {n} ssh2",
        login="sshd[{n}]: Accepted password for {u} from {a} port {n} ssh2",
        rise="sudo: {u} : TTY=pts/3 ; PWD=/tmp ; USER=root ; COMMAND=/usr/sbin/usermod -aG wheel x",
        take="sudo: {u} : TTY=pts/3 ; PWD=/tmp ; USER=root ; COMMAND=/usr/bin/scp db.tgz {a}:/in",
    ),
    "web": _worded(
        "{a} - - [{t:%d/%b/%Y:%H:%M:%S} +0000] ",
        work='"GET /catalog/item/{n} HTTP/1.1" 200 {n} "-" "Mozilla/5.0 Chrome/120.0.0.0"',
        chore='"GET /img/old-{n}.png HTTP/1.1" 404 153 "-" "Mozilla/5.0 Chrome/120.0.0.0"',
        probe='"GET /old/{n}/.git/config HTTP/1.1" 404 153 "-" "Mozilla/5.0"',
        fail='"POST /account/session HTTP/1.1" 401 88 "-" "Mozilla/5.0"',
        login='"POST /account/session HTTP/1.1" 303 0 "-" "Mozilla/5.0"',
        rise='"PUT /manage/members/{n}/role HTTP/1.1" 204 0 "-" "Mozilla/5.0"',
        take='"GET /manage/customers.csv HTTP/1.1" 200 9{n}1234 "-" "Mozilla/5.0"',
    ),
    "windows": _windows,
    "cloud": _cloud,
    "vpn": _worded(
        "{t:%Y/%m/%d %H:%M:%S} node={h} ",
        work="tunnel keepalive seq={n} peer={a}",
        chore="profile refreshed acct={u} peer={a}",
        probe="handshake garbled, dropping peer={a} dport={n}",
        fail="passphrase mismatch acct={u} peer={a}",
        login="tunnel established acct={u} peer={a}",
        rise="acct={u} moved into group net-operators",
        take="acct={u} pulled full configuration archive size=7{n}000",
    ),
    "prose": _worded(
        "[{t:%d.%m.%Y %H:%M:%S}] ({h}) ",
        work="Invoice {n} was rendered in 12 ms",
        chore="Member {u} changed their avatar",
        probe="Visitor at {a} asked for a page that is not there ({n})",
        fail="Turned away {u} at {a}: secret did not match",
        login="Welcome back {u}, connecting via {a}",
        rise="Member {u} now holds the owner badge",
        take="Member {u} took a copy of all {n} ledgers",
    ),
}


class Scene:
    """`planted` holds the intrusion's line numbers by stage, once the lines have been drawn."""

    def __init__(self, form: str, size: int, seed: int = 0, *, intrusion: str = "one") -> None:
        """An `intrusion` comes from `one` address or from `many`; or there is `none`."""
        self._write, self._size, self._random = FORMATS[form], size, random.Random(seed)
        self.victim = self._random.choice(STAFF)
        self.intruder = f"203.0.113.{self._random.randrange(2, 250)}"
        self.planted: dict[str, list[int]] = {stage: [] for stage in STAGES}
        self._intrusion = intrusion

    def __iter__(self) -> Iterator[str]:
        plot, waiting = self._plot(), []
        for index in range(self._size):
            if planted := plot.get(index):
                self.planted[planted[0]].append(index + 1)
            else:
                waiting = waiting or self._ordinary()
            what, address, user = planted or waiting.pop(0)
            host = HOSTS[0] if planted else self._random.choice(HOSTS)
            time = START + timedelta(seconds=index * SECONDS // self._size)
            yield self._write(
                Deed(what, time, address, user, host, self._random.randrange(1024, 65000))
            )

    def _plot(self) -> dict[int, tuple[str, str, str]]:
        if self._intrusion == "none":
            return {}
        plot = {}
        for place, (stage, count) in enumerate(zip(STAGES, (6, 14, 1, 1, 1), strict=True)):
            for step in range(count):
                spread = stage == "fail" and self._intrusion == "many"
                address = f"198.51.100.{step // 2 + 9}" if spread else self.intruder
                index = int(self._size * (0.15 + 0.16 * (place + step / count)))
                plot[index] = (stage, address, self.victim if place else "anonymous")
        return plot

    def _ordinary(self) -> list[tuple[str, str, str]]:
        draw, chance = self._random, self._random.random()
        number = draw.randrange(len(STAFF))
        desk, user = f"10.4.{number % 3}.{20 + number}", STAFF[number]
        if chance < 0.004:  # a scanner, far louder than the intruder
            scanner = f"192.0.2.{draw.randrange(1, 250)}"
            what = draw.choice(("probe", "fail"))
            return [(what, scanner, draw.choice(GUESSED)) for _ in range(draw.randrange(5, 60))]
        if chance < 0.1:
            place = desk if draw.random() < 0.8 else f"100.64.{number}.7"  # or at home
            mistakes = draw.choice((0, 0, 0, 0, 0, 1, 1, 2, 4))
            return [("fail", place, user)] * mistakes + [("login", place, user)]
        return [("chore" if chance < 0.13 else "work", desk, user)]
