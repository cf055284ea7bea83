"""Ways in that deserve a closer look, each weighed by what came before it."""

import heapq
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from itertools import groupby

from colonyforge.library.logs.events import HOSTILE, Event, Events, attempts, is_outside, network

DAY = 86_400
GUESSED = 4.0
"""The weight of a login that plainly followed guessing."""

_MAX_ENTRIES = 400
_MAX_NAMES = 5000
_MANY_TRIES = 8  # more than a person who mistypes


@dataclass(frozen=True)
class Entry:
    """A login, or where none was seen, the first deed of an address or a user."""

    event: Event
    before: list[Event]
    weight: float


def find_entries(events: Events, actions: list[Event], common: set[str]) -> list[Entry]:
    """`common` holds the cues of deeds that are routine in this log."""
    doers = {name for action in actions for name in (action.user, action.address) if name}
    candidates = heapq.nlargest(_MAX_ENTRIES, _after_failures(events))
    candidates += heapq.nlargest(_MAX_ENTRIES, _from_new_places(events, doers))
    starts = {
        login
        for _, address, user, time in candidates
        for login in events.where(
            "address = ? AND kind = 'login' AND time = ? AND user = ?", address, time, user, limit=1
        )
    }
    entries = [_weigh_login(events, login) for login in sorted(starts)]
    first_deeds = {deed.address: deed for deed in reversed(actions) if deed.address}
    for deed in heapq.nlargest(_MAX_ENTRIES, first_deeds.values(), key=lambda deed: deed.grave):
        if not events.where(
            "address = ? AND kind = 'login' AND time <= ?", deed.address, deed.time, limit=1
        ):
            before = _earlier(events, deed, "'probe', 'miss', 'exploit', 'failure'")
            entries.append(Entry(deed, before, 2.0 if len(before) >= 3 else 0))
    # The login may be in words that are not known, or in a file that was not given.
    unusual = [deed for deed in actions if deed.cue not in common and deed.kind != "command"]
    by_user = {deed.user: deed for deed in reversed(unusual) if deed.user and not deed.address}
    for deed in heapq.nlargest(_MAX_ENTRIES, by_user.values(), key=lambda deed: deed.grave):
        guesses, worth = _by_others(events, deed)
        if worth > 2:
            entries.append(Entry(deed, sorted(guesses), 2))
    return [entry for entry in entries if entry.weight]


Candidate = tuple[float, str, str, float]
"""A rough weight, and the address, user and time of a login."""


def _after_failures(events: Events) -> Iterator[Candidate]:
    rows = events.query(
        """SELECT address, kind, user, time FROM events WHERE address != ''
        AND kind IN ('login', 'failure', 'probe', 'miss', 'exploit')
        AND address IN (SELECT address FROM first_from)
        ORDER BY address, time, kind = 'login'"""
    )
    for address, history in groupby(rows, key=lambda row: row[0]):
        failed, known, trouble = Counter[str](), set[str](), 0
        for _, kind, user, time in history:
            if kind != "login":
                trouble += 1
                if kind == "failure" and len(failed) < _MAX_NAMES:
                    failed[user] += 1
                continue
            own = failed.pop(user, 0) + failed.pop("", 0)
            if own >= 2 * _MANY_TRIES or (trouble >= 3 and user not in known):
                yield max(own, trouble / (1 + len(known)) ** 2), address, user, time
            trouble -= own
            if len(known) < _MAX_NAMES:
                known.add(user)


def _from_new_places(events: Events, doers: set[str]) -> Iterator[Candidate]:
    rows = events.query(
        """SELECT user, address, time, logins FROM first_from
        WHERE user != '' AND address != '' ORDER BY user"""
    )
    sql = "SELECT 1 FROM events WHERE user = ? AND kind = 'failure' LIMIT 1 OFFSET 4"
    for user, places in groupby(rows, key=lambda row: row[0]):
        guessed = any(events.query(sql, user))
        for _, address, time, logins in places:
            if interest := guessed + 2 * (user in doers) + 2 * (address in doers):
                yield interest + 2 * is_outside(address) + 1 / logins, address, user, time


def _earlier(events: Events, event: Event, kinds: str) -> list[Event]:
    condition = f"address = ? AND kind IN ({kinds}) AND time <= ?"
    return events.where(condition, event.address, event.time)


