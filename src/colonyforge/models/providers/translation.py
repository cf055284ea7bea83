"""Questions and completions, to and from Pydantic AI's types."""

from typing import Any, Literal

import msgspec
from pydantic_ai import messages as parts
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from colonyforge.errors import ColonyError
from colonyforge.models.exchange import Completion, Question, ToolCall, with_words
from colonyforge.models.schemas import instruction, wire_schema

_ENDINGS: dict[str | None, Literal["complete", "truncated", "refused"]] = {
    "stop": "complete",
    "tool_call": "complete",
    "length": "truncated",
    "content_filter": "refused",
}


async def request(
    model: Model[Any], question: Question, chosen: dict[str, Any]
) -> parts.ModelResponse:
    turns = question.messages
    parameters = ModelRequestParameters(
        function_tools=[
            ToolDefinition(
                name=tool.name,
                description=tool.description,
                parameters_json_schema=tool.parameters,
                strict=False,
            )
            for tool in question.tools
        ]
    )
    if question.contract is not None and chosen["mode"] == "json_schema":
        wire = wire_schema(question.contract)
        parameters.output_mode = "native"
        parameters.output_object = OutputObjectDefinition(
            msgspec.json.decode(wire.text), name="answer", strict=wire.strict
        )
    elif question.contract is not None:
        turns = with_words(turns, instruction(question.contract))
    settings = ModelSettings()
    if "max_tokens" in chosen:
        settings["max_tokens"] = chosen["max_tokens"]
    if "temperature" in chosen:
        settings["temperature"] = chosen["temperature"]
    return await model_request(
        model,
        _history(turns),
        model_settings=settings,
        model_request_parameters=parameters,
        instrument=False,  # the default follows whatever the host program set for its own agents
    )


def completion(response: parts.ModelResponse, name: str, sent: dict[str, Any]) -> Completion | None:
    """None unless the provider says how the reply ended: an unknown ending is not a good one."""
    details = response.provider_details or {}
    ending = _ENDINGS.get(response.finish_reason)
    text = "".join(part.content for part in response.parts if isinstance(part, parts.TextPart))
    calls = [ToolCall(call.tool_call_id, call.tool_name, call.args) for call in response.tool_calls]
    if ending == "refused" or details.get("refusal"):
        # Whatever a filter let through before it stopped the reply stays out of errors.
        ending, text = "refused", str(details.get("refusal") or "")
    elif "malformed" in str(details.get("finish_reason")).lower():
        # The model's fault and no outage, so it is asked to correct itself.
        ending, text, calls = "complete", "", []
    if ending is None:
        return None
    routed_to = details.get("trace", {}).get("promptRouter", {}).get("invokedModelId")
    model = routed_to or response.model_name or name
    usage = response.usage
    return Completion(text, calls, ending, model, sent, usage.input_tokens, usage.output_tokens)


def _history(turns: list[dict[str, Any]]) -> list[parts.ModelMessage]:
    history: list[parts.ModelMessage] = []
    tool_names: dict[str, str] = {}
    for turn in turns:
        role, text = turn.get("role"), _text(turn.get("content"))
        if role == "assistant":
            said: list[parts.ModelResponsePart] = [parts.TextPart(text)] if text else []
            for call in turn.get("tool_calls") or ():
                name = tool_names[call["id"]] = call["function"]["name"]
                said.append(parts.ToolCallPart(name, call["function"].get("arguments"), call["id"]))
            history.append(parts.ModelResponse(said))
            continue
        part: parts.ModelRequestPart
        if role in ("system", "developer"):
            part = parts.SystemPromptPart(text)
        elif role == "user":
            part = parts.UserPromptPart(text)
        elif role == "tool" and (call_id := turn.get("tool_call_id", "")) in tool_names:
            part = parts.ToolReturnPart(tool_names[call_id], text, call_id)
        else:
            raise ColonyError(
                "invalid_input",
                "A message must come from system, user or assistant, or from a tool that an "
                "earlier message called.",
            )
        # The results of parallel calls must share one turn.
        if history and isinstance(last := history[-1], parts.ModelRequest):
            last.parts = [*last.parts, part]
        else:
            history.append(parts.ModelRequest([part]))
    return history


def _text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and all(part.get("type") == "text" for part in content):
        return "\n\n".join(part["text"] for part in content)
    raise ColonyError("invalid_input", "This provider is sent only text. Use openai:NAME instead.")
