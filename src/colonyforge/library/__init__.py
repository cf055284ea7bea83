"""The built-in forges, written on the public API as a user would write them."""

from typing import Any

from colonyforge.forges.forge import Forge
from colonyforge.library.summarize import summarize

BUILT_INS: list[Forge[Any]] = [summarize]
