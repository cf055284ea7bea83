"""The shop's database, which lies beside the ledger and starts as shop.sql."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

HERE = Path(__file__).parent


@contextmanager
def database() -> Iterator[sqlite3.Connection]:
    """One transaction."""
    home = Path(os.environ.get("COLONY_HOME") or HERE / ".colony").expanduser()
    with closing(sqlite3.connect(home / "shop.db", timeout=30)) as connection, connection:
        connection.row_factory = sqlite3.Row
        connection.executescript((HERE / "shop.sql").read_text(encoding="utf-8"))
        yield connection
