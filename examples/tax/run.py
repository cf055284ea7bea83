"""A tax rule turns out to be outdated. One command finds the reports; one corrects them."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


def colony(command: str) -> None:
    print(f"\n$ colony {command}", flush=True)
    subprocess.run([sys.executable, "-m", "colonyforge", *shlex.split(command)], check=True)


with TemporaryDirectory() as folder:
    shutil.copytree(Path(__file__).parent / "colonies", Path(folder, "colonies"))
    os.chdir(folder)
    os.environ["COLONY_HOME"] = str(Path(folder, ".colony"))

    colony("""run report --sales '{"books": 1000, "laptops": 500}'""")
    colony("""run report --sales '{"laptops": 800}'""")

    colony("ledger revoke --file tax/rates.csv --reason 'Books are taxed at 7% now.'")
    print("\nThe rate for books in rates.csv is corrected to 7.")
    rates = Path("colonies/tax/knowledge/rates.csv")
    rates.write_text(rates.read_text().replace("books,5", "books,7"))
    colony("ledger recompute")
    colony("ledger verify")
