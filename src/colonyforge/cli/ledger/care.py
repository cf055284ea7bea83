"""Backing the ledger up, and restoring it."""

import click

COMMANDS: list[click.Command] = []
