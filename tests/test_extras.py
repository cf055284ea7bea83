import shlex
import sys

import pytest

from colonyforge.errors import ColonyError, require_extra

METADATA = """\
Name: colonyforge
Version: 9
Requires-Dist: click>=8
Requires-Dist: polars>=2; extra == 'data'
Requires-Dist: psycopg[binary]>=3; extra == 'cluster'
Requires-Dist: obstore; extra == "cluster"
"""


def test_a_missing_extra_gives_a_command_for_its_packages_and_this_python(write, monkeypatch):
    installed = write("site/colonyforge-9.dist-info/METADATA", METADATA)
    monkeypatch.syspath_prepend(installed.parents[1])
    with pytest.raises(ColonyError) as caught:
        require_extra("cluster", "not_installed_anywhere", "This")
    command = shlex.split(caught.value.message.removeprefix("This needs the `cluster` extra. Run:"))
    assert sys.executable in command
    assert [word for word in command[command.index("install") + 1 :] if "python" not in word] == [
        "psycopg[binary]>=3",
        "obstore",
    ]
