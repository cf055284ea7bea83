"""One project as a colony of another: python examples/nested/run.py"""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from colonyforge import Client, Runtime

HERE = Path(__file__).parent
COLONY = [sys.executable, "-m", "colonyforge"]


async def order(store: Path, url: str, token: str) -> None:
    os.environ["WAREHOUSE_TOKEN"] = token
    async with Runtime.open(store, home=store / ".colony") as runtime:
        for item, quantity in [("kettle", 5), ("lamp", 2)]:
            outcome = await runtime.execute("can_order", {"item": item, "quantity": quantity})
            print(f"{quantity} x {item}: {outcome.result}")
        outcome = await runtime.execute("stock", {"item": "kettle"})
        ours = runtime.ledger.get(outcome.evidence_id).describe()

    # Each ledger names the other's record.
    async with Client(url, token) as warehouse:
        theirs = await warehouse.evidence(ours["details"]["remote"]["evidence_id"])
    for name, record in [("store", ours), ("warehouse", theirs)]:
        print(
            f"The {name}'s evidence {record['evidence_id']}: {record['data']} kettles, "
            f"from colony '{record['source_colony']}', valid until {record['valid_until']}"
        )


def main(folder: Path) -> None:
    environment = os.environ | {"COLONY_HOME": str(folder / "warehouse"), "COLONY_URL": ""}
    options = {"cwd": HERE / "warehouse", "env": environment, "text": True}
    token = subprocess.check_output([*COLONY, "token", "create", "store"], **options).strip()
    command = [*COLONY, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as server:
        try:
            url = re.search(r"http://\S+", server.stdout.readline())[0]
            # A copy of the store is pointed at whichever port was free.
            store = shutil.copytree(HERE / "store", folder / "store")
            table = (store / "router.yaml").read_text(encoding="utf-8")
            table = table.replace("http://127.0.0.1:8001", url)
            (store / "router.yaml").write_text(table, encoding="utf-8")
            asyncio.run(order(store, url, token))
        finally:
            server.terminate()


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(temporary))
