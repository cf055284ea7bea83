"""From a request to a page: who is visiting, whether a form is their own, and acting once."""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from copy import copy
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Any
from urllib.parse import quote

from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.routing import Match, Route
from starlette.types import Scope

from colonyforge.api import OPERATIONS, Operation, Session
from colonyforge.console.entered import Entered, Upload
from colonyforge.console.rendering import HEADERS, templates
from colonyforge.errors import ColonyError
from colonyforge.router.access import Identity
from colonyforge.runtime import Runtime
from colonyforge.server import wire

_REMEMBERED_FORMS = 1024


@dataclass
class Visit:
    """One request. `error` is what the form that it sent was refused with."""

    request: Request
    runtime: Runtime
    cookie: str
    identity: Identity | None = None
    entered: Entered = field(default_factory=Entered)
    error: ColonyError | None = None

    @property
    def secret(self) -> str:
        return self.request.cookies.get(self.cookie, "")

    @property
    def csrf(self) -> str:
        """Only a page that was served to this session can know it."""
        return sha256(f"csrf:{self.secret}".encode()).hexdigest()

    @property
    def key(self) -> str:
        """Equal for the same form, sent again with the same content."""
        return sha256(f"{self.secret} {self.request.url.path} {self.entered}".encode()).hexdigest()

    def query(self, name: str) -> str:
        return self.request.query_params.get(name, "").strip()

    async def ask(self, operation: Operation, /, **args: Any) -> Any:
        assert self.identity
        given = {name: value for name, value in args.items() if value is not None}
        return await operation(Session(self.runtime, self.identity), **given)

    async def ask_if_allowed(self, operation: Operation, /, **args: Any) -> Any:
        """For a part of a page that is left out for those who may not see it."""
        try:
            return await self.ask(operation, **args)
        except ColonyError as error:
            if error.code not in ("forbidden", "not_found"):
                raise
            return None

    def may(self, name: str) -> bool:
        """Whether to offer an operation. It checks the role again itself."""
        [roles] = (each.roles for each in OPERATIONS if each.function.__name__ == name)
        return self.identity is not None and self.identity.role in (*roles, "admin")

    async def show(self, template: str, /, **values: Any) -> Response:
        def render() -> str:
            return templates().get_template(f"{template}.html").render(values, visit=self)

        status = wire.STATUS_OF[self.error.code] if self.error else 200
        return HTMLResponse(await asyncio.to_thread(render), status)


View = Callable[..., Awaitable[Response]]


@dataclass(frozen=True)
class Page:
    """`view` takes the visit and the path's parameters. `again` shows its form after a refusal."""

    method: str
    path: str
    view: View
    again: View | None
    public: bool


class Pages:
    def __init__(self) -> None:
        self.listed: list[Page] = []

    def get(self, path: str, *, public: bool = False) -> Callable[[View], View]:
        return self._add("GET", path, None, public)

    def post(
        self, path: str, again: View | None = None, *, public: bool = False
    ) -> Callable[[View], View]:
        return self._add("POST", path, again, public)

    def _add(
        self, method: str, path: str, again: View | None, public: bool
    ) -> Callable[[View], View]:
        def add(view: View) -> View:
            self.listed.append(Page(method, path, view, again, public))
            return view

        return add


def address(*parts: str) -> str:
    return "/" + "/".join(quote(part, safe="") for part in parts)


def go(*parts: str, done: str = "") -> Response:
    """On to another page. `done` names one of `wording.NOTICES`."""
    path = address(*parts)
    return RedirectResponse(f"{path}?done={done}" if done else path, 303)


class _Stray(Route):
    """Takes a browser's visit to any other address. Programs still get the API's refusal."""

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        wants_page = b"text/html" in dict(scope["headers"]).get(b"accept", b"")
        if wants_page and scope.get("method") == "GET" and not scope["path"].startswith("/v1/"):
            return super().matches(scope)
        return Match.NONE, {}


async def _no_page(visit: Visit, path: str) -> Response:
    raise ColonyError("not_found", "No page has this address.")


class Site:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        # Browsers share cookies between ports. Replicas share a ledger, and other projects do not.
        self._cookie = f"colony_{runtime.ledger.key('console cookie')[1:13]}"
        self._sent: dict[str, asyncio.Task[Response]] = {}

    def last_route(self) -> Route:
        return self.route(Page("GET", "/{path:path}", _no_page, None, public=False), _Stray)

    def route(self, page: Page, kind: type[Route] = Route) -> Route:
        async def endpoint(request: Request) -> Response:
            visit = Visit(request, self._runtime, self._cookie)
            try:
                response = await self._answer(page, visit)
            except ColonyError as error:
                visit.error = error
                response = await visit.show("problem" if visit.identity else "sign_in")
            response = copy(response)  # a form that is sent twice has one answer
            headers = [(name.lower().encode(), value.encode()) for name, value in HEADERS.items()]
            response.raw_headers = [*response.raw_headers, *headers]
            return response

        return kind(page.path, endpoint, methods=[page.method])

    async def _answer(self, page: Page, visit: Visit) -> Response:
        request = visit.request
        visit.identity = self._runtime.tokens.signed_in(visit.secret) if visit.secret else None
        if not (visit.identity or page.public):
            if request.url.path == "/":
                return await visit.show("sign_in")
            raise ColonyError("unauthenticated", "Sign in to go on.")
        if page.method == "GET":
            return await page.view(visit, **request.path_params)
        if _is_cross_site(request):
            raise _not_ours()
        visit.entered = await _read(request)
        if page.public:
            return await page.view(visit)
        if not hmac.compare_digest(visit.entered.text("csrf").encode(), visit.csrf.encode()):
            raise _not_ours()
        return await self._once(page, visit)

    async def _once(self, page: Page, visit: Visit) -> Response:
        """A form that is sent again joins the first, which a browser's hanging up does not stop."""
        key = visit.key

        def forget_unless_it_acted(task: asyncio.Task[Response]) -> None:
            if task.cancelled() or task.exception() or task.result().status_code != 303:
                self._sent.pop(key, None)

        if key not in self._sent:
            if len(self._sent) >= _REMEMBERED_FORMS:
                del self._sent[next(iter(self._sent))]
            self._sent[key] = asyncio.create_task(_act(page, visit))
            self._sent[key].add_done_callback(forget_unless_it_acted)
        return await asyncio.shield(self._sent[key])


async def _act(page: Page, visit: Visit) -> Response:
    try:
        return await page.view(visit, **visit.request.path_params)
    except ColonyError as error:
        if page.again is None:
            raise
        visit.error = error
        return await page.again(visit, **visit.request.path_params)


async def _read(request: Request) -> Entered:
    entered = Entered()
    body = await wire.read_body(dict(request.scope["headers"]), request.receive)
    async with wire.read_form(request.scope, body) as form:
        for name, part in form.multi_items():
            if isinstance(part, str):
                entered.texts.setdefault(name, []).append(part.replace("\r\n", "\n"))
            elif part.filename:
                upload = Upload(part.filename[-255:], await part.read())
                entered.uploads.setdefault(name, []).append(upload)
    return entered


def _is_cross_site(request: Request) -> bool:
    """SameSite alone would trust another port of the same host."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _not_ours() -> ColonyError:
    message = "This form is from another site or an earlier sign-in. Load the page again."
    return ColonyError("forbidden", message)
