"""Who and where a line is about. One pattern serves JSON, key=value and prose alike."""

# ruff: noqa: E501
import polars as pl

from colonyforge.library.logs.clock import EPOCH, STAMP
from colonyforge.library.logs.signals import ascii_only

_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_HEX = "[0-9a-fA-F]{1,4}"
_IP = rf"(?:::ffff:)?((?:{_OCTET}\.){{3}}{_OCTET}|(?:{_HEX}:){{7}}{_HEX}|(?:{_HEX}:){{1,6}}(?::{_HEX}){{1,6}})\b"
_ROUGH_IP = rf"\d{{1,3}}(?:\.\d{{1,3}}){{3}}|\b[23fF][0-9a-fA-F]{{3}}:(?:(?:{_HEX}:){{6}}{_HEX}|(?:{_HEX}:){{0,5}}(?::{_HEX}){{1,6}})\b"
_IS = r"""\\?["']?\s*[=:]\s*\[?\\?["']?"""
_NAME = r"(?:[A-Za-z0-9]+\\+)?([\pL\pN_][\pL\pN_.@$-]*)"
_QUOTE = r"""\\?["'<\[]?"""

_USER_KEY = "(?:user(?:[_.]?(?:principal)?name)?|uname|usr|account(?:[_ ]?name)?|acct|login|member|subject|who|identity|email)"

_ADDRESSES = (
    rf".* from {_IP} port \d",  # the last one: the user's name comes first, and may imitate it
    rf'(?i)(?:src|source|client|remote|caller|peer|origin|rhost|\bip_?addr)[a-z_.]*(?:": ?\{{[^{{}}]*?"(?:ip|addr)\w*)?{_IS}{_IP}',
    rf"(?i)\bip[a-z_.]*{_IS}{_IP}",
    rf"(?:^|[^0-9A-Za-z./:]|[^0-9a-fA-F]:|[g-z][a-f]+:|//|\s/){_IP}",
    r"\brhost=([A-Za-z0-9.-]+)",
)
# A forwarder adds its version, and a list of its machine's own addresses.
_NOT_ADDRESSES = rf'(?i)version{_IS}[0-9.]+|"(?:host\.)?ip": ?\[[^\]]*\]'
_USERS = (
    rf"{_NAME} : (?:[^;=]+ ; )?(?:TTY|PWD|HOST)=",
    r'\bAUID="([^"]+)"',
    rf"^\S+ \S+ {_NAME} \[\d+[/-]",
    rf"\(to \S+\) {_NAME}",
    rf"new user: name={_NAME}",
    rf"\bby {_NAME}\(uid",
    rf"(?i)\b(?:subject_?user_?name|actor|by|principal(?:_?(?:email|name))?|initiator|operator|performed_?by){_IS}{_NAME}",
    rf"""(?i)"(?:user\w*|actor|principal|account|identity)"\s*:\s*\{{[^{{}}]*?"(?:user_?name|name|email|login|alternateId)"{_IS}{_NAME}""",
    rf"(?i)(?:\b|_){_USER_KEY}(?:=|\\?[\x22']\s*[=:]\s*){_QUOTE}{_NAME}",
    rf"(?i)(?:^|[^-0-9a-z]){_USER_KEY}\s*:\s*{_QUOTE}{_NAME}",
    r"(?:用户|账号|帐号|账户|管理员)名?[:： =]*[\x22'“「【\[]?([A-Za-z0-9_][A-Za-z0-9_.@-]*)",
    r"(?:用户|账号|帐号|账户)名?[:： =]*[\x22'“「【\[]?(\p{Han}{2,4}?)(?:[\x22'”」】\]，, ]|登录|登陆)",
    rf"\b(?:imap|pop3|lmtp)\({_NAME}\)",
    r"\[\d+\]:? ([A-Za-z_][A-Za-z0-9_.-]*)@\w+ ",  # user@database
    r" auid=(\d{1,9}) ",
    rf'(?i)(?:\buser[_.]?id|"uid|"sub){_IS}{_NAME}',
    rf"""(?i)"arn"{_IS}[^"]*/{_NAME}""",
    rf"(?i)\b{_NAME} (?:ran|executed|invoked) .* as (?:root|admin)",
    rf"(?i)\b(?:user|account|member|username) {_QUOTE}{_NAME}",
    rf"(?i)\b(?:for|as|by) {_QUOTE}{_NAME}",
    rf"(?i)\b{_NAME}['\x22]? (?:has )?(?:logged|signed|authenticated|failed to|was|uploaded|downloaded|exported|created|granted|added|ran)\b",
    r"\]: \[([A-Za-z][A-Za-z0-9_.-]*)\] ",
    rf"(?i)\b{_NAME}['\x22]?,? (?:from |at |@|\(){_QUOTE}\d+\.\d",
)
_ACCOUNT_TRIED = rf"(?i)\btarget_?user_?name{_IS}{_NAME}"
_HOSTS = (
    r"^(?:<\d+>(?:1 )?)?(?:[A-Z][a-z][a-z] +\d+ [0-9:.]+|\d{4}-\d\d-\d\dT\S+) ([A-Za-z][A-Za-z0-9_.-]*) [^\s:=]+(?::| \d+ | - )",
    rf"(?i)\b_?(?:host(?:_?name)?|computer(?:_?name)?|node|server|machine(?:name)?|device){_IS}{_NAME}",
)
_STAMPS = (
    rf"(?i)(?:\b(?:event_?time|time|timestamp|ts|published)|__REALTIME_TIMESTAMP){_IS}({STAMP}|{EPOCH})",
    f"({STAMP})",
    f"({EPOCH})",
)
_FILLER = (
    "a an the from for to by as at on in of is was has with and not user account invalid illegal"
    " unknown null none true false login logon password authentication auth failed failure success"
    " successful succeeded accepted rejected denied created added logged signed session request"
    " attempt connection client source info warn warning error debug notice"
    " unset peer table token"
)
_NOT_NAMES = _FILLER.split()

