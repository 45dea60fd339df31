"""A file's content as bytes, as UTF-8 or as text, however it was packed and saved."""

import codecs
import gzip
import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa

from rca_pipeline.core.files import CUT_SHORT, encoding_of, tell_if_legacy
from rca_pipeline.core.messages import UserError

MAX_LINE_BYTES = 1 << 20
HEAD_BYTES = 256 << 10
ZSTD = b"\x28\xb5\x2f\xfd"
_GZIP = b"\x1f\x8b"

Reject = Callable[[Path, int, str], None]
"""Is told the file, the line and the reason."""


class _Stream(io.RawIOBase):
    """What a decompressor or a decoder gives. It ends early where `reject` may be told so."""

    def __init__(self, read: Callable[[int], bytes], file: Path, reject: Reject | None) -> None:
        self._read, self._file, self._reject, self._line = read, file, reject, 1

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            content = self._read(min(len(buffer), HEAD_BYTES))
        except (EOFError, zlib.error, OSError, UnicodeError, pa.ArrowException) as error:
            problem = f"{CUT_SHORT}, or damaged ({error})"
            if not self._reject:
                raise UserError(problem, file=self._file, remedy="Copy it again.") from None
            self._reject(self._file, self._line, problem)
            self._read, content = lambda _: b"", b""
        self._line += content.count(b"\n")
        buffer[: len(content)] = content
        return len(content)


def unpacked(stream: Any, file: Path, reject: Reject | None) -> io.BufferedReader:
    if stream.peek(4).startswith(_GZIP):
        read = gzip.GzipFile(fileobj=stream).read1
    elif stream.peek(4).startswith(ZSTD):
        read = pa.CompressedInputStream(stream, "zstd").read
    else:
        return stream  # type: ignore[no-any-return]
    return io.BufferedReader(_Stream(read, file, reject), HEAD_BYTES)


@contextmanager
def open_bytes(file: Path, reject: Reject | None = None) -> Iterator[io.BufferedReader]:
    """The content of a plain, gzip or zstd file, after the NUL bytes that rotation may leave."""
    with io.BufferedReader(io.FileIO(file), HEAD_BYTES) as packed:
        stream = unpacked(packed, file, reject)
        if stream.peek(4).startswith(bytes(4)):
            while (ahead := stream.peek(1)).startswith(b"\0"):
                stream.read(len(ahead) - len(ahead.lstrip(b"\0")))
        yield stream


@contextmanager
def open_utf8(file: Path, reject: Reject | None = None) -> Iterator[io.BufferedReader]:
    """The same as UTF-8 with line feeds, which is what DuckDB reads."""
    with open_bytes(file, reject) as stream:
        head = stream.peek(1)
        # The head may end within a character.
        whole = next((end for end in range(len(head) - 1 & ~3, 0, -4) if head[end] < 0x80), None)
        is_plain = head.isascii() and b"\0" not in head[:8]
        encoding = "utf_8" if is_plain else encoding_of(head[: whole if head[8192:] else None])
        tell_if_legacy(file, encoding)
        if encoding != "utf_8" or (b"\r" in head and b"\n" not in head):
            text = io.TextIOWrapper(stream, encoding, "replace")
            recoded = _Stream(lambda size: text.read(size // 4 or 1).encode(), file, reject)
            stream = io.BufferedReader(recoded, HEAD_BYTES)
        stream.read(len(codecs.BOM_UTF8) * stream.peek(3).startswith(codecs.BOM_UTF8))
        yield stream


@contextmanager
def open_text(file: Path, reject: Reject | None = None) -> Iterator[io.TextIOWrapper]:
    """Bytes that are not UTF-8 are kept as surrogates, to be rejected later."""
    with open_utf8(file, reject) as stream:
        yield io.TextIOWrapper(stream, "utf-8", "surrogateescape")


def whole_lines(stream: io.BufferedReader, size: int) -> bytes:
    """The next block. Of a line that is far too long, only the start is held."""
    block = stream.read(size)
    end = rest = stream.readline(MAX_LINE_BYTES + 2)
    while rest and not rest.endswith(b"\n"):
        rest = stream.readline(MAX_LINE_BYTES)
    return block + end + (b"\n" if rest and rest is not end else b"")
