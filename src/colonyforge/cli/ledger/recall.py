"""Revoking, recomputing and erasing."""

import json
from typing import Any

import click

from colonyforge.api import recall
from colonyforge.cli.backend import ask
from colonyforge.cli.output import count, json_option, show, show_json, show_rows

_reason = click.option("--reason", required=True, help="Why. It is kept, so put no content in it.")
_dry_run = click.option("--dry-run", is_flag=True, help="List what would fall, and change nothing.")
_with = click.option("--with", "replacement", metavar="ID", help="The evidence that replaces it.")


@click.command("revoke")
@click.argument("evidence_id", metavar="[ID]", required=False)
@click.option("--model", metavar="NAME", help="Everything that came from this model.")
@click.option("--config", metavar="DIGEST", help="Everything that came from this configuration.")
@click.option("--file", metavar="COLONY/PATH", help="Everything cited from this knowledge file.")
@_reason
@_with
@_dry_run
@json_option
def revoke_command(
    evidence_id: str | None, replacement: str | None, as_json: bool, **options: Any
) -> None:
    """Revoke evidence, and list every answer that was built on it and who received it."""
    sources = {name: options.pop(name) for name in ("model", "config", "file")}
    if bool(evidence_id) == any(sources.values()) or (replacement and not evidence_id):
        raise click.UsageError("Give an ID, or one of --model, --config and --file.")
    if evidence_id:
        fallen = ask(recall.revoke_evidence, id=evidence_id, replacement=replacement, **options)
    else:
        fallen = ask(recall.revoke_source, **sources, **options)
    _show_fallen(fallen, "revoke", options["dry_run"], as_json)
    if fallen["answers"] and fallen["evidence_id"] and not as_json:
        show(f"To correct them: colony ledger recompute {fallen['evidence_id']}")


@click.command("erase")
@click.argument("evidence_id", metavar="[ID]", required=False)
@click.option("--subject", metavar="WHO", help="Everything about this person.")
@click.option("--older-than", metavar="AGE", help="Every run and fact past this age, such as 90d.")
@_reason
@_dry_run
@json_option
def erase_command(evidence_id: str | None, as_json: bool, **options: Any) -> None:
    """Destroy content and every derived copy of it, for good. Proofs still verify."""
    sources = {name: options.pop(name) for name in ("subject", "older_than")}
    if bool(evidence_id) == any(sources.values()):
        raise click.UsageError("Give an ID, or one of --subject and --older-than.")
    if evidence_id:
        fallen = ask(recall.erase_evidence, id=evidence_id, **options)
    else:
        fallen = ask(recall.erase_matching, **sources, **options)
    _show_fallen(fallen, "erase", options["dry_run"], as_json)
    if not options["dry_run"] and not as_json:
        show("Receipts that were issued and backups that were made are beyond its reach.")


@click.command("recompute")
@click.argument("evidence_id", metavar="[ID]", required=False)
@_with
@json_option
def recompute_command(evidence_id: str | None, replacement: str | None, as_json: bool) -> None:
    """Redo the answers that fell with ID, a revocation or revoked evidence, or else with any."""
    report = ask(recall.recompute_answers, id=evidence_id, replacement=replacement)
    statuses = [answer["status"] for answer in report["answers"]]
    if as_json:
        show_json(report)
    else:
        for answer in report["answers"]:
            heading = (
                f"{answer['intent']} for {answer['caller']}: {answer['status'].replace('_', ' ')}"
            )
            show(f"{heading} ({answer.get('new_id') or answer['reason']})")
            if answer["status"] == "changed":
                show(f"  was: {_brief(answer['old'])}\n  now: {_brief(answer['new'])}")
        show(f"{count(len(statuses), 'answer')}: {statuses.count('changed')} changed.")
        for effect in report["for_a_person"]:
            what = f"{effect['intent']} {_brief(effect['input'])} ({effect['evidence_id']})"
            show(f"For a person to review, and not repeated: {what}")
    if "not_recomputed" in statuses:
        raise SystemExit(1)


def _show_fallen(fallen: dict[str, Any], verb: str, dry_run: bool, as_json: bool) -> None:
    if as_json:
        show_json(fallen)
        return
    done = f"Would {verb}" if dry_run else f"{verb.capitalize()}d"
    answers, effects = fallen["answers"], fallen["effects"]
    show(
        f"{done} {count(len(fallen['affected']), 'record')}, with {count(len(answers), 'answer')}."
    )
    if answers:
        show_rows(answers, "evidence_id intent colony caller timestamp", as_json=False)
    if effects and verb == "revoke":
        show("Side effects that were started on it:")
        show_rows(effects, "evidence_id intent colony caller timestamp", as_json=False)


def _brief(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return text if len(text) <= 300 else f"{text[:300]} ..."


COMMANDS = [revoke_command, recompute_command, erase_command]
