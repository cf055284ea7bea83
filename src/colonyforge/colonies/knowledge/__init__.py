"""A colony's folder of documents and tables: searched in memory, with each version as evidence."""

from colonyforge.colonies.knowledge.shelf import Shelf
from colonyforge.colonies.knowledge.versions import version_key

__all__ = ["Shelf", "version_key"]
