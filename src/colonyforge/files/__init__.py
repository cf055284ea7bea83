"""Reading users' files, however they were saved."""

from colonyforge.files.structured import Source, read_source
from colonyforge.files.text import Document, decode, read_text

__all__ = ["Document", "Source", "decode", "read_source", "read_text"]
