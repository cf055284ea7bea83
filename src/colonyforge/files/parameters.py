"""Parameters that stand for files: a path on the command line, an upload over HTTP.

Only someone at this machine may name a path. The router says whether that is who is calling.
"""

import io
from base64 import b64decode, b64encode
from pathlib import Path
from typing import Annotated, Any, BinaryIO, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationInfo,
    model_validator,
)

from colonyforge.files.text import reading


def _local_path(path: str, info: ValidationInfo) -> str:
    # There is no context when code makes the value itself, and code may name what it likes.
    if info.context is not None and not info.context.get("local"):
        raise ValueError("only a caller at this machine can name a path. Upload the content")
    if not path or "\0" in path:
        raise ValueError("this is not a path")
    return str(Path(path).absolute())


def _or_path(schema: dict[str, Any]) -> None:
    schema |= {"type": ["object", "string"], "format": "file"}


class File(BaseModel):
    """An upload, as `name` with `base64` or `text`. A local caller may give a path instead."""

    model_config = ConfigDict(extra="forbid", json_schema_extra=_or_path)

    name: str = Field(default="", max_length=255)
    base64: str | None = None
    text: str | None = None
    path: Annotated[str, AfterValidator(_local_path)] | None = None
    stamp: str | None = Field(default=None, description="Its size and time when it was named.")

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: Any) -> Any:
        return {"path": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _one_content(self) -> Self:
        if [self.base64, self.text, self.path].count(None) != 2:
            raise ValueError("give one of base64, text and path")
        if self.base64:
            b64decode(self.base64, validate=True)
        # An upload's name is only ever a label, even for code that is careless with it.
        name = (self.name or self.path or "").replace("\\", "/").rpartition("/")[2]
        self.name = name if name.strip(".") else "upload"
        return self

    @classmethod
    def of(cls, name: str, content: bytes) -> File:
        """A file that travels with its content."""
        return cls(name=name, base64=b64encode(content).decode())

    @classmethod
    def at(cls, path: str | Path) -> File:
        """A file on this machine. A key that was used with it does not fit it once it changes."""
        with reading(path):
            status = Path(path).stat()
        return cls(path=str(path), stamp=f"{status.st_size}@{status.st_mtime_ns}")

    def open(self) -> BinaryIO:
        if self.path is None:
            return io.BytesIO(b64decode(self.base64) if self.base64 else (self.text or "").encode())
        with reading(self.path):
            return Path(self.path).open("rb")

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_text(self) -> str:
        """Its text, whether it is plain text, HTML, PDF or a Word file."""
        from colonyforge.files.documents import document_text, read_document

        return (
            read_document(self.path) if self.path else document_text(self.read_bytes(), self.name)
        )


OutPath = Annotated[str, AfterValidator(_local_path), Field(json_schema_extra={"format": "path"})]
"""Where to write a file. A remote caller cannot give one."""
