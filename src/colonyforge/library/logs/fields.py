"""Who and where a line is about. One pattern serves JSON, key=value and prose alike."""

# ruff: noqa: E501
import polars as pl

from colonyforge.library.logs.clock import EPOCH, STAMP
from colonyforge.library.logs.signals import ascii_only

_OCTET = r"(?:25[0-5]|2[0-4]\d|1?\d?\d)"
_HEX = "[0-9a-fA-F]{1,4}"
_IP = rf"(?:::ffff:)?((?:{_OCTET}\.){{3}}{_OCTET}|(?:{_HEX}:){{7}}{_HEX}|(?:{_HEX}:){{1,6}}(?::{_HEX}){{1,6}})\b"
_IS = r"""\\?["']?\s*[=:]\s*\\?["']?"""
_NAME = r"(?:[A-Za-z0-9]+\\+)?([\pL\pN_][\pL\pN_.@$-]*)"
_QUOTE = r"""\\?["'<\[]?"""

_ADDRESSES = (
    rf".* from {_IP} port \d",  # the last one: the user's name comes first, and may imitate it
    rf"(?i)(?:src|source|client|remote|caller|peer|origin|rhost|\bip)[a-z_.]*{_IS}{_IP}",
    rf"(?:^|[^0-9A-Za-z./:]|[^0-9a-fA-F]:|//|\s/){_IP}",
    r"\brhost=([A-Za-z0-9.-]+)",
)
_USERS = (
    rf"\bsudo(?:\[\d+\])?: +{_NAME} : ",
    rf"^\S+ \S+ {_NAME} \[\d+[/-]",
    rf"\(to \S+\) {_NAME}",
    rf"new user: name={_NAME}",
    rf"\bby {_NAME}\(uid",
    rf"(?i)\b(?:subject_?user_?name|actor|by|principal(?:_?(?:email|name))?|initiator|operator|performed_?by){_IS}{_NAME}",
    rf"""(?i)"(?:user\w*|actor|principal|account|identity)"\s*:\s*\{{[^{{}}]*?"(?:user_?name|name|email|login|alternateId)"{_IS}{_NAME}""",
    rf"(?i)(?:\b|_)(?:user(?:[_.]?(?:principal)?name)?|usr|account(?:[_ ]?name)?|acct|login|member|subject|who|identity|email)\\?[\x22']?(?:=|\s*:\s*){_QUOTE}{_NAME}",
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
    rf"(?i)\b(?:host(?:_?name)?|computer(?:_?name)?|node|server|machine(?:name)?|device){_IS}{_NAME}",
)
_FILLER = (
    "a an the from for to by as at on in of is was has with and not user account invalid illegal"
    " unknown null none true false login logon password authentication auth failed failure success"
    " successful succeeded accepted rejected denied created added logged signed session request"
    " attempt connection client source info warn warning error debug notice"
)
_NOT_NAMES = _FILLER.split()

_line = pl.col("line")


def address() -> pl.Expr:
    return _first(_ADDRESSES).alias("address")


def describe(events: pl.DataFrame) -> pl.DataFrame:
    """Add `user`, `host`, `stamp` and how many `times` the line says that it happened."""
    signing_in = pl.col("kind").is_in(["login", "failure"])
    user = _first(_USERS).str.replace(r"^[0-9]+(?:\.[0-9]+){3}$", "")
    repeats = _extract(r"message repeated (\d{1,6}) times").cast(pl.Int64)
    return events.with_columns(
        user=pl.coalesce(pl.when(signing_in).then(_extract(_ACCOUNT_TRIED)), user),
        host=_first(_HOSTS),
        stamp=_first((f"[Ee]vent_?[Tt]ime{_IS}({STAMP})", f"({STAMP})", f"({EPOCH})")),
        times=repeats.fill_null(1),
    )


def _first(patterns: tuple[str, ...]) -> pl.Expr:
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

    return _line.map_batches(search, return_dtype=pl.String)


def _extract(pattern: str) -> pl.Expr:
    return _line.str.extract(ascii_only(pattern), 1)
