"""`colony token`."""

from typing import get_args

import click

from colonyforge.api import tokens
from colonyforge.cli.backend import ask
from colonyforge.cli.output import count, json_option, show, show_rows
from colonyforge.router.access import Role


@click.group("token")
def token_command() -> None:
    """Create, list and revoke the tokens that prove who is asking."""


@token_command.command("create")
@click.argument("name")
@click.option("--role", type=click.Choice(get_args(Role)), default="caller", show_default=True)
def create_command(name: str, role: str) -> None:
    """Print a new token for NAME. It cannot be shown again."""
    show(ask(tokens.create_token, name=name, role=role)["token"])


@token_command.command("list")
@json_option
def list_command(as_json: bool) -> None:
    """List the tokens, without their secrets."""
    show_rows(ask(tokens.list_tokens)["tokens"], "id name role created state", as_json)


@token_command.command("revoke")
@click.argument("name")
def revoke_command(name: str) -> None:
    """Revoke every token of NAME, or one by its id."""
    show(f"Revoked {count(ask(tokens.revoke_token, name=name)['revoked'], 'token')}.")
