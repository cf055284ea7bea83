"""What passes between a caller, a model's checks and a provider's transport."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Protocol

from msgspec import Struct

from colonyforge.errors import ColonyError

if TYPE_CHECKING:
    from colonyforge.contracts import Contract


class ToolSpec(Struct, frozen=True):
    """A tool that the model may call. The contract describes its arguments."""

    name: str
    description: str
    contract: Contract

    @property
    def parameters(self) -> dict[str, Any]:
        schema = self.contract.schema
        return schema if isinstance(schema, dict) else {"type": "object"}


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: Any


class Question(Struct, frozen=True):
    """Messages in the OpenAI shape. With no contract, the answer is plain text."""

    messages: list[dict[str, Any]]
    contract: Contract | None = None
    max_tokens: int | None = None
    temperature: float | None = None
    tools: Sequence[ToolSpec] = ()


class Reply(Struct, frozen=True):
    """A checked answer. `value` is None when the model calls tools instead of answering."""

    value: Any
    tool_calls: list[ToolCall]
    model: str
    sent: dict[str, Any]
    calls: int
    input_tokens: int
    output_tokens: int


class Completion(Struct):
    """What one request brought back, in no provider's words and not yet checked."""

    text: str
    tool_calls: list[ToolCall]
    ending: Literal["complete", "truncated", "refused"]
    model: str
    sent: dict[str, Any]
    input_tokens: int
    output_tokens: int


class Transport(Protocol):
    """One provider's wire format. `send` makes exactly one request and never retries."""

    context: int

    async def send(self, question: Question) -> Completion:
        """Raises `Adapted` or `Busy` if another request may succeed, else `ColonyError`."""

    async def close(self) -> None: ...


class Adapted(Exception):
    """The server rejected a setting, and the next request will differ.

    `room` is a token limit that holds for this question only.
    """

    def __init__(self, error: ColonyError, room: int | None = None) -> None:
        self.error = error
        self.room = room


class Busy(Exception):
    """A failure that may pass. `throttled` means that the server is up and wants patience."""

    def __init__(
        self, error: ColonyError, after: float | None = None, throttled: bool = False
    ) -> None:
        self.error = error
        self.after = after
        self.throttled = throttled or after is not None


def unavailable(message: str, *, outage: bool, **details: Any) -> ColonyError:
    """`outage` is false where only a change of settings helps, so a fallback would hide it."""
    return ColonyError("model_unavailable", message, outage=outage, **details)


def with_words(messages: list[dict[str, Any]], words: str) -> list[dict[str, Any]]:
    """Joins the words to the last user turn, since some templates reject two in a row."""
    if not messages or messages[-1].get("role") != "user":
        return [*messages, {"role": "user", "content": words}]
    content = messages[-1]["content"]
    if isinstance(content, str):
        content = f"{content}\n\n{words}"
    else:
        content = [*content, {"type": "text", "text": words}]
    return [*messages[:-1], {**messages[-1], "content": content}]
