"""Three intrusions in unlike formats, written without sight of the vocabulary.

Each case is ten days of ordinary lines and decoys. With `attack=False` it is a benign log.
"""

import json
import random
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2025, 3, 3, tzinfo=UTC)
HOUR = 3600
SPAN = 240 * HOUR
INTRUDER = "91.240.118.77"
STAFF = [
    f"{first}.{last}"
    for first in ("ana", "bo", "chen", "dev", "eva", "finn", "gus", "hana")
    for last in ("ito", "kerr", "lund", "mora", "nash")
]
VICTIM = "eva.lund"
HOME = {user: f"82.{10 + n}.{7 * n % 250}.{20 + n}" for n, user in enumerate(STAFF)}
DESK = {user: f"10.4.1.{20 + n}" for n, user in enumerate(STAFF)}

# A line's file, its second, its text, and the stage of the intrusion that it tells, if any.
Line = tuple[str, float, str, str]


def _at(second: float) -> datetime:
    return START + timedelta(seconds=second)


def _stranger(dice: random.Random) -> str:
    return ".".join(map(str, [dice.choice([45, 61, 103, 185]), *dice.sample(range(1, 250), 3)]))


def _shop(dice: random.Random, size: int, attack: bool) -> Iterator[Line]:
    """An nginx log, and the shop's own log in JSON lines with numbers for times."""

    def web(t: float, ip: str, request: str, status: int, stage: str = "") -> Line:
        stamp = f"{_at(t):%d/%b/%Y:%H:%M:%S +0000}"
        sent = dice.randrange(200, 9000)
        text = f'{ip} - - [{stamp}] "{request} HTTP/2.0" {status} {sent} "-" "Mozilla/5.0"'
        return "access.log", t, text, stage

    def app(t: float, ip: str, user: str, event: str, stage: str = "", **more: object) -> Line:
        record = {"time": int(_at(t).timestamp() * 1000), "level": 30, "evt": event}
        record |= {"actor": {"login": user}, "req": {"remoteAddress": ip}, **more}
        return "shop.jsonl", t, json.dumps(record), stage

    for _ in range(size * 9 // 10):
        t, user, roll = dice.uniform(0, SPAN), dice.choice(STAFF), dice.random()
        if roll < 0.7:
            path = dice.choice(["/", "/cart", f"/item/{dice.randrange(900)}", "/app.js"])
            yield web(t, _stranger(dice), f"GET {path}", dice.choice([200] * 9 + [304, 404]))
        elif roll < 0.76:
            if dice.random() < 0.1:
                yield app(t - 9, HOME[user], user, "session.create", ok=False, why="bad_secret")
            yield app(t, HOME[user], user, "session.create", ok=True)
        elif roll < 0.762:
            yield app(t, HOME[user], user, "report.export", rows=dice.randrange(300))
        elif roll < 0.7624:
            yield app(t, HOME["bo.ito"], "bo.ito", "member.role.update", of=user, to="editor")
        else:
            event = dice.choice(["order.view", "order.refund", "stock.update"])
            yield app(t, HOME[user], user, event, id=dice.randrange(99999))
    probes = ["/.git/HEAD", "/actuator/env", "/server-status", "/backup.zip", "/graphql", "/.env"]
    for _ in range(25):
        t, ip = dice.uniform(0, SPAN), _stranger(dice)
        for n in range(dice.randrange(20, 150)):
            yield web(t + n, ip, f"GET {dice.choice(probes)}", 404)
            if n % 2:
                yield app(t + n, ip, "admin", "session.create", ok=False, why="bad_secret")
    if attack:
        for n, path in enumerate(probes):
            yield web((50 + n) * HOUR, INTRUDER, f"GET {path}", 404, "probe")
        for n in range(14):
            t = (70 + 3 * n) * HOUR
            yield app(t, INTRUDER, VICTIM, "session.create", "guess", ok=False, why="bad_secret")
        yield app(115 * HOUR, INTRUDER, VICTIM, "session.create", "login", ok=True)
        yield app(
            140 * HOUR, INTRUDER, VICTIM, "member.role.update", "privilege", of=VICTIM, to="owner"
        )
        yield app(160 * HOUR, INTRUDER, VICTIM, "apikey.issue", "persistence", scope="*")
        yield app(190 * HOUR, INTRUDER, VICTIM, "customers.export", "transfer", rows=812004)


def _windows(dice: random.Random, size: int, attack: bool) -> Iterator[Line]:
    """Security events as a forwarder writes them: an event number, and fields with no sentence."""

    def event(t: float, number: int, stage: str = "", **fields: object) -> Line:
        record = {"TimeCreated": f"{_at(t):%Y-%m-%dT%H:%M:%S.%f}0Z", "EventID": number}
        record |= {"Channel": "Security", "Computer": "FS02.corp.example", **fields}
        return "security.jsonl", t, json.dumps(record), stage

    def logon(t: float, number: int, user: str, ip: str, stage: str = "") -> Line:
        status = {"Status": "0xC000006D"} if number == 4625 else {}
        names = {"SubjectUserName": "-", "TargetUserName": user}
        return event(t, number, stage, **names, LogonType=3, IpAddress=ip, **status)

    def process(t: float, user: str, command: str, stage: str = "") -> Line:
        return event(t, 4688, stage, SubjectUserName=user, CommandLine=command)

    commands = [
        "outlook.exe",
        "excel.exe /dde",
        "cmd.exe /c logon.bat",
        "powershell.exe -File a.ps1",
    ]
    for _ in range(size):
        t, user, roll = dice.uniform(0, SPAN), dice.choice(STAFF), dice.random()
        if roll < 0.3:
            if dice.random() < 0.04:
                yield logon(t - 8, 4625, user, DESK[user])
            yield logon(t, 4624, user, DESK[user])
        elif roll < 0.55:
            yield event(t, 4634, TargetUserName=user)
        elif roll < 0.58:
            yield logon(t, 4625, "svc_print", "10.4.9.9")
        elif roll < 0.5803:
            yield event(t, 4720, SubjectUserName="bo.ito", TargetUserName=f"temp{int(t) % 97}")
        else:
            yield process(t, user, dice.choice(commands))
    for _ in range(8):
        t, ip = dice.uniform(0, SPAN), _stranger(dice)
        yield from (logon(t + n, 4625, "Administrator", ip) for n in range(120))
    if attack:
        for n, user in enumerate(STAFF[:25]):
            yield logon((60 + 2 * n) * HOUR, 4625, user, INTRUDER, "guess")
        yield logon(120 * HOUR, 4624, VICTIM, INTRUDER, "login")
        by = {"SubjectUserName": VICTIM}
        yield event(130 * HOUR, 4720, "persistence", **by, TargetUserName="helpdesk2")
        group = {"MemberName": "helpdesk2", "TargetUserName": "Domain Admins"}
        yield event(131 * HOUR, 4728, "privilege", **by, **group)
        dump = "rundll32.exe comsvcs.dll, MiniDump 640 C:\\Temp\\l.dmp full"
        yield process(170 * HOUR, "helpdesk2", dump, "secrets")
        yield event(200 * HOUR, 1102, "tampering", SubjectUserName="helpdesk2")


def _appliance(dice: random.Random, size: int, attack: bool) -> Iterator[Line]:
    """BusyBox's syslogd, with Dropbear, doas and a mail server."""

    def log(t: float, program: str, text: str, stage: str = "") -> Line:
        head = f"{_at(t):%b %e %H:%M:%S} gw1 authpriv.info {program}[{dice.randrange(300, 30000)}]"
        return "messages", t, f"{head}: {text}", stage

    def ssh(t: float, words: str, user: str, ip: str, stage: str = "") -> Line:
        text = f"{words} for '{user}' from {ip}:{dice.randrange(30000, 60000)}"
        return log(t, "dropbear", text, stage)

    def doas(t: float, user: str, command: str, stage: str = "") -> Line:
        return log(t, "doas", f"{user} ran command {command} as root from /home/{user}", stage)

    for _ in range(size):
        t, user, roll = dice.uniform(0, SPAN), dice.choice(STAFF), dice.random()
        if roll < 0.05:
            if dice.random() < 0.1:
                yield ssh(t - 6, "Bad password attempt", user, HOME[user])
            yield ssh(t, "Password auth succeeded", user, HOME[user])
        elif roll < 0.06:
            command = dice.choice(["apk upgrade", "rc-service smtpd restart", "crontab -l"])
            yield doas(t, dice.choice(STAFF[:4]), command)
        elif roll < 0.4:
            yield log(t, "dovecot", f"imap-login: Login: user=<{user}>, rip={HOME[user]}, TLS")
        elif roll < 0.5:
            yield log(t, "smtpd", f"reject: RCPT from unknown[{_stranger(dice)}]: Relay denied")
        else:
            yield log(t, "dnsmasq-dhcp", f"DHCPACK(br-lan) {DESK[user]} pc{dice.randrange(60)}")
    for _ in range(20):
        t, ip = dice.uniform(0, SPAN), _stranger(dice)
        yield from (ssh(t + n, "Bad password attempt", "root", ip) for n in range(90))
    if attack:
        for n in range(4):
            text = f"Exit before auth from <{INTRUDER}:4{n}112>: No matching algo kex"
            yield log((40 + n) * HOUR, "dropbear", text, "probe")
        for n in range(11):
            yield ssh((60 + 5 * n) * HOUR, "Bad password attempt", VICTIM, INTRUDER, "guess")
        yield ssh(118 * HOUR, "Password auth succeeded", VICTIM, INTRUDER, "login")
        yield doas(141 * HOUR, VICTIM, "/bin/ash", "privilege")
        yield doas(150 * HOUR, VICTIM, "tee -a /etc/dropbear/authorized_keys", "persistence")
        yield doas(199 * HOUR, VICTIM, "rclone copy /var/mail drop:m", "transfer")


CASES: dict[str, Callable[[random.Random, int, bool], Iterator[Line]]] = {
    "shop": _shop,
    "windows": _windows,
    "appliance": _appliance,
}


def write_case(
    name: str, folder: Path, size: int = 50_000, attack: bool = True
) -> tuple[list[str], dict[int, str]]:
    """The files written, and the stage that each line of the intrusion tells, by line number."""
    lines = sorted(CASES[name](random.Random(1), size, attack))
    files: dict[str, list[str]] = {}
    for file, _, text, _ in lines:
        files.setdefault(str(folder / file), []).append(text + "\n")
    for path, texts in files.items():
        Path(path).write_text("".join(texts), encoding="utf-8")
    return list(files), {number: line[3] for number, line in enumerate(lines, 1) if line[3]}
