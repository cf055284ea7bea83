"""The settings that a server turns out to accept, learnt from its errors and not from names."""

import re
import sys
from typing import TYPE_CHECKING, Any

from colonyforge.models.connection import Connection
from colonyforge.models.exchange import Adapted, Busy, Question
from colonyforge.models.rejections import Rejection, failure, tools_rejected

if TYPE_CHECKING:
    from colonyforge.contracts import Contract

# A complaint about the limit may use any of its names, whichever was sent.
_LIMIT = re.compile(r"max_?(completion|output|new)?_?tokens|maximum tokens you requested")
_FORMAT = re.compile(
    r"response.?(format|schema)|json.?schema|invalid schema(?! for function)"
    r"|json.?(object|mode|output)|grammar|structured.out|output.?(config|format)|text\.format"
)
_THIS_SCHEMA = re.compile(
    r"invalid.(json.)?schema|keyword|grammar|conversion|features|in context|unknown name|\$ref"
)
_CEILING = re.compile(
    r"(?:at most|equal to|<=|\[1,|between 1 and|\d >|maximum value of|model limit of)"
    r"[ `]*([1-9]\d*)"
)
_TOO_HIGH = re.compile(r"too (large|high)|exceed|less than|at most|maximum")
_BAD_VALUE = re.compile(r"too small|at least|minimum|range|greater|between")
_LOWEST_CEILING = 512
MOST_CONTRACTS = 1024


class Settings:
    """Each setting only ever weakens, so concurrent requests may learn the same thing safely.

    `modes` and `limit_fields` are in the order in which to try them.
    """

    def __init__(self, model: str, modes: tuple[str, ...], limit_fields: tuple[str, ...]) -> None:
        self._model = model
        self._modes = modes
        self._limit_fields = limit_fields
        self._rejected: set[str | float] = set()  # settings, and single temperatures
        self._ceiling = sys.maxsize
        self._schemas_work = False
        self._mode = 0
        self._contract_modes: dict[Contract, int] = {}

    def choose(self, question: Question) -> dict[str, Any]:
        """The mode, limit and temperature to send."""
        sent: dict[str, Any] = {}
        if question.max_tokens is not None:
            for field in self._limit_fields:
                if field not in self._rejected:
                    sent[field] = min(question.max_tokens, self._ceiling)
                    break
        temperature = question.temperature
        if temperature is not None and self._rejected.isdisjoint(("temperature", temperature)):
            sent["temperature"] = temperature
        sent["mode"] = "text"
        if (contract := question.contract) is not None:
            sent["mode"] = self._modes[max(self._mode, self._contract_modes.get(contract, 0))]
        return sent

    def accepted(self, sent: dict[str, Any]) -> None:
        if sent["mode"] == "json_schema":
            self._schemas_work = True

    def rejected(
        self, question: Question, sent: dict[str, Any], rejection: Rejection, connection: Connection
    ) -> Exception:
        """What a transport must raise, once anything that the rejection teaches is learnt."""
        if question.tools and rejection.blames_tools:
            return tools_rejected(self._model, connection.redact(rejection.message))
        meaning = failure(rejection, connection, self._model)
        error = meaning.error if isinstance(meaning, Busy) else meaning
        if rejection.overflow:
            if 0 < rejection.room < limit_of(sent):
                return Adapted(error, rejection.room)
        elif error.code != "model_refused" and self._adapt(question, sent, rejection):
            return Adapted(error)
        return meaning

    def _adapt(self, question: Question, sent: dict[str, Any], rejection: Rejection) -> bool:
        """Gives up the setting that the rejection blames, if it blames one that was sent."""
        words = rejection.words
        if not rejection.blames_request:
            return False
        contract = question.contract if sent["mode"] != "prompt" else None
        # The format comes first: a complaint about a schema may quote a field named temperature.
        if contract is not None and _FORMAT.search(words):
            self._weaken_mode(contract, sent["mode"], words)
            return True
        if rejection.status == 500 and not rejection.unsupported:
            return False
        # One caller's wrong value must not cost every other caller the setting.
        wrong_value = _TOO_HIGH.search(words) or _BAD_VALUE.search(words)
        if "temperature" in sent and "temperature" in words:
            self._rejected.add(sent["temperature"] if wrong_value else "temperature")
            return True
        for field in self._limit_fields:
            if field in sent and _LIMIT.search(words):
                if (ceiling := _CEILING.search(words)) and int(ceiling[1]) < sent[field]:
                    self._ceiling = min(self._ceiling, int(ceiling[1]))
                elif _TOO_HIGH.search(words) and sent[field] > _LOWEST_CEILING:
                    self._ceiling = min(self._ceiling, sent[field] // 2)
                elif wrong_value:
                    return False
                else:
                    self._rejected.add(field)
                return True
        if contract is not None and "schema" in words and not question.tools:
            self._weaken_mode(contract, sent["mode"], words)
            return True
        return False

    def _weaken_mode(self, contract: Contract, mode: str, words: str) -> None:
        weaker = self._modes.index(mode) + 1
        if self._schemas_work or (mode == "json_schema" and _THIS_SCHEMA.search(words)):
            # One contract's keywords must not cost the others their enforcement.
            if len(self._contract_modes) >= MOST_CONTRACTS:
                self._contract_modes.clear()
            self._contract_modes[contract] = weaker
        else:
            self._mode = max(self._mode, weaker)


def limit_of(sent: dict[str, Any]) -> int:
    return int(sent.get("max_tokens") or sent.get("max_completion_tokens") or 0)
