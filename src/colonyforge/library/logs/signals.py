"""What a line tells of, as a `kind` of event and the `cue` that showed it."""

import polars as pl

from colonyforge.library.logs import vocabulary as say

_STATUS = r"""(?i)(?:HTTP/[\d.]+\\?"? |(?:(?:status|response)(?:[_.]?code)?|\bcode)"?\s*[=:]\s*"?|\b(?:GET|POST|PUT|PATCH|DELETE) /\S* (?:-> )?)([1-5]\d\d)\b"""  # noqa: E501
_EVENT_ID = r"""(?i)\bevent(?:[_ .]|":\s*\{")?(?:id|code)"?\s*[=:>]?\s*"?(\d{4,5})\b"""
_LARGE = r"""(?i)(?:HTTP/[\d.]+" 2\d\d |(?:(?:bytes|size|sent|length)\w*|\bout)"?\s*[=:]\s*"?)(\d{8,})\b|\b(\d{8,}) bytes|\b(?:sent|\w+loaded|transferred|copied) (?:\d+(?:\.\d+)? ?Gi?B|\d{3,}(?:\.\d+)? ?Mi?B)\b"""  # noqa: E501
_SWITCH = r"""(?i)(?:\buid|enabled)=0\b|chmod \d+|-u ?0\b|(?:success|ok|result)"?\s*[=:]\s*"?0\b|%[0-9a-f]{2}"""  # noqa: E501
_PATH = r"""(?i)(?:\b(?:GET|POST|PUT|PATCH|DELETE|HEAD) |(?:path|ur[il]|request|endpoint)\w*"?\s*[=:]\s*"?)(?:https?://[^/\s]+)?(/[^\s"]*)"""
_ESCAPES = {"%2e": ".", "%2f": "/", "%27": "'", "%20": " ", "%3c": "<", "%3b": ";", "\\/": "/"}
_ESCAPES |= {"%24": "$", "%7b": "{", "%28": "(", "%7c": "|"}

_line, _lower, _words, _path, _status = map(pl.col, ("line", "lower", "words", "path", "status"))

Rule = tuple[str | None, pl.Expr]
"""A kind, and an expression that is its cue, or null where the line is not of that kind."""


def ascii_only(pattern: str) -> str:
    """Unicode word rules would take the regex engine off its fast path."""
    boundaries = pattern.replace(r"\b", r"(?-u:\b)")
    return boundaries.replace(r"\w", "[0-9A-Za-z_]").replace(r"\d", "[0-9]")


def classify(lines: pl.DataFrame) -> pl.DataFrame:
    """Add `kind` and `cue`. Lines that differ only in numbers of no meaning are judged once."""
    telling = ascii_only(say.either(*map(say.either, (_STATUS, _EVENT_ID, _LARGE, _SWITCH))))
    lines = lines.with_columns(numbers=_line.str.extract_all(telling).list.join(" "))
    alike = ["shape", "numbers"]
    distinct = lines.unique(alike).select(*alike, "line").with_columns(_views())
    is_request = _status.is_not_null() & _path.is_not_null() & ~_has(_lower, say.STRANGER)
    requests = _judge(distinct.filter(is_request), _REQUEST_RULES)
    messages = _judge(distinct.filter(~is_request).with_columns(_prose()), _MESSAGE_RULES)
    verdicts = pl.concat([part.select(*alike, "kind", "cue") for part in (requests, messages)])
    return lines.join(verdicts, on=alike, how="left", maintain_order="left")


def _judge(lines: pl.DataFrame, rules: list[Rule]) -> pl.DataFrame:
    cues = lines.select(cue.alias(str(place)) for place, (_, cue) in enumerate(rules))
    kinds = [
        pl.when(pl.col(str(place)).is_not_null()).then(pl.lit(kind or ""))
        for place, (kind, _) in enumerate(rules)
    ]
    cue = pl.coalesce(pl.all()).str.replace_all("[0-9]{5,}", "0").str.slice(0, 60)
    return lines.hstack(cues.select(kind=pl.coalesce(kinds).replace("", None), cue=cue))


def _views() -> list[pl.Expr]:
    def plain(text: pl.Expr) -> pl.Expr:
        return text.str.to_lowercase().str.replace_many(_ESCAPES)

    return [
        plain(_line).alias("lower"),
        plain(_find(_line, _PATH, 1)).alias("path"),
        _find(_line, _STATUS, 1).cast(pl.Int32).alias("status"),
    ]


def _prose() -> pl.Expr:
    # A field that is empty or false says the opposite of its name, or nothing.
    unsuccessful = r"""(?i)\b(?:success\w*|succeeded|ok|allowed|authenticated|granted)"?\s*[=:]\s*"?(?:false|no|0)\b"""  # noqa: E501
    unset = r"""(?i)[A-Za-z0-9_]+"?\s*[=:]\s*(?:""|"?(?:null|none|false|no|0)\b)"""
    # An account that is called admin is no change of privilege.
    incidental = say.either(
        r"""(?i)(?:\buser_?name|\buser|actor|\bby)[ "'=:]+(?:admin\w*|root)\b""",
        # Nor do the names of these fields, or of the functions in a stack trace, tell of a deed.
        r"\bmfa\w+|\bauth\w+(?:context|step|details|provider)\b",
        r"\bat [A-Za-z0-9_$.<>/]+\([A-Za-z0-9_ .:]*\)",
    )
    return (
        _line.str.replace_all(ascii_only(unsuccessful), " failed ")
        .str.replace_all(ascii_only(unset), " ")
        .str.replace_all(ascii_only(incidental), " ")
        .str.replace_all("([a-z])([A-Z])", "$1 $2")
        .str.to_lowercase()
        .str.replace_all(r"[[:punct:][:space:]]{2,}|[[:punct:]]", " ")
        .alias("words")
    )


