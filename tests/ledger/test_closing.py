import sqlite3
import threading

import pytest

from colonyforge.ledger import Ledger

COUNTING = """WITH RECURSIVE numbers(n) AS (SELECT begun() UNION ALL SELECT n + 1 FROM numbers)
    SELECT n FROM numbers LIMIT 200000"""


def test_closing_lets_another_threads_query_finish_and_refuses_its_next(tmp_path, background):
    ledger, begun = Ledger(tmp_path / "home"), threading.Event()

    def read():
        store = ledger.store
        store.db.create_function("begun", 0, lambda: begun.set() or 1)
        return store, store._run(COUNTING)

    reading = background(read)
    assert begun.wait(30)
    ledger.close()
    store, rows = reading.result()
    assert len(rows) == 200_000
    with pytest.raises(sqlite3.ProgrammingError, match="closed"):
        store.size()
