"""The `colony` command."""

import gc
from importlib import import_module

import click

# A command's module is imported only when it runs, so help appears at once.
_COMMANDS = {
    "run": ("run", "Run a forge or an intent."),
    "init": ("project", "Start a project."),
    "list": ("project", "List the intents that can be run here."),
    "check": ("project", "Check the project, and name the file and line of any fault."),
    "serve": ("serve", "Serve the project over HTTP."),
    "token": ("token", "Create, list and revoke tokens."),
    "runs": ("runs", "List, follow, approve, resume, cancel and settle runs."),
    "ledger": ("ledger", "Look at the evidence, prove it, recall it and erase it."),
    "config": ("config", "Show, change, approve and roll back configuration."),
    "replay": ("replay", "Try a proposed change on recorded traffic."),
    "drift": ("drift", "Show whether colonies' outputs have drifted."),
    "contracts": ("contracts", "Compare two contracts."),
    "size": ("size", "Work out the cores, GPUs and rate limit that an intent needs."),
    "mcp": ("mcp", "Offer the intents as MCP tools on standard input and output."),
    "deploy": ("deploy", "Write Compose or Kubernetes files."),
    "worker": ("worker", "Carry out long runs from Temporal."),
    "verify": ("verify", "Check a receipt, with no ledger at hand."),
}

_WELCOME = """\
Colonyforge runs typed AI functions and keeps every step as evidence. Try:

  colony run summarize --file story.txt    summarise a text, with citations
  colony ledger verify                     check the evidence that it left
  colony init my-project                   start a project of your own
  colony --help                            list every command

The model runs on this machine unless COLONY_MODEL names another, such as openai:NAME."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        from colonyforge.errors import nearest

        if cmd_name not in _COMMANDS:
            ctx.fail(f"There is no command '{cmd_name}'. {nearest(cmd_name, _COMMANDS)}")
        module = import_module(f"colonyforge.cli.{_COMMANDS[cmd_name][0]}")
        command: click.Command = getattr(module, f"{cmd_name}_command")
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in _COMMANDS.items()])

    def invoke(self, ctx: click.Context) -> object:
        from colonyforge.cli.output import reporting

        with reporting(ctx):
            return super().invoke(ctx)


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="colonyforge")
@click.pass_context
def colony(ctx: click.Context) -> None:
    """Run typed AI functions behind a contract-checking router, and keep the evidence."""
    if ctx.invoked_subcommand is None:
        click.echo(_WELCOME)


def main() -> None:
    # Imports and calls make many objects and hardly any cycles. Collecting after every 700 would
    # take a fifth of the time.
    gc.set_threshold(50_000, 10, 10)
    try:
        colony(prog_name="colony")
    except SystemExit as stop:
        if not stop.code:
            raise
        from colonyforge.cli.output import leave

        leave(stop.code if isinstance(stop.code, int) else 1)