def _find(text: pl.Expr, pattern: str, group: int = 0) -> pl.Expr:
    # Testing is far cheaper than capturing, and most lines fail the test.
    pattern = ascii_only(pattern)
    return pl.when(text.str.contains(pattern)).then(text).str.extract(pattern, group)


def _has(text: pl.Expr, pattern: str) -> pl.Expr:
    return text.str.contains(ascii_only(pattern))


def _where(condition: pl.Expr, cue: pl.Expr | str) -> pl.Expr:
    return pl.when(condition).then(pl.lit(cue) if isinstance(cue, str) else cue)


def _ends(words: pl.Expr) -> pl.Expr:
    """The words in between are names, which would make each use of a phrase look unusual."""
    return words.str.replace(" .* ", " ")


def _large() -> pl.Expr:
    """The order of magnitude is the cue, so that a usual size does not excuse a greater one."""
    digits = _find(_find(_line, _LARGE), r"\d+").str.len_chars()
    return pl.lit("size ") + digits.cast(pl.String)


def _request_rules() -> list[Rule]:
    served = _status < 300
    changes = _has(_line, say.word('POST|PUT|PATCH|verb": ?"(?:create|update|patch)'))
    signs_in = changes & _has(_path, say.LOGIN_PATH)
    shows_form_again = (_status == 200) & _has(_path, "wp-login|xmlrpc")
    names_user = _has(_line, r"^\S+ \S+ [^\s-]\S* \[")
    return [
        ("execution!", _where(served & _has(_path, say.SHELL_PATH), "web shell")),
        ("exploit", _where(served, _find(_path, say.EXPLOIT))),
        ("probe", _find(_path, say.either(say.EXPLOIT, say.SHELL_PATH))),
        ("failure", _where(signs_in & (_status.is_in([400, 401, 403, 422, 429])), "refused")),
        ("failure", _where(signs_in & shows_form_again | names_user & (_status == 401), "refused")),
        ("login", _where(signs_in & served, "page")),
        ("login", _where(signs_in & (_status < 400), "redirect")),
        ("secrets", _where(served, _find(_path, f"{say.SECRET_PATH}|{say.SECRET_STORE_PATH}"))),
        ("probe", _where(_status >= 400, _find(_path, f"{say.SECRET_PATH}|{say.SCANNED_PATH}"))),
        ("probe", _find(_lower, say.SCANNER)),
        ("miss", _where(_status.is_between(400, 405) & ~_has(_path, say.ASSET_PATH), _path)),
        *[
            (kind, _where(changes & (_status < 400), _find(_path, pattern)))
            for kind, pattern in say.CHANGING_PATHS
        ],
        ("transfer", _where(served, pl.coalesce(_large(), _find(_path, say.TRANSFER_PATH)))),
        ("command", _where(served & _has(_path, "^/(?:wp-)?admin"), "admin page")),
    ]


def _message_rules() -> list[Rule]:
    event = _find(_line, _EVENT_ID, 1)
    refused = _has(_words, say.REFUSED) | _status.is_in([401, 403]).fill_null(value=False)
    signing_in = _has(_words, say.SIGNING_IN)
    runs_command = _has(_lower, say.ANY_COMMAND)
    went_wrong = refused | _has(_words, r"\b(?:result|status|outcome|log ?in) error\b")
    failed = went_wrong & signing_in & ~_has(_words, say.OUTAGE) | _has(_words, say.UNKNOWN_USER)
    failed &= ~_has(_words, say.OTHER_BUSINESS)
    failure = pl.when(_has(_lower, say.ECHO)).then(pl.lit("echo")).otherwise(pl.lit("refused"))
    stranger = _has(_lower, say.STRANGER)
    accepted = signing_in & _has(_words, say.ACCEPTED) | _has(_words, say.SESSION_BEGINS)
    accepted = (accepted | _has(_words, say.LOGIN_EVENT)) & ~went_wrong
    accepted &= ~_has(_words, f"{say.NOT_A_LOGIN}|{say.OTHER_BUSINESS}")
    return [
        ("failure", _where(_has(_lower, say.NAME_TRIED) & signing_in | stranger & failed, failure)),
        ("probe", _where(stranger, _find(_words, say.PROBING))),
        (None, _where(stranger, "")),
        *[
            (kind, _where(event.is_in([str(number) for number in numbers]), event))
            for kind, numbers in say.WINDOWS_EVENTS.items()
        ],
        ("failure", _where(failed & ~runs_command, failure)),
        ("login", _where(_has(_lower, r"\baccepted \S+ for \S+ from "), "accepted")),
        *[(kind, _find(_lower, pattern)) for kind, pattern in say.COMMANDS],
        ("probe", _find(_words, say.PROBING)),
        ("privilege", _find(_lower, "not in sudoers")),
        ("command", _where(runs_command, "sudo")),
        (None, _where(event.is_in([str(number) for number in say.WINDOWS_ROUTINE]), "")),
        *[
            (kind, _where(~refused & ~_has(_lower, r"pam_unix\("), _ends(_find(_words, pattern))))
            for kind, pattern in say.PROSE
        ],
        ("login", _where(accepted, "accepted")),
        ("transfer", _where(~refused, _large())),
        ("worry", _find(_words, say.WORRYING)),
        ("miss", _where(_has(_words, say.TURNED_AWAY), "refused")),
    ]


_REQUEST_RULES = _request_rules()
_MESSAGE_RULES = _message_rules()
