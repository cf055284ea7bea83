"""A chat model: ask a question, get a checked reply or a named error."""

import asyncio
import os
import random
import time

from msgspec import Struct
from msgspec.structs import replace

from colonyforge.errors import ColonyError
from colonyforge.models import checks
from colonyforge.models.embedded.local import LocalTransport
from colonyforge.models.exchange import (
    Adapted,
    Busy,
    Completion,
    Question,
    Reply,
    ToolCall,
    ToolSpec,
    Transport,
    with_words,
)
from colonyforge.models.openai import hosted_transport
from colonyforge.models.parsing import Unusable
from colonyforge.models.providers.clients import PROVIDERS
from colonyforge.models.providers.transport import ProviderTransport
from colonyforge.models.tokens import estimate_tokens

__all__ = ["Model", "Question", "Reply", "ToolCall", "ToolSpec", "open_model"]

HOSTED_CONTEXT, HOSTED_CONCURRENCY = 32_768, 16
EMBEDDED_CONTEXT, EMBEDDED_CONCURRENCY = 4096, 2

# A small model can ramble until its context is full, which takes minutes on a CPU.
_EMBEDDED_MAX_TOKENS = 512
_CORRECTIONS = 2
_ADAPTATIONS = 6
_RETRIES, _THROTTLED_RETRIES = 3, 7
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 120.0


class _Spent(Struct):
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Model:
    """Checks and retries around a transport. It may be shared by event loops in several threads."""

    def __init__(
        self, name: str, transport: Transport, *, concurrency: int, embedded: bool = False
    ) -> None:
        self.name = name
        self.concurrency = concurrency
        self.embedded = embedded
        self._transport = transport
        self._slots: dict[asyncio.AbstractEventLoop, asyncio.Semaphore] = {}

    @property
    def context(self) -> int:
        """How many tokens a question and its reply may hold together."""
        return self._transport.context

    async def ask(self, question: Question, deadline: float | None = None) -> Reply:
        """`deadline` is on `time.monotonic()`, and covers queueing and every attempt."""
        spent = _Spent()
        try:
            if deadline is None:
                return await self._answer(question, None, spent)
            try:
                async with asyncio.timeout(deadline - time.monotonic()):
                    return await self._answer(question, deadline, spent)
            except TimeoutError:
                raise self._too_late() from None
        except ColonyError as error:
            # Failed attempts are paid for too.
            error.details.update(
                model=self.name,
                calls=spent.calls,
                input_tokens=spent.input_tokens,
                output_tokens=spent.output_tokens,
            )
            raise

    async def close(self) -> None:
        """Closes the current loop's connections. A later question opens new ones."""
        await self._transport.close()

    async def _answer(self, asked: Question, deadline: float | None, spent: _Spent) -> Reply:
        question = asked
        if self.embedded and asked.max_tokens is None:
            question = replace(asked, max_tokens=_EMBEDDED_MAX_TOKENS)
        # A limit that the caller set is a ceiling. Only a default one may be raised.
        may_grow = asked.max_tokens is None
        corrections = 0
        # The slot is held through pauses, so that a throttled server gets no new traffic.
        async with self._loop_slots():
            while True:
                completion = await self._complete(question, deadline, spent)
                if completion.ending == "refused":
                    raise checks.refusal(completion.text)
                checks.check_prompt_was_read(question, completion)
                if completion.ending == "truncated":
                    question = self._with_room(question, completion, may_grow)
                    may_grow = False
                    continue
                try:
                    value, tool_calls = checks.answer(question, completion)
                except Unusable as unusable:
                    if corrections == _CORRECTIONS:
                        raise self._invalid(unusable.problems) from None
                    corrections += 1
                    turns = checks.correction(question, completion, unusable.problems)
                    question = replace(question, messages=[*question.messages, *turns])
                    continue
                return Reply(
                    value,
                    tool_calls,
                    completion.model,
                    completion.sent,
                    spent.calls,
                    spent.input_tokens,
                    spent.output_tokens,
                )

    async def _complete(
        self, question: Question, deadline: float | None, spent: _Spent
    ) -> Completion:
        """Sends until the server gives a completion, good or bad."""
        adaptations = retries = 0
        while True:
            if deadline is not None and time.monotonic() >= deadline:
                raise self._too_late()
            spent.calls += 1
            try:
                completion = await self._transport.send(question)
            except Adapted as adapted:
                adaptations += 1
                if adaptations > _ADAPTATIONS:
                    raise adapted.error from None
                if adapted.room:
                    question = replace(question, max_tokens=adapted.room)
            except Busy as busy:
                await asyncio.sleep(_pause(busy, retries, deadline))
                retries += 1
            else:
                spent.input_tokens += completion.input_tokens
                spent.output_tokens += completion.output_tokens
                return completion

    def _with_room(self, question: Question, cut: Completion, may_grow: bool) -> Question:
        used = question.max_tokens or cut.output_tokens or estimate_tokens(cut.text)
        room = min(max(2 * used, 1024), self.context - cut.input_tokens)
        if may_grow and room > used:
            # The words make the request differ even for a server that takes no token limit.
            messages = with_words(question.messages, "Keep the reply short enough to finish it.")
            return replace(question, messages=messages, max_tokens=room)
        raise ColonyError(
            "model_truncated",
            f"{self.name} was cut off after {cut.output_tokens or used} tokens. "
            "Raise max_tokens, or ask for less at a time.",
        )

    def _loop_slots(self) -> asyncio.Semaphore:
        loop = asyncio.get_running_loop()
        slots = self._slots.get(loop)
        if slots is None:
            for other in list(self._slots):
                if other.is_closed():
                    self._slots.pop(other, None)
            slots = self._slots[loop] = asyncio.Semaphore(self.concurrency)
        return slots

    def _invalid(self, problems: list[str]) -> ColonyError:
        return ColonyError(
            "invalid_output",
            f"{self.name} gave no usable reply in {_CORRECTIONS + 1} tries: "
            f"{checks.listed(problems)}. Make the prompt clearer or use a stronger model.",
            problems=problems[:8],
        )

    def _too_late(self) -> ColonyError:
        return ColonyError("timeout", f"{self.name} did not answer before the deadline.")