def _unforgiven(events: Events, login: Event, *, shared: bool) -> list[Event]:
    """Failures from the address since the same account last got in from there.

    Any login forgives a failure with no name, and a login with no name forgives any failure.
    """

    @cache
    def forgiven(user: str) -> float:
        who, names = ("AND user = ?", [[user], [""]]) if user else ("", [[]])
        sql = (
            f"SELECT max(time) FROM events WHERE address = ? {who} AND kind = 'login' AND time < ?"
        )
        times = (next(events.query(sql, login.address, *name, login.time))[0] for name in names)
        return float(max(time or 0 for time in times))

    if shared:  # the other failures at an office or a gateway are other people's
        own = "address = ? AND user = ? AND kind = 'failure' AND time > ? AND time <= ?"
        return [
            failure
            for user in {login.user, ""}
            for failure in events.where(own, login.address, user, forgiven(user), login.time)
        ]
    return [one for one in _earlier(events, login, "'failure'") if one.time > forgiven(one.user)]


def _goes_on_failing(events: Events, login: Event) -> bool:
    """Guessing ends once the password is known. A faulty client fails and gets in by turns."""
    later = "address = ? AND user = ? AND time > ? AND kind = "
    values = (login.address, login.user, login.time + 3600)
    failures = events.where(f"{later}'failure'", *values, limit=5)
    return len(failures) == 5 and bool(events.where(f"{later}'login'", *values, limit=1))


def _weigh_login(events: Events, login: Event) -> Entry:
    shared = events.is_shared(login.address, login.time, accounts=3)
    failures = _unforgiven(events, login, shared=shared)
    if events.has_logged_in(login.user, login.address, login.time):
        own = [failure for failure in failures if failure.user in (login.user, "")]
        return Entry(login, own, 2.5 if attempts(own) >= 2 * _MANY_TRIES else 0)
    probes = [] if shared else _earlier(events, login, "'probe', 'miss', 'exploit'")
    tries, names = attempts(failures), len({failure.user for failure in failures})
    probed = len(probes) >= 5 or len({probe.cue for probe in probes}) >= 3
    probed = probed or sum(probe.kind != "miss" for probe in probes) >= 2
    slow = tries >= 5 and len({failure.time // 3600 for failure in failures}) >= 4
    many = _MANY_TRIES if is_outside(login.address) else 2 * _MANY_TRIES
    if tries >= many or slow or (tries >= 3 and probed) or (tries >= 5 and names >= 4):
        weight = GUESSED
    else:
        weight = 2.5 if tries >= _MANY_TRIES else float(tries >= 3)
    if login.user and names == 1 and tries < 4 * _MANY_TRIES and _goes_on_failing(events, login):
        weight = 0
    weight += 2 * probed
    others: list[Event] = []
    if novelty := _novelty(events, login):
        others, worth = _by_others(events, login)
        weight += novelty + (worth if weight < GUESSED else 0)
        others = others if worth >= 2 else []
    return Entry(login, sorted([*probes, *failures, *others]), weight)


def _novelty(events: Events, login: Event) -> float:
    """Most where the user keeps to a few networks, and this is another one, outside."""
    outside = is_outside(login.address)
    logins = events.where(
        "user = ? AND kind = 'login' AND time < ?", login.user, login.time, limit=300
    )
    networks = {network(earlier.address) for earlier in logins}
    if not (login.user and logins):
        return 0.5 * outside
    if outside and not any(is_outside(earlier.address) for earlier in logins):
        return 1
    if network(login.address) in networks or len(networks) > max(2, len(logins) // 4):
        return 0
    return 1 if outside else 0.5


def _by_others(events: Events, login: Event) -> tuple[list[Event], float]:
    """What addresses that never got in did to this account, or from next door, and its weight."""
    span = (login.time - 30 * DAY, login.time)
    neighbours: list[Event] = []
    if is_outside(login.address):
        block = network(login.address)
        neighbours = events.by_strangers("network = ? AND time BETWEEN ? AND ?", block, *span)
    guesses = [event for event in neighbours if event.kind == "failure"]
    if attempts(event for event in guesses if event.user == login.user) >= 5:
        aimed = {event.address for event in guesses if event.user == login.user}
        related = [one for one in neighbours if one.address in aimed or one.kind != "failure"]
        return related, 3
    if not login.user:
        return [], 0
    condition = "user = ? AND kind = 'failure' AND time BETWEEN ? AND ?"
    guesses = events.by_strangers(condition, login.user, *span)
    if attempts(guesses) < 5:
        return (neighbours, 1) if len(neighbours) >= 5 else ([], 0)
    # Scanners try every name everywhere. Addresses that want this one account are another matter.
    aimed_at: list[Event] = []
    for address in list(dict.fromkeys(guess.address for guess in reversed(guesses)))[:40]:
        deeds = events.where(
            f"address = ? AND {HOSTILE} AND time <= ?", address, login.time, limit=200
        )
        names = [deed.user for deed in deeds if deed.kind == "failure"]
        if 3 * names.count(login.user) > len(names):
            aimed_at += deeds
    if attempts(event for event in aimed_at if event.kind == "failure") >= 6:
        return aimed_at, 2.5
    return guesses, 2 if len({guess.address for guess in guesses}) <= 3 else 1
