"""The speed goals. Our side is always checked and durably recorded."""

from benchmarks.harness import Goal

GOALS = {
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
}