def _pause(busy: Busy, retries: int, deadline: float | None) -> float:
    """Seconds to wait before the next request. Raises at once if waiting cannot help."""
    # Jitter keeps calls that failed together from returning together.
    pause = max(busy.after or 0.0, _FIRST_PAUSE * 2.0**retries * random.uniform(0.5, 1))
    left = _LONGEST_PAUSE if deadline is None else deadline - time.monotonic()
    if pause >= left or retries >= (_THROTTLED_RETRIES if busy.throttled else _RETRIES):
        raise busy.error from None
    return pause


def open_model(spec: str | None) -> Model:
    """The model that `PROVIDER:NAME` or `local:SOURCE` names; None is the embedded default.

    Nothing is downloaded, started or contacted until the first question.
    """
    if not spec:
        from colonyforge.models.embedded.engine import DEFAULT_MODEL

        spec = f"local:{DEFAULT_MODEL.removeprefix('local:')}"
    provider, _, name = spec.partition(":")
    if name and (provider == "openai" or provider in PROVIDERS):
        context = _count("COLONY_MODEL_CONTEXT", HOSTED_CONTEXT)
        if provider == "openai":
            transport = hosted_transport(name, context)
        else:
            transport = ProviderTransport(PROVIDERS[provider], name, context)
        return Model(
            spec, transport, concurrency=_count("COLONY_MODEL_CONCURRENCY", HOSTED_CONCURRENCY)
        )
    if provider == "local" and name:
        slots = _count("COLONY_MODEL_CONCURRENCY", EMBEDDED_CONCURRENCY)
        local = LocalTransport(name, _count("COLONY_MODEL_CONTEXT", EMBEDDED_CONTEXT), slots)
        return Model(spec, local, concurrency=slots, embedded=True)
    # A URL pasted here by mistake may hold credentials.
    shown = "A URL" if "://" in spec else f"'{spec}'"
    raise ColonyError(
        "invalid_input",
        f"{shown} does not name a model. Use openai:NAME for an OpenAI-compatible server (with "
        "OPENAI_BASE_URL and OPENAI_API_KEY), local:SOURCE for a hub repository or GGUF file, "
        f"or PROVIDER:NAME with one of {', '.join(PROVIDERS)}.",
    )


def _count(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip()
    if not text:
        return default
    if not text.isdecimal() or int(text) < 1:
        raise ColonyError(
            "invalid_input", f"{variable} must be a whole number such as {default}, not '{text}'."
        )
    return int(text)
