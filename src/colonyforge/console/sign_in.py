"""Signing in and out. The cookie holds a session's own secret, and never a token."""

import re

from starlette.responses import RedirectResponse, Response

from colonyforge.console.site import Pages, Visit, go
from colonyforge.errors import ColonyError
from colonyforge.router.tokens import SESSION_SECONDS

pages = Pages()


@pages.get("/sign-in/{code}", public=True)
async def by_link(visit: Visit, code: str) -> Response:
    if visit.request.method == "HEAD":  # a link checker must not use it up
        return Response()
    try:
        return await _enter(visit, await visit.runtime.tokens.redeem(code), "/")
    except ColonyError:
        if not visit.identity:
            raise
        return go()


@pages.post("/sign-in", public=True)
async def by_token(visit: Visit) -> Response:
    secret = await visit.runtime.tokens.sign_in(visit.entered.text("token").strip())
    wanted = visit.entered.text("next")
    is_ours = re.fullmatch(r"/(?!sign-)\w[^\\\x00-\x1f]*", wanted)
    return await _enter(visit, secret, wanted if is_ours else "/")


@pages.post("/sign-out")
async def sign_out(visit: Visit) -> Response:
    await visit.runtime.tokens.sign_out(visit.secret)
    response = go(done="signed_out")
    response.delete_cookie(visit.cookie, httponly=True)
    return response


async def _enter(visit: Visit, secret: str, path: str) -> Response:
    await visit.runtime.tokens.sign_out(visit.secret)
    request, response = visit.request, RedirectResponse(path, 303)
    secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    response.set_cookie(
        visit.cookie, secret, SESSION_SECONDS, secure=secure, httponly=True, samesite="lax"
    )
    return response
