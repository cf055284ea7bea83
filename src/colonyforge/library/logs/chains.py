"""From a way in to what followed it, linked by address, user and host."""

import re
from bisect import bisect_left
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
        self._made: dict[Event, set[str]] = {}
        self._since: dict[tuple[str, str], float] = {}
        for event in sorted([*self._actions, *self.unusual]):
            self._since.setdefault((event.cue, event.doer), event.time)
            names = {event.user, event.address, event.host, *_NAMES.findall(event.text)}
            if event.cue in self._common:  # it is linked only by who did it
                names = {event.user, event.address}
            elif not self._is_unowned(event):
                names.discard(event.host)
            for name in names - {""}:
                self._mentions[name].append(event)

    def leads(self) -> Iterator[Lead]:
        """Chains, and then the grave deeds that belong to none. No line is told twice."""
        entries = find_entries(self._events, self._actions, self._common)
        trails = [(entry, self._follow(entry)) for entry in entries]
        trails.sort(key=lambda pair: -pair[0].weight - self._weigh(pair[1], pair[0].event))
        told: set[Event] = set()
        for entry, trail in trails:
            # Deeds belong to the likeliest way in, and not also to the owner's mistyped login.
            after = [event for event in trail if event not in told]
            if entry.event not in told and (lead := self._chain(entry, after)):
                told.update(lead.events)
                yield lead
        by_doer, repeated = defaultdict(list), defaultdict(list)
        for action in self._actions:
            if action in told or action.kind == "command":
                continue
            if action.cue not in self._common:
                by_doer[action.doer].append(action)
            elif action.grave:  # a back door is no routine for being used daily, or by many
                repeated[action.cue].append(action)
        for cue, alike in repeated.items():
            yield Lead(f"{_story(alike).capitalize()}, again and again: {cue}", "medium", 3, alike)
        for doer, deeds_of in by_doer.items():
            weight = self._weigh(deeds_of, deeds_of[0])
            is_grave = any(deed.grave for deed in deeds_of)
            if weight >= 6 or is_grave:
                title = _story(deeds_of).capitalize() + (f": {doer}" if doer else "")
                is_high = weight >= (5 if is_grave else 8)
                yield Lead(title, "high" if is_high else "medium", weight, deeds_of)

    def _chain(self, entry: Entry, after: list[Event]) -> Lead | None:
        deeds = self._weigh(after, entry.event)
        weight, start = entry.weight + deeds, entry.event
        if weight < (3.5 if entry.weight >= 3.5 else 5) or (entry.weight < 1 and deeds < 5):
            return None
        severity: Severity = "high" if entry.weight >= GUESSED or weight >= 5.5 else "medium"
        if deeds >= 2 and weight >= 7:
            severity = "critical"
        sources = [event.address for event in entry.before if event.kind == "failure"]
        address = start.address or (sources or [""])[-1]
        nearby: list[Event] = []
        if address and not self._events.is_shared(address):
            nearby = [event for event in self._mentions.get(address, ()) if event.kind == "rare"]
            nearby += self._events.where("address = ? AND kind = 'other'", address, limit=20)
        events = sorted({*entry.before, start, *after, *nearby})
        who = " from ".join(filter(None, [start.user, start.address]))
        what = "Likely intrusion" if severity == "critical" else "Suspicious access"
        return Lead(f"{what}, {who}: {_story(events)}", severity, weight + deeds / 10, events)

    def _follow(self, entry: Entry) -> list[Event]:
        start = entry.event
        sources = {start.address, *(event.address for event in entry.before)} - {""}
        # What comes from an office or a gateway may be anyone's.
        addresses = sources - {start.address} if self._events.is_shared(start.address) else sources
        trail, users = {start}, {start.user} - {""}
        # A mere new address says little of what its user did days later, except from there.
        horizon = start.time + 30 * DAY
        until = horizon if entry.weight >= 2 else start.time + DAY
        if entry.weight >= GUESSED and start.address in addresses:
            sql = "SELECT user FROM first_from WHERE address = ? AND time BETWEEN ? AND ? LIMIT 20"
            users |= {user for (user,) in self._events.query(sql, start.address, start.time, until)}
            users.discard("")
        for _ in range(4):  # each round follows the accounts and hosts that the last one reached
            size = len(trail)
            trail.update(self._logins(start, users, until))
            names = {*users, *addresses, *(event.host for event in trail)}
            mentions = {one for name in names for one in self._mentioning(name, start, horizon)}
            for event in sorted(mentions - trail):
                last = horizon if event.address in addresses and entry.weight >= 1 else until
                in_reach = event.time <= last and len(trail) < _MAX_TRAIL
                if in_reach and self._belongs(event, start, trail, users, addresses):
                    trail.add(event)
                    users |= self._new_accounts(event)
            if len(trail) == size:
                break
        return sorted(trail)

    def _mentioning(self, name: str, start: Event, until: float) -> list[Event]:
        events = self._mentions.get(name, [])
        first = bisect_left(events, (start.time,))
        return events[first : bisect_left(events, (until,))]

    def _belongs(
        self, event: Event, start: Event, trail: set[Event], users: set[str], addresses: set[str]
    ) -> bool:
        def follows_within(seconds: float) -> bool:
            since = event.time - seconds
            return any(since <= one.time <= event.time and one.host == event.host for one in trail)

        if event.address in addresses:
            return True
        if event.kind != "rare" and self._is_habit(event, start):
            return False
        elsewhere = event.address not in ("", start.address)
        if elsewhere and self._logged_in(event.user, event.address, start.time):
            return False  # the account's owner, at the usual address
        named = {event.user, *_NAMES.findall(event.text)} - {*_SUPERUSERS}
        if event.user in users or named & (users | addresses):
            return not self._is_routine(event, start) or follows_within(_SESSION)
        return follows_within(7 * DAY if event.grave else _SESSION) and self._is_unowned(event)

    def _is_unowned(self, event: Event) -> bool:
        """Whether it is an unusual deed that only its host and time can link to anyone."""
        if event.cue in self._common or event.kind == "rare" or event.address:
            return False
        return event.user in _SUPERUSERS or not self._logged_in(event.user, "", event.time)

    def _logins(self, start: Event, users: set[str], until: float) -> Iterator[Event]:
        """Further logins by the intruder's address, by accounts it made, or to new hosts."""
        later = "kind = 'login' AND time BETWEEN ? AND ?"
        for user in users - {start.user}:
            for login in self._events.where(
                f"user = ? AND {later}", user, start.time, until, limit=10
            ):
                if not self._logged_in(user, login.address, start.time):
                    yield login
        for user in users | {start.user} if start.address else ():
            values = (start.address, user, start.time, until)
            yield from self._events.where(
                f"address = ? AND user = ? AND {later}", *values, limit=10
            )
        if start.user and start.host:
            condition = """rowid IN
                (SELECT event FROM first_to WHERE user = ? AND time > ? AND time <= ? LIMIT 100)"""
            for login in self._events.where(condition, start.user, start.time, until, limit=10):
                if not self._logged_in(login.user, login.address, start.time):
                    yield login

    def _new_accounts(self, event: Event) -> set[str]:
        """Accounts that a change names, and that first act after it."""
        if event.kind not in ("privilege", "persistence"):
            return set()
        if event not in self._made:
            sql = "SELECT min(time) FROM events WHERE user = ? AND kind IN ('login', 'command')"
            self._made[event] = {
                name
                for name in {*_NAMES.findall(event.text)} - {*_SUPERUSERS}
                if (next(self._events.query(sql, name))[0] or 0) >= event.time
            }
        return self._made[event]

    def _logged_in(self, user: str, address: str, before: float) -> bool:
        return bool(user) and self._events.has_logged_in(user, address, before)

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
