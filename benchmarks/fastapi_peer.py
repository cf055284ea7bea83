"""The peers of S1 and S2: a typed FastAPI echo, and a gateway to it. Neither checks a token."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
from fastapi import FastAPI
from pydantic import BaseModel


class Text(BaseModel):
    text: str


class Request(BaseModel):
    intent: str
    input: Text


class Answer(BaseModel):
    status: str
    result: Text


@asynccontextmanager
async def connected(app: FastAPI) -> AsyncIterator[None]:
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as app.state.session:
        yield


echo, gateway = FastAPI(), FastAPI(lifespan=connected)


@echo.post("/v1/execute")
async def answer(request: Request) -> Answer:
    return Answer(status="ok", result=request.input)


@gateway.post("/v1/execute")
async def forward(request: Request) -> Answer:
    async with gateway.state.session.post(
        os.environ["BACKEND"], json=request.model_dump()
    ) as reply:
        return Answer.model_validate_json(await reply.read())
