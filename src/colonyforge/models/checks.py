"""Turns a completion into an answer, or says why it is none. The same for every provider."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from colonyforge.errors import ColonyError, nearest
from colonyforge.models.exchange import Completion, Question, ToolCall
from colonyforge.models.parsing import Unusable, json_values, plain_text
from colonyforge.models.schemas import WRAPPER, instruction, wire_schema
from colonyforge.models.tokens import was_cut

if TYPE_CHECKING:
    from colonyforge.contracts import Contract

_DECLINED = re.compile(
    r"(?:(?:I.m |I am )?sorry[,.]? (?:but )?)?"
    r"I(?: can.?t| cannot| won.t|.m unable to| am unable to) (?:help|assist|comply)",
    re.IGNORECASE,
)
_LONGEST_ECHO = 2000


def check_prompt_was_read(question: Question, completion: Completion) -> None:
    """Ollama and others drop what exceeds their context, and answer 200 all the same."""
    prompt = "\n".join([_text_of(message.get("content")) for message in question.messages])
    read = completion.input_tokens
    if was_cut(prompt, read):
        raise ColonyError(
            "too_large",
            f"The model server read only {read} tokens of a longer prompt, so its context size "
            f"seems to be about {read}. Raise it (in Ollama, OLLAMA_CONTEXT_LENGTH) or set "
            f"COLONY_MODEL_CONTEXT={read}.",
            context=read,
        )


def answer(question: Question, completion: Completion) -> tuple[Any, list[ToolCall]]:
    """The value and the tool calls, once they have passed their contracts."""
    if completion.tool_calls:
        calls = [_checked_call(question, call) for call in completion.tool_calls]
        if len({call.id for call in calls}) < len(calls):
            # Results are matched to calls by id, and some servers give every call the same one.
            calls = [replace(call, id=f"{call.id}_{index}") for index, call in enumerate(calls)]
        return None, calls
    if question.contract is None:
        return plain_text(completion.text), []
    return _checked_value(question.contract, completion.text), []


def refusal(words: str) -> ColonyError:
    reason = " ".join(words[:300].split()) or "a content filter stopped it"
    return ColonyError("model_refused", f"The model refused to answer: {reason}")


def correction(
    question: Question, completion: Completion, problems: list[str]
) -> list[dict[str, Any]]:
    """The turns that show the model its reply and what was wrong with it."""
    said = "(no answer)"
    if completion.tool_calls:
        said = msgspec.json.encode(completion.tool_calls).decode()
    else:
        with suppress(Unusable):
            said = plain_text(completion.text)
    if len(said) > _LONGEST_ECHO:
        said = said[:_LONGEST_ECHO] + " [...]"
    request = "Try again."
    # A server may enforce or ignore a schema without ever showing it to the model.
    if question.contract and not completion.tool_calls and completion.sent["mode"] == "json_schema":
        request = instruction(question.contract)
    return [
        {"role": "assistant", "content": said},
        {"role": "user", "content": f"That reply cannot be used: {listed(problems)}.\n{request}"},
    ]


def listed(problems: list[str]) -> str:
    return "; ".join(problem[:300].rstrip(".") for problem in problems[:8])


def _text_of(content: Any) -> str:
    if isinstance(content, list):
        return "\n".join(part.get("text", "") for part in content)
    return content if isinstance(content, str) else ""


def _checked_value(contract: Contract, text: str) -> Any:
    values = json_values(text)
    if not values:
        words = plain_text(text)
        schema = contract.schema
        if isinstance(schema, dict) and words in schema.get("enum", ()):
            values = [words]
        elif _DECLINED.match(words):
            raise refusal(words)
        else:
            raise Unusable("the reply is not valid JSON")
    wrapped = wire_schema(contract).wrapped
    valid = []
    problems: list[str] = []
    for value in values:
        if wrapped and isinstance(value, dict) and len(value) == 1 and WRAPPER in value:
            found = contract.problems(value[WRAPPER])
            if not found:
                valid.append(value[WRAPPER])
            elif not contract.problems(value):
                valid.append(value)
        elif not (found := contract.problems(value)):
            valid.append(value)
        # Prose may hold a stray "[1]", whose faults would tell the model nothing.
        if found and (not problems or isinstance(value, dict)):
            problems = found
    if not valid:
        raise Unusable(*problems)
    # Compared as JSON because Python takes true for 1.
    if len(valid) > 1 and len({msgspec.json.encode(each, order="sorted") for each in valid}) > 1:
        raise Unusable("the reply holds several different JSON values instead of one")
    return valid[0]


def _checked_call(question: Question, call: ToolCall) -> ToolCall:
    contracts = {tool.name: tool.contract for tool in question.tools}
    if call.name not in contracts:
        raise Unusable(f"there is no tool '{call.name}'. {nearest(call.name[:100], contracts)}")
    arguments = {} if call.arguments is None else call.arguments
    if isinstance(arguments, str):
        try:
            arguments = msgspec.json.decode(arguments.strip() or "{}")
        except ValueError, RecursionError:
            raise Unusable(f"the arguments of {call.name} are not valid JSON") from None
    if problems := contracts[call.name].problems(arguments):
        raise Unusable(*(f"arguments of {call.name}: {problem}" for problem in problems))
    return ToolCall(call.id, call.name, arguments)
