"""Asking the person at the terminal."""

import sys
import threading
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import yaml

from colonyforge.cli.output import note
from colonyforge.cli.progress import ProgressLine
from colonyforge.errors import ColonyError
from colonyforge.files import read_source
from colonyforge.forges.approval import Decision, Proposal

_CHOICES = "[a]pprove, [e]dit, [r]eject, [s]end back or decide [l]ater? "


def terminal_approver(line: ProgressLine) -> Callable[[Proposal], Decision | None] | None:
    """None where nobody is there, so that the run waits."""
    if not (sys.stdin and sys.stdin.isatty() and sys.stderr.isatty()):
        return None
    one_at_a_time = threading.Lock()

    def approver(proposal: Proposal) -> Decision | None:
        with one_at_a_time:
            line.paused, line.run_id = True, proposal.run_id
            line.clear()
            try:
                return _converse(proposal)
            except EOFError:
                return None
            finally:
                line.paused = False

    return approver


def _converse(proposal: Proposal) -> Decision | None:
    text = yaml.safe_dump(proposal.value, allow_unicode=True, sort_keys=False).removesuffix("...\n")
    note(f"\n{proposal.title}\n" + ("" if proposal.value is None else f"\n{text}"))
    while True:
        match _read(_CHOICES).lower():
            case "a" | "approve" | "y" | "yes":
                return Decision("approve")
            case "r" | "reject" | "n" | "no":
                return Decision("reject", comment=_read("Why? "))
            case "s" | "send back" if comment := _read("What should change? "):
                return Decision("revise", comment=comment)
            case "l" | "later":
                return None
            case "e" | "edit" if decision := _edit(proposal, text):
                return decision


def _edit(proposal: Proposal, text: str) -> Decision | None:
    with TemporaryDirectory() as folder:
        (path := Path(folder, "proposal.yaml")).write_text(text, encoding="utf-8")
        try:
            click.edit(filename=str(path))
            value = read_source(path).value
            proposal.contract.load(value, "invalid_input", "The edit")
        except (ColonyError, click.ClickException) as error:
            note(error.message)
            return None
    return Decision("edit", value)


def _read(prompt: str) -> str:
    click.echo(prompt, nl=False, err=True)
    if not (typed := sys.stdin.readline()):
        raise EOFError
    return typed.strip()
