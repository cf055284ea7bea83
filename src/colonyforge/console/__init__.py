"""The web console. Every page calls operations, so it holds no logic and no roles of its own."""

from starlette.routing import Route

from colonyforge.console import sign_in
from colonyforge.console.pages import changes, colonies, editor, evidence, forges, inbox, runs
from colonyforge.console.rendering import asset
from colonyforge.console.site import Site
from colonyforge.runtime import Runtime

_SECTIONS = (sign_in, forges, editor, runs, inbox, changes, evidence, colonies)


def console_routes(runtime: Runtime) -> list[Route]:
    site = Site(runtime)
    pages = [site.route(page) for section in _SECTIONS for page in section.pages.listed]
    return [*pages, Route("/console/{name}", asset), site.last_route()]
