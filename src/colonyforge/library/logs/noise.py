"""Findings short of a chain: guessing and probing that led nowhere, and rare messages."""

from collections import defaultdict
from collections.abc import Iterator

from colonyforge.library.logs.chains import Lead
from colonyforge.library.logs.events import Event, Events, is_outside

_LISTED = 15  # of each sort; the rest are counted in one finding
_SHORT = 1000  # lines; in a shorter log every message is rare
_TRIES = "max(sum(iif(cue = 'echo', 0, times)), iif(min(cue = 'echo'), sum(times), 0))"


def find_noise(
    events: Events, unusual: list[Event], told: set[Event], lines: int
) -> Iterator[Lead]:
    """What is not already `told` as part of a chain."""
    if lines < _SHORT:
        unusual = [event for event in unusual if event.kind == "worry"]
    for leads in (
        _guessing(events),
        _spread_guessing(events),
        _probing(events),
        _rare(events, unusual),
    ):
        for lead in leads:
            if 2 * len(told.intersection(lead.events)) <= len(lead.events):
                yield lead


def _guessing(events: Events) -> Iterator[Lead]:
    # Those who also log in are users who mistype, unless they fail far more than they succeed.
    rows = events.query(
        f"""SELECT address, {_TRIES} AS tries, count(DISTINCT nullif(user, '')) AS names
        FROM events NOT INDEXED WHERE kind = 'failure' AND address != '' GROUP BY address
        HAVING (tries >= 10 OR (tries >= 5 AND (names >= 3 OR max(times) > 1))) AND tries > 10 *
            (SELECT count(*) FROM events AS other WHERE address = events.address AND kind = 'login')
        ORDER BY tries DESC"""
    )
    for place, (address, tries, names) in enumerate(rows):
        failures = events.where("address = ? AND kind = 'failure'", address)
        title = f"from {address}: {tries:,} failed logins"
        title += f" on {names:,} accounts" if names > 1 else ""
        if place == _LISTED and (more := sum(1 for _ in rows)):
            yield Lead(
                f"Password guessing {title}, and from {more:,} more addresses", "low", 0, failures
            )
        elif names > 1 or is_outside(address):
            yield Lead(
                f"Password guessing (brute force) {title}", "medium", _loudness(tries), failures
            )
        else:  # as a job with an old password does
            yield Lead(f"Repeated failures {title}", "low", _loudness(tries), failures)


def _spread_guessing(events: Events) -> Iterator[Lead]:
    """Guessing at one account by addresses that each stay quiet, or that the log does not name."""
    quiet = """kind = 'failure' AND (address = '' OR address IN (SELECT address FROM events
        GROUP BY address HAVING count(*) < 10 AND NOT max(kind = 'login')))"""
    rows = events.query(
        f"""SELECT user, {_TRIES} AS tries FROM events WHERE user != '' AND {quiet} GROUP BY user
        HAVING tries >= 20 AND tries > 3 *
            (SELECT count(*) FROM events AS other WHERE user = events.user AND kind = 'login')
        ORDER BY tries DESC LIMIT 5"""
    )
    for user, tries in rows:
        title = f"Password guessing against {user}: {tries:,} scattered failed logins"
        yield Lead(title, "medium", 0, events.where(f"user = ? AND {quiet}", user))


def _probing(events: Events) -> Iterator[Lead]:
    hostile = "kind IN ('probe', 'miss', 'exploit')"
    rows = events.query(
        f"""SELECT address, count(*) AS tries, max(kind = 'exploit') AS answered
        FROM events NOT INDEXED WHERE {hostile} AND address != '' GROUP BY address
        HAVING answered OR sum(kind = 'probe') >= 5 OR count(DISTINCT cue) >= 15
        ORDER BY answered DESC, tries DESC"""
    )
    for place, (address, tries, answered) in enumerate(rows):
        probes = events.where(f"address = ? AND {hostile}", address)
        title = f"Probing from {address}: {tries:,} line{'s' * (tries > 1)}"
        if answered:
            title += ", with an attack request that the server answered with success"
        if place == _LISTED and (more := sum(1 for _ in rows)):
            title += f", and from {more:,} more addresses"
        yield Lead(title, "medium" if answered else "low", answered + _loudness(tries), probes)


def _rare(events: Events, unusual: list[Event]) -> Iterator[Lead]:
    by_pattern, by_address = defaultdict(list), defaultdict(list)
    for event in unusual:
        if event.kind == "worry":
            by_pattern[event.pattern].append(event)
        if is_outside(event.address):
            by_address[event.address].append(event)
    for alike in by_pattern.values():
        yield Lead(f"Rare message that says '{alike[0].cue}'", "low", 1, alike)
    # This needs no known word, so it is the net under wording that the vocabulary lacks.
    for address, deeds in by_address.items():
        if (kinds := len({deed.pattern for deed in deeds})) >= 3 and not events.is_shared(address):
            yield Lead(f"{kinds} kinds of rare message name {address}", "medium", kinds, deeds)


def _loudness(lines: int) -> float:
    """Under 1, so that volume never outranks a deed."""
    return lines / (lines + 100)
