"""Templates, static files, and the headers that every answer carries."""

import secrets
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import Response

from colonyforge.console import wording

if TYPE_CHECKING:
    from jinja2 import Environment

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cache-Control": "no-store",
}

_FOLDER = Path(__file__).parent
_ASSETS = {"console.css": "text/css", "console.js": "text/javascript", "icon.svg": "image/svg+xml"}


@cache
def templates() -> Environment:
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    environment = Environment(
        loader=FileSystemLoader(_FOLDER / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= wording.FILTERS
    environment.globals |= {"asset": _address, "new_key": secrets.token_hex, "words": wording}
    return environment


def download(content: bytes, name: str, media_type: str) -> Response:
    disposition = f"attachment; filename*=UTF-8''{quote(name, safe='')}"
    return Response(content, headers={"Content-Disposition": disposition}, media_type=media_type)


async def asset(request: Request) -> Response:
    if (name := request.path_params["name"]) not in _ASSETS:
        return Response(status_code=404)
    headers = HEADERS | {"Cache-Control": "public, max-age=31536000, immutable"}
    return Response(_read(name), headers=headers, media_type=_ASSETS[name])


def _read(name: str) -> bytes:
    return (_FOLDER / "static" / name).read_bytes()


def _address(name: str) -> str:
    """It changes with the content, so a browser can keep the file for good."""
    return f"/console/{name}?{sha256(_read(name)).hexdigest()[:10]}"
