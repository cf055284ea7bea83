import io
from compression import bz2, gzip, lzma, zstd

import pytest

from colonyforge import ColonyError
from colonyforge.files.streams import text_blocks

TEXT = "".join(f"line {number}: München, 北京\n" for number in range(2000))

pytestmark = pytest.mark.parametrize("codec", [gzip, zstd, lzma, bz2], ids=lambda one: one.__name__)


def read(data):
    return "".join(text_blocks(io.BytesIO(data), "log"))


def test_a_compressed_file_gives_its_text_even_if_it_was_appended_to(codec):
    assert read(codec.compress(TEXT.encode()) * 2) == TEXT * 2


@pytest.mark.parametrize("ending", [b"", b"\xff" * 500], ids=["cut", "overwritten"])
def test_a_damaged_one_is_refused(codec, ending):
    packed = codec.compress(TEXT.encode())
    with pytest.raises(ColonyError, match="log is a damaged or unfinished"):
        read(packed[: len(packed) // 2] + ending)


def test_one_that_unpacks_without_end_is_refused(codec):
    packed = codec.compress((b"a" * 2**19 + b"\n") * 16) * 1000
    with pytest.raises(ColonyError, match="unpacks to over"):
        sum(map(len, text_blocks(io.BytesIO(packed), "log")))
