"""An OpenAI-compatible server that takes a fixed time to summarise, and counts what it is sent.

A reply is five sentences of the prompt, picked by a hash of all of it: any change to a prompt
changes the reply, as with a real model. Each carries a mark of how many calls led up to it.
"""

import asyncio
import json
import random
import re
import sys
import time
from collections import Counter
from typing import Any

from aiohttp import web

from colonyforge.library.summarize.verify import DECOYS

_MARK = re.compile(r"round(x+)")
_SENTENCE = re.compile(r"[^.!?。\n]{12,}")
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]{3,}")
_FALSE = {decoy.text for decoy in DECOYS}


def reply(prompt: str, schema: str, depth: int) -> str:
    if "verdicts" in schema:
        claims = map(json.loads, prompt.splitlines())
        verdicts = [{"id": one["id"], "supported": one["claim"] not in _FALSE} for one in claims]
        return json.dumps({"verdicts": verdicts})
    if "pronouns" in schema:
        return json.dumps(_reading(json.loads(prompt)["passage"]))
    numbered = re.findall(r"^\[(\d+)\] (.{12,})", prompt, re.M) if schema else []
    lines = numbered or list(enumerate(_SENTENCE.findall(prompt)))
    picked = sorted(random.Random(prompt).sample(range(len(lines)), min(5, len(lines))))
    written = [
        {"text": f"{_opening(line)} round{'x' * depth}.", "sources": [int(number)]}
        for number, line in (lines[index] for index in picked)
    ]
    if schema:
        return json.dumps({"sentences": written})
    return " ".join(one["text"] for one in written)


def _reading(passage: str) -> dict[str, Any]:
    """For `relations`: the commonest names, and that those who share a sentence know each other."""
    names = [name for name, _ in Counter(_NAME.findall(passage)).most_common(6)]
    relations = [
        {"a": present[0], "b": present[1], "relation": "knows", "quote": sentence}
        for sentence in _SENTENCE.findall(passage)
        if len(present := [name for name in names if name in sentence]) > 1
    ]
    people = [{"name": name, "aliases": []} for name in names]
    return {"people": people, "relations": relations[:3], "pronouns": []}


def _opening(line: str) -> str:
    words = _MARK.sub("", line).split()
    return " ".join(words[:20])[: 120 if len(words) > 3 else 30]


class Mock:
    def __init__(self) -> None:
        self.latency = 0.0
        self.seen: set[int] = set()
        self.counts: Counter[str] = Counter()

    async def chat(self, request: web.Request) -> web.Response:
        due = time.monotonic() + self.latency
        body: dict[str, Any] = await request.json()
        whole = "\n".join(message["content"] for message in body["messages"])
        depth = 1 + max(map(len, _MARK.findall(whole)), default=0)
        schema = json.dumps(body["response_format"]) if "response_format" in body else ""
        content = reply(body["messages"][-1]["content"], schema, depth)
        read, written = len(whole.encode()) // 4, len(content.encode()) // 4
        self.counts.update(calls=1, chunks=depth == 1, tokens=read + written)
        self.counts["unseen"] += hash(whole) not in self.seen
        self.counts["depth"] = max(self.counts["depth"], depth)
        self.seen.add(hash(whole))
        await asyncio.sleep(due - time.monotonic())
        message = {"role": "assistant", "content": content}
        usage = {"prompt_tokens": read, "completion_tokens": written}
        return web.json_response(
            {"id": "mock", "object": "chat.completion", "created": 0, "model": "mock"}
            | {"choices": [{"index": 0, "finish_reason": "stop", "message": message}]}
            | {"usage": usage | {"total_tokens": read + written}}
        )

    async def reset(self, request: web.Request) -> web.Response:
        """Gives the counts so far, and sets the latency."""
        counts, self.counts = self.counts, Counter()
        self.latency = float(request.query["latency"])
        return web.json_response(counts)


if __name__ == "__main__":
    mock, app = Mock(), web.Application(client_max_size=2**26)
    app.add_routes([web.post("/v1/chat/completions", mock.chat), web.get("/reset", mock.reset)])
    web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None)
