"""The call that a form makes, as curl and as Python."""

import json
import shlex
from dataclasses import dataclass
from pprint import pformat
from typing import Any

from colonyforge.console.forms import Form


@dataclass(repr=False)
class _File:
    name: str

    def __repr__(self) -> str:
        return f"File.of({self.name!r}, Path({self.name!r}).read_bytes())"


def snippets(form: Form, intent: dict[str, Any], call: dict[str, Any], url: str) -> dict[str, str]:
    """`call` holds `input` and the other arguments. What is still missing shows as "…"."""
    params, files = dict(call["input"]), {}
    for key, part in form.field.parts.items():
        uploads = [_File(upload.name) for upload in form.entered.uploads.get(part.name, ())]
        if part.widget in ("file", "files") and (uploads or part.required):
            params.pop(key, None)
            chosen = uploads or [_File("FILE")]
            files[key] = chosen if part.widget == "files" else chosen[0]
        elif part.required:
            params.setdefault(key, "…")
    params = {key: params[key] for key in {**form.field.parts, **params} if key in params}
    options = {name: value for name, value in call.items() if name != "input" and value}
    if intent["side_effects"]:
        options["key"] = "A-NEW-KEY-FOR-EACH-REQUEST"
    return {
        "curl": _curl(url, intent["intent"], params, files, options),
        "Python": _python(url, intent["intent"], params | files, options, bool(files)),
    }


def _curl(
    url: str, intent: str, params: dict[str, Any], files: dict[str, Any], options: dict[str, Any]
) -> str:
    rest = {name: value for name, value in options.items() if name != "key"}
    body = json.dumps({"intent": intent, "input": params, **rest}, ensure_ascii=False)
    lines = [f"curl {shlex.quote(url + '/v1/execute')}", '-H "Authorization: Bearer $COLONY_TOKEN"']
    if "key" in options:
        lines.append(f"-H 'Idempotency-Key: {options['key']}'")
    if not files:
        lines += ["-H 'Content-Type: application/json'", f"-d {shlex.quote(body)}"]
    else:
        lines.append(f"--form-string {shlex.quote('request=' + body)}")
    for key, given in files.items():
        name, several = (f"{key}[]", given) if isinstance(given, list) else (key, [given])
        paths = (json.dumps(file.name, ensure_ascii=False) for file in several)
        lines += [f"-F {shlex.quote(f'{name}=@{path}')}" for path in paths]
    return " \\\n  ".join(lines)


def _python(
    url: str, intent: str, params: dict[str, Any], options: dict[str, Any], uploads: bool
) -> str:
    imports = ["import asyncio", "from colonyforge import Client"]
    if uploads:
        imports.insert(1, "from pathlib import Path")
        imports.append("from colonyforge.files.parameters import File")
    more = "".join(f", {name}={value!r}" for name, value in options.items())
    lines = [
        *imports,
        "",
        f"params = {pformat(params, width=44, sort_dicts=False)}".replace("\n", "\n" + " " * 9),
        "",
        "async def main():",
        f"    url = {url!r}",
        "    async with Client(url) as client:",
        "        outcome = await client.execute(",
        f"            {intent!r}, params{more}",
        "        )",
        "    print(outcome.result)",
        "",
        "asyncio.run(main())",
    ]
    return "\n".join(lines)
