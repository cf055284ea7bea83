"""Tool calls as constrained JSON, for a model that has no native ones."""

from collections.abc import Sequence
from typing import Any

from colonyforge.contracts import Contract
from colonyforge.forges.shapes import closed_object, moved
from colonyforge.ledger import encode
from colonyforge.models.chat import ToolSpec


def menu(tools: Sequence[ToolSpec], output: Contract | None) -> str:
    """The tools in words: a server may enforce a schema without showing it to the model."""
    lines = ["You can use these tools:"]
    for tool in tools:
        schema = tool.contract.schema if isinstance(tool.contract.schema, dict) else {}
        shown = {key: schema[key] for key in ("properties", "required", "$defs") if key in schema}
        lines.append(f"- {tool.name}: {tool.description} Arguments: {encode(shown).decode()}")
    answer = f"a value that fits {encode(output.schema).decode()}" if output else '"your answer"'
    lines += [
        'To use a tool, reply in JSON: {"tool": "its name", "arguments": {...}}',
        f'When you have all that you need, reply in JSON: {{"answer": {answer}}}',
    ]
    return "\n".join(lines)


def choice(
    tools: Sequence[ToolSpec], output: Contract | None, *, grammar: bool, may_answer: bool
) -> Contract:
    """One tool call, or the answer.

    Only a `grammar` spells out the arguments. Otherwise they are checked afterwards, against the
    one tool, which tells the model far better what was wrong.
    """
    options: list[dict[str, Any]] = []
    for index, tool in enumerate(tools):
        pointer = f"#/anyOf/{index}/properties/arguments"
        arguments = moved(tool.contract.schema, pointer) if grammar else {"type": "object"}
        options.append(closed_object({"tool": {"const": tool.name}, "arguments": arguments}))
    if may_answer:
        answer = output.schema if output else {"type": "string", "minLength": 1}
        pointer = f"#/anyOf/{len(tools)}/properties/answer"
        options.append(closed_object({"answer": moved(answer, pointer)}))
    return Contract.of({"type": "object", "anyOf": options})
