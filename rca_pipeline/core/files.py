"""Files: their stamps and digests, their text in whichever encoding an editor chose, writes that a
reader sees whole or not at all, and private folders."""

import hashlib
import json
import os
import stat
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

from charset_normalizer import from_bytes
from pydantic_core import to_jsonable_python

from rca_pipeline.core.messages import UserError, console

MAX_TYPED_BYTES = 64 * 2**20
CUT_SHORT = "cut short"
"""How the reason begins when a file ends within a record, a document or an archive."""

# A few lines are too little to tell one legacy alphabet from another.
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]


def digest(*values: object) -> str:
    """The same text for equal values, whatever the order of their keys. Pass no sets."""
    text = json.dumps(to_jsonable_python(values), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


class Stamp(NamedTuple):
    """What the file system knows of a file. Any write changes it. Times are in nanoseconds."""

    size: int
    modified: int
    changed: int
    inode: int


def stamp_of(path: Path) -> Stamp | None:
    try:
        stat = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return None
    return Stamp(stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)


def content_digest(path: Path) -> str | None:
    """A file's digest, read once while the file stays as it is. None if there is no such file."""
    return (stamp := stamp_of(path)) and _remembered_digest(path, stamp)


@lru_cache(maxsize=20_000)
def _remembered_digest(path: Path, _stamp: Stamp) -> str:
    return file_digest(path)


def stamps(files: Iterable[Path], root: Path) -> list[tuple[str, int, int]]:
    """Name, size and change time of each file: a cheap stand-in for reading large ones."""
    found = ((path, path.stat()) for path in sorted(files))
    return [(os.path.relpath(path, root), stat.st_size, stat.st_mtime_ns) for path, stat in found]


def private_folder(folder: Path) -> None:
    """Make it, if need be, and close it to all but its owner. Its group keeps its rights if it has
    the set-group-ID bit, which a folder inherits from a team's shared one."""
    folder.mkdir(parents=True, exist_ok=True)
    mode = stat.S_IMODE(folder.stat().st_mode)
    closed = stat.S_IRWXO if mode & stat.S_ISGID else stat.S_IRWXO | stat.S_IRWXG
    if mode & closed:
        with suppress(PermissionError):  # It is another user's, and theirs to decide.
            folder.chmod(mode & ~closed)


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path beside `path`, which takes its place if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    aside = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield aside
        flush_to_disk(aside)
        aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def write_atomically(path: Path, text: str) -> None:
    with replacing(path) as aside:
        aside.write_text(text, encoding="utf-8")


def encoding_of(raw: bytes) -> str:
    found = from_bytes(raw, cp_isolation=_ENCODINGS, preemptive_behaviour=False).best()
    return found.encoding if found else "utf_8"


def read_typed_text(path: Path) -> str:
    """The file's text, with line feeds for line ends."""
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_TYPED_BYTES + 1)
        if len(raw) > MAX_TYPED_BYTES:
            problem = f"larger than the limit of {MAX_TYPED_BYTES >> 20} MB for this kind of file"
            raise UserError(problem, file=path, remedy="Check the path, or split the file.")
        text = raw.decode(encoding := encoding_of(raw))
    except OSError as error:
        raise UserError(f"{error.strerror}", file=path, remedy="Check the path.") from None
    except UnicodeDecodeError:
        remedy = "Save it as UTF-8 text; in a spreadsheet choose CSV UTF-8."
        raise UserError("is a workbook, or no readable text", file=path, remedy=remedy) from None
    tell_if_legacy(path, encoding)
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


@cache
def tell_if_legacy(path: Path, encoding: str) -> None:
    if encoding == "cp1252":
        console.print(f"{path} is not UTF-8, and was read as Western European (Windows-1252).")
