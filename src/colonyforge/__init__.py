"""Typed AI functions behind a contract-checking router, with every step kept as evidence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from colonyforge.api.client import Client as Client
    from colonyforge.contracts import Contract as Contract
    from colonyforge.errors import ColonyError as ColonyError
    from colonyforge.errors import Waiting as Waiting
    from colonyforge.files import Document as Document
    from colonyforge.files.long_text import LongText as LongText
    from colonyforge.files.parameters import File as File
    from colonyforge.files.parameters import OutPath as OutPath
    from colonyforge.forges.approval import Decision as Decision
    from colonyforge.forges.approval import Proposal as Proposal
    from colonyforge.forges.blueprints.blueprint import Blueprint as Blueprint
    from colonyforge.forges.blueprints.budgets import Budget as Budget
    from colonyforge.forges.blueprints.mcp_tools import McpServer as McpServer
    from colonyforge.forges.context import Context as Context
    from colonyforge.forges.fold import fold as fold
    from colonyforge.forges.forge import Forge as Forge
    from colonyforge.forges.forge import forge as forge
    from colonyforge.forges.pages import keep as keep
    from colonyforge.forges.reduce import reduce_to_fit as reduce_to_fit
    from colonyforge.forges.run import Progress as Progress
    from colonyforge.forges.run import Usage as Usage
    from colonyforge.forges.split import Span as Span
    from colonyforge.forges.split import chunks as chunks
    from colonyforge.models.tokens import estimate_tokens as estimate_tokens
    from colonyforge.router.envelope import Outcome as Outcome
    from colonyforge.runtime import Runtime as Runtime
    from colonyforge.runtime import run as run

# Each name is imported on first use, so that a command loads only what it needs.
_HOMES = {
    "Blueprint": "forges.blueprints.blueprint",
    "Budget": "forges.blueprints.budgets",
    "Client": "api.client",
    "ColonyError": "errors",
    "Context": "forges.context",
    "Contract": "contracts",
    "Decision": "forges.approval",
    "Document": "files",
    "File": "files.parameters",
    "Forge": "forges.forge",
    "LongText": "files.long_text",
    "Outcome": "router.envelope",
    "McpServer": "forges.blueprints.mcp_tools",
    "OutPath": "files.parameters",
    "Progress": "forges.run",
    "Proposal": "forges.approval",
    "Runtime": "runtime",
    "Span": "forges.split",
    "Usage": "forges.run",
    "Waiting": "errors",
    "chunks": "forges.split",
    "estimate_tokens": "models.tokens",
    "fold": "forges.fold",
    "forge": "forges.forge",
    "keep": "forges.pages",
    "reduce_to_fit": "forges.reduce",
    "run": "runtime",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'colonyforge' has no attribute {name!r}")
    return getattr(import_module(f"colonyforge.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
