"""A provider as a transport, set up by the first question."""

import asyncio
import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from colonyforge.errors import ColonyError, needs_extra
from colonyforge.http import Response
from colonyforge.models.connection import Connection
from colonyforge.models.exchange import Completion, Question, unavailable
from colonyforge.models.providers.clients import Provider
from colonyforge.models.rejections import Rejection, read_rejection, tools_rejected
from colonyforge.models.schemas import wire_schema
from colonyforge.models.settings import Settings, limit_of

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from colonyforge.models.providers.relay import Relay

_LIMITS = {
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
    "maxTokens",
}
# SDKs import each other's dependencies, which is not safe from several threads at once.
_opening = threading.Lock()


class ProviderTransport:
    def __init__(self, provider: Provider, model: str, context: int) -> None:
        self.context = context
        self._provider = provider
        self._name = model
        self._settings = Settings(model, ("json_schema", "prompt"), ("max_tokens",))
        self._opened: tuple[Model[Any], Connection] | None = None

    async def send(self, question: Question) -> Completion:
        # Importing an SDK takes seconds, which would stall every other call on the loop.
        model, connection = self._opened or await asyncio.to_thread(self._open)
        if question.max_tokens is None:
            question = replace(question, max_tokens=self._provider.default_max_tokens)
        chosen = self._settings.choose(question)
        contract = question.contract
        if contract and self._provider.strict_only and not wire_schema(contract).strict:
            chosen["mode"] = "prompt"
        relay, outcome = await self._attempt(model, connection, question, chosen)
        if relay.body is None and chosen["mode"] == "json_schema":
            # The library would not send this schema, or not together with tools.
            chosen["mode"] = "prompt"
            relay, outcome = await self._attempt(model, connection, question, chosen)
        if relay.failure:
            raise relay.failure
        if relay.body is None or relay.response is None:
            said = connection.redact(str(outcome))
            if question.tools and read_rejection(400, {}, said.encode()).blames_tools:
                raise tools_rejected(self._name, said)
            raise unavailable(f"Nothing could be sent to '{self._name}': {said}.", outage=False)
        sent = _really_sent(relay.body, chosen["mode"])
        if relay.wanted_more and relay.response.status == 200:
            # Gemini's SDK asks for the rest of a reply that was cut off.
            return Completion("", [], "truncated", self._name, sent, 0, limit_of(sent))
        if not isinstance(outcome, Completion):
            raise self._settings.rejected(question, sent, _rejection(relay.response), connection)
        self._settings.accepted(sent)
        text = connection.redact(outcome.text) if outcome.ending == "refused" else outcome.text
        return replace(outcome, text=text, sent=sent)

    async def close(self) -> None:
        if opened := self._opened:
            await opened[1].close()

    async def _attempt(
        self, model: Model[Any], connection: Connection, question: Question, chosen: dict[str, Any]
    ) -> tuple[Relay, Completion | Exception | None]:
        """An SDK's error is returned, not raised, so that it is never a cause: it holds headers."""
        from colonyforge.models.providers import translation
        from colonyforge.models.providers.relay import Relay, current

        relay = Relay(connection)
        token = current.set(relay)
        try:
            response = await translation.request(model, question, chosen)
            return relay, translation.completion(response, self._name, chosen)
        except ColonyError:
            raise
        except Exception as error:  # SDKs raise anything at a body that they did not expect
            return relay, error
        finally:
            relay.abandon()
            current.reset(token)

    def _open(self) -> tuple[Model[Any], Connection]:
        with _opening:
            try:
                import colonyforge.models.providers.translation  # noqa: F401

                self._opened = self._opened or self._provider.open(self._name)
                return self._opened
            except ColonyError:
                raise
            except ImportError:
                problem = needs_extra("providers")
            except Exception as error:  # its words may quote a credential
                problem = (
                    f"cannot be set up ({type(error).__name__}). Check the provider's settings."
                )
        raise unavailable(f"The model '{self._name}' {problem}", outage=False)


def _really_sent(body: bytes, mode: str) -> dict[str, Any]:
    """Read from the request itself, since the library adds, lowers and drops settings."""
    request = msgspec.json.decode(body)
    fields = request.get("generationConfig") or request.get("inferenceConfig") or request
    sent = {}
    if names := _LIMITS & fields.keys():
        sent["max_tokens"] = fields[names.pop()]
    if "temperature" in fields:
        sent["temperature"] = fields["temperature"]
    return sent | {"mode": mode}


def _rejection(response: Response) -> Rejection:
    rejection = read_rejection(*response)
    with suppress(ValueError, RecursionError):
        body = msgspec.json.decode(response.body)
        if response.status == 200 and isinstance(body, dict) and not body.get("error"):
            # Such a body may echo the prompt and the settings, whose words would mislead.
            return replace(rejection, status=200, message="it is empty or unfinished", words="")
    return rejection
