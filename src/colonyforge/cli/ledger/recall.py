"""Revoking, recomputing and erasing."""

import click

COMMANDS: list[click.Command] = []
