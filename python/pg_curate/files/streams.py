"""Opens a file whatever its compression, which only its first bytes can be trusted to tell."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, BinaryIO, cast

from isal import igzip, isal_zlib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["DAMAGE", "MARK_INVALID", "decoded", "read_head", "unpacked", "zstd"]

_ISAL_ERROR = cast(type[Exception], isal_zlib.error)
DAMAGE = (EOFError, OSError, zlib.error, _ISAL_ERROR, lzma.LZMAError, zstd.ZstdError)
"""What reading a truncated or corrupt archive raises."""

# As "replace", but with a mark that the loader can tell from a real U+FFFD, and count.
MARK_INVALID = "pg_curate.mark"
codecs.register_error(MARK_INVALID, lambda error: ("\udfff", error.end))

_WINDOW = zstd.DecompressionParameter.window_log_max
_ARCHIVES: dict[bytes, Callable[[Any], Any]] = {
    rb"\x1f\x8b": gzip.open,
    # The second form is a skippable frame, which pzstd puts first.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": lambda file: zstd.open(
        file, options={_WINDOW: _WINDOW.bounds()[1]}
    ),
    rb"BZh[1-9]1AY": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
}


@contextmanager
def unpacked(file: BinaryIO, large_records: bool = False) -> Iterator[io.BufferedIOBase]:
    """Read `file` from its start through as many decompressors as it needs.

    ISA-L inflates several times as fast as zlib, but withholds the last 8 kB before any damage.
    That is no whole record if they are large.
    """
    file.seek(0)
    stream: Any = file
    with ExitStack() as stack:
        for _ in range(3):
            magic = read_head(stream, 8)
            stream.seek(0)
            opener = next((fn for mark, fn in _ARCHIVES.items() if re.match(mark, magic)), None)
            if opener is None:
                break
            if large_records and opener is gzip.open:
                opener = igzip.open
            stream = stack.enter_context(opener(stream))
        yield stream


def read_head(stream: io.BufferedIOBase, size: int) -> bytes:
    """Read up to `size` bytes. Damage is left for the full read, which can say where it is."""
    head = bytearray()
    with suppress(*DAMAGE):
        while len(head) < size and (chunk := stream.read1(size - len(head))):
            head += chunk
    return bytes(head)


def decoded(stream: Any, encoding: str) -> io.TextIOWrapper:
    """Read text whose lines end in LF, CRLF or CR, and keep those ends."""
    return io.TextIOWrapper(stream, encoding, MARK_INVALID, newline="")
