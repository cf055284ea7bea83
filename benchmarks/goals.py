"""The speed goals. Our side is always checked and durably recorded."""

from benchmarks.harness import Goal

GOALS = {
    "S1": Goal(
        "`POST /v1/execute` to an echo forge, 256 connections",
        "over_http:ours",
        "FastAPI on uvicorn, with no token and no record",
        "over_http:fastapi",
        2,
    ),
    "S2": Goal(
        "The same, to a colony in another process",
        "over_http:ours_apart",
        "A FastAPI and aiohttp gateway",
        "over_http:fastapi_gateway",
        2,
    ),
    "S3": Goal(
        "`runtime.execute` of an echo forge, 64 callers",
        "in_process:ours_concurrent",
        "autogen-core `send_message`, recording nothing",
        "in_process:autogen",
        2,
    ),
    "S4": Goal(
        "The same, one caller",
        "in_process:ours_serial",
        'LangGraph with SQLite, `durability="sync"`',
        "in_process:langgraph",
        8,
    ),
    "S5": Goal(
        "A structured model call to an instant mock, 64 callers",
        "model_call:ours",
        "openai SDK `create`",
        "model_call:openai_sdk",
        2,
    ),
    "S6": Goal(
        "Synced ledger appends, 1,024 writers",
        "ledger:ours_append",
        "RocksDB, unsynced, with the same hashing",
        "ledger:rocksdb",
        1,
    ),
    "S7": Goal(
        "The state of one id among a million",
        "ledger:ours_state",
        "Redis `GET` on loopback",
        "ledger:redis_get",
        2,
    ),
    "S10": Goal("Mining log templates, in lines", "logs:ours", "Drain3", "logs:drain3", 4),
    "clean": Goal(
        "Cleaning a million rows by known rules",
        "clean:ours",
        "polars reading and writing them",
        "clean:polars",
        0.5,
    ),
    "help": Goal(
        "`colony --help`", "start_up:ours_help", "`import openai`", "start_up:openai_import", 2
    ),
    "import": Goal(
        "`import colonyforge`",
        "start_up:ours_import",
        "`import openai`",
        "start_up:openai_import",
        2,
    ),
}