_line = pl.col("line")


def address() -> pl.Expr:
    return (
        _first(_ADDRESSES, _line.str.replace_all(_NOT_ADDRESSES, ""))
        .str.to_lowercase()
        .alias("address")
    )


def first_address() -> pl.Expr:
    """A rough `address`, cheap enough for every line."""
    return _line.str.extract(ascii_only(_ROUGH_IP), 0).str.to_lowercase().alias("address")


def describe(events: pl.DataFrame, lines: pl.DataFrame) -> pl.DataFrame:
    """Add `user`, `host`, `stamp` and how many `times` the line says that it happened."""
    signing_in = pl.col("kind").is_in(["login", "failure"])
    user = _first(_USERS).str.replace(r"^[0-9]+(?:\.[0-9]+){3}$", "")
    repeats = _extract(r"message repeated (\d{1,6}) times").cast(pl.Int64)
    events = events.with_columns(
        user=pl.coalesce(pl.when(signing_in).then(_extract(_ACCOUNT_TRIED)), user),
        host=_first(_HOSTS),
        stamp=_first(_STAMPS),
        times=repeats.fill_null(1),
    )
    host = pl.col("host")
    events = events.with_columns(pl.when(host != pl.col("address")).then(host).fill_null(""))
    return _with_stamps_from_above(events, lines) if (events["stamp"] == "").any() else events


def _with_stamps_from_above(events: pl.DataFrame, lines: pl.DataFrame) -> pl.DataFrame:
    """A record of several lines has its time on one of the first."""
    stamped = lines.filter(_line.str.contains(ascii_only(f"{STAMP}|{_STAMPS[0]}")))
    above = events.select("number").join_asof(stamped.select("number", "line"), on="number")
    own, inherited = pl.col("stamp"), above.select(_first(_STAMPS)).to_series()
    return events.with_columns(stamp=pl.when(own != "").then(own).otherwise(inherited))


def _first(patterns: tuple[str, ...], text: pl.Expr = _line) -> pl.Expr:
    """The first pattern's answer that is a name, or else an empty text."""

    def search(lines: pl.Series) -> pl.Series:
        # Capturing is the slow part of reading, so each pattern sees only what the others left.
        found = lines.to_frame("line").with_columns(name=pl.lit(None, pl.String))
        for pattern in patterns:
            if not found["line"].count():  # compiling the rest would be most of a short log's time
                break
            name = _extract(pattern).str.strip_chars_end(".").str.slice(0, 100)
            name = pl.when(~name.str.to_lowercase().is_in(_NOT_NAMES)).then(name)
            found = found.with_columns(name=pl.coalesce("name", name))
            found = found.with_columns(line=pl.when(pl.col("name").is_null()).then(_line))
        return found["name"].fill_null("")

    return text.map_batches(search, return_dtype=pl.String)


def _extract(pattern: str) -> pl.Expr:
    return _line.str.extract(ascii_only(pattern), 1)
