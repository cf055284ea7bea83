"""From a way in to what followed it, linked by address, user and host."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from colonyforge.library.logs.entries import DAY, GUESSED, Entry, find_entries
from colonyforge.library.logs.events import ACTIONS, Event, Events, attempts
from colonyforge.library.logs.result import Severity

_MAX_ACTIONS = 10_000
_MAX_TRAIL = 500
_SESSION = 3600
_SUPERUSERS = ("", "root", "SYSTEM")
_NAMES = re.compile(r"[\w$-]+(?:[.@][\w$-]+)*")

STAGES = {
    "probe": "probing",
    "miss": "probing",
    "exploit": "attack request answered",
    "failure": "failed logins",
    "login": "successful login",
    "command": "privileged access",
    "privilege": "privilege change",
    "persistence": "persistence",
    "execution": "suspicious command",
    "secrets": "access to secrets",
    "tampering": "tampering with defences",
    "transfer": "data transfer",
    "worry": "rare message",
    "rare": "rare message",
    "other": "other activity",
}


@dataclass(frozen=True)
class Lead:
    """A finding before it is written up."""

    title: str
    severity: Severity
    weight: float
    events: list[Event]


class Linker:
    def __init__(self, events: Events, rare: set[int]) -> None:
        """`rare` holds the patterns that few lines have."""
        self._events = events
        kinds = ", ".join(f"'{kind}'" for kind in (*ACTIONS, "command"))
        usage = events.query(
            f"""SELECT cue, count(DISTINCT iif(user = '', address, user)) >= 5 AS widespread
            FROM events WHERE kind IN ({kinds}) GROUP BY cue HAVING widespread
            OR (count(*) >= 20 AND count(DISTINCT CAST(time / {DAY} AS INT)) >= 5) LIMIT 10000"""
        )
        # The cues of what many do, or else of what a few do often.
        self._is_widespread: dict[str, bool] = dict(usage)
        self._common = set(self._is_widespread)
        # Only the first few times that someone does a thing: after that it is their habit.
        rows = events.query(
            f"""SELECT {", ".join(Event._fields)} FROM (SELECT *,
                row_number() OVER (PARTITION BY cue, user, address ORDER BY time) AS turn,
                count(*) OVER (PARTITION BY cue) AS frequency FROM events WHERE kind IN ({kinds}))
            WHERE turn <= 5 ORDER BY grave DESC, frequency LIMIT {_MAX_ACTIONS}"""
        )
        self._actions = sorted(map(Event._make, rows))
        unusual = events.where("kind IN ('rare', 'worry')", limit=5 * _MAX_ACTIONS)
        self.unusual = [event for event in unusual if event.pattern in rare]
        self._mentions: dict[str, list[Event]] = defaultdict(list)
        self._since: dict[tuple[str, str], float] = {}
        for event in sorted([*self._actions, *self.unusual]):
            self._since.setdefault((event.cue, event.doer), event.time)
            names = {event.user, event.address, event.host, *_NAMES.findall(event.text)}
            if event.cue in self._common:  # it is linked only by who did it
                names = {event.user, event.address}
            for name in names - {""}:
                self._mentions[name].append(event)

    def leads(self) -> Iterator[Lead]:
        """Chains, and then the grave deeds that belong to none. No line is told twice."""
        found = filter(
            None, map(self._chain, find_entries(self._events, self._actions, self._common))
        )
        told: set[Event] = set()
        for lead in sorted(found, key=lambda lead: -lead.weight):
            deeds = {event for event in lead.events if event.kind in (*ACTIONS, "login")}
            if 2 * len(deeds & told) < len(deeds):
                told |= deeds
                yield lead
        by_doer = defaultdict(list)
        for action in self._actions:
            if action not in told and action.kind != "command" and action.cue not in self._common:
                by_doer[action.doer].append(action)
        for doer, deeds_of in by_doer.items():
            weight = self._weigh(deeds_of, deeds_of[0])
            is_grave = any(deed.grave for deed in deeds_of)
            if weight >= 6 or is_grave:
                title = _story(deeds_of).capitalize() + (f": {doer}" if doer else "")
                is_high = weight >= (5 if is_grave else 8)
                yield Lead(title, "high" if is_high else "medium", weight, deeds_of)

    def _chain(self, entry: Entry) -> Lead | None:
        after = self._follow(entry)
        deeds = self._weigh(after, entry.event)
        weight, start = entry.weight + deeds, entry.event
        if weight < (3.5 if entry.weight >= 3.5 else 5) or (entry.weight < 1 and deeds < 5):
            return None
        severity: Severity = "high" if entry.weight >= GUESSED or weight >= 5.5 else "medium"
        if deeds >= 2 and weight >= 7:
            severity = "critical"
        sources = [event.address for event in entry.before if event.kind == "failure"]
        address = start.address or (sources or [""])[-1]
        unusual = [event for event in self._mentions.get(address, ()) if event.kind == "rare"]
        others = self._events.where("address = ? AND kind = 'other'", address, limit=20)
        events = sorted({*entry.before, start, *after, *unusual, *others})
        who = " from ".join(filter(None, [start.user, start.address]))
        what = "Likely intrusion" if severity == "critical" else "Suspicious access"
        return Lead(f"{what}, {who}: {_story(events)}", severity, weight + deeds / 10, events)

    def _follow(self, entry: Entry) -> list[Event]:
        start = entry.event
        trail = {start}
        users, addresses = {start.user} - {""}, {start.address}
        addresses = (addresses | {event.address for event in entry.before}) - {""}
        # A mere new address says little of what its user did days later, except from there.
        horizon = start.time + 30 * DAY
        until = horizon if entry.weight >= 2 else start.time + DAY
        for _ in range(4):  # each round follows the accounts and hosts that the last one reached
            size = len(trail)
            trail.update(self._logins(start, users, until))
            hosts = {event.host for event in trail} - {""}
            mentions = (self._mentions.get(name, ()) for name in (*users, *addresses, *hosts))
            for event in sorted({event for some in mentions for event in some}):
                last = horizon if event.address in addresses and entry.weight >= 1 else until
                in_reach = start.time <= event.time <= last and len(trail) < _MAX_TRAIL
                if in_reach and self._belongs(event, start, trail, users, addresses):
                    trail.add(event)
                    users |= self._new_accounts(event, start)
            if len(trail) == size:
                break
        return sorted(trail)

    def _belongs(
        self, event: Event, start: Event, trail: set[Event], users: set[str], addresses: set[str]
    ) -> bool:
        if event.address in addresses:
            return True
        if event.kind != "rare" and self._is_habit(event, start):
            return False
        if event.address and self._logged_in(event.user, event.address, start.time):
            return False  # the account's owner, at the usual address
        since_last = min(
            (event.time - one.time for one in trail if one <= event and one.host == event.host),
            default=float("inf"),
        )
        named = {event.user, *_NAMES.findall(event.text)} - {*_SUPERUSERS}
        if event.user in users or named & (users | addresses):
            return not self._is_routine(event, start) or since_last <= _SESSION
        if event.cue in self._common or event.kind == "rare" or event.address:
            return False
        unowned = event.user in _SUPERUSERS or not self._logged_in(event.user, "", event.time)
        return unowned and since_last <= (7 * DAY if event.grave else _SESSION)

    def _logins(self, start: Event, users: set[str], until: float) -> Iterator[Event]:
        """Further logins by the intruder's address, by accounts it made, or to new hosts."""
        later = "kind = 'login' AND time BETWEEN ? AND ?"
        for user in users:
            if user != start.user:
                yield from self._events.where(
                    f"user = ? AND {later}", user, start.time, until, limit=10
                )
        condition = f"address = ? AND {later} AND user = ?"
        if start.address:
            values = (start.address, start.time, until, start.user)
            yield from self._events.where(condition, *values, limit=10)
        if start.user and start.host:
            condition = """user = ?1 AND kind = 'login' AND time BETWEEN ?2 AND ?3 AND host NOT IN
                (SELECT host FROM events WHERE user = ?1 AND kind = 'login' AND time <= ?2)"""
            for login in self._events.where(condition, start.user, start.time, until, limit=10):
                if not self._logged_in(login.user, login.address, start.time):
                    yield login

    def _new_accounts(self, event: Event, start: Event) -> set[str]:
        """Accounts that a change names, and that first act after the way in."""
        if event.kind not in ("privilege", "persistence"):
            return set()
        sql = "SELECT min(time) FROM events WHERE user = ? AND kind IN ('login', 'command')"
        names = {*_NAMES.findall(event.text)} - {*_SUPERUSERS}
        return {
            name for name in names if (next(self._events.query(sql, name))[0] or 0) >= event.time
        }

    def _logged_in(self, user: str, address: str, before: float) -> bool:
        sql = """SELECT 1 FROM events WHERE user = ? AND kind = 'login' AND time < ?
            AND ? IN ('', address) LIMIT 1"""
        return bool(user) and any(self._events.query(sql, user, before, address))

    def _is_habit(self, deed: Event, start: Event) -> bool:
        return self._since.get((deed.cue, deed.doer), deed.time) < start.time

    def _is_routine(self, deed: Event, start: Event) -> bool:
        """An administrator's daily work is no routine for someone who has never done it."""
        if deed.cue not in self._common:
            return False
        return self._is_widespread[deed.cue] or self._is_habit(deed, start)

    def _weigh(self, deeds: list[Event], start: Event) -> float:
        """Each kind of deed counts once, and for more if it is unusual in this log."""
        worth: dict[str, float] = defaultdict(float)
        for deed in deeds:
            if deed.kind in ACTIONS and not self._is_routine(deed, start):
                worth[deed.kind] = max(worth[deed.kind], 3 if deed.grave else 2)
            elif deed.kind in (*ACTIONS, "command", "rare", "worry"):
                worth[deed.kind] = max(worth[deed.kind], 0.5)
        return sum(worth.values())


def _story(events: list[Event]) -> str:
    stages = dict.fromkeys(
        STAGES[event.kind] for event in events if event.kind not in ("rare", "other")
    )
    tries = attempts(event for event in events if event.kind == "failure")
    return ", then ".join(
        "password guessing" if stage == "failed logins" and tries >= 5 else stage
        for stage in stages
    )
