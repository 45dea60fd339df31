"""Reading raw files, however packed or encoded: as text, or as tables through a `Layout`.

Each record is either stored or rejected. DuckDB parses CSV strictly, block by block. Its lenient
modes lose good rows after a torn one and miscount lines, so a block that it refuses is split by
the reader of typed tables.
"""

import codecs
import glob
import gzip
import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from rca_pipeline.core.files import CUT_SHORT, encoding_of, tell_if_legacy
from rca_pipeline.core.messages import UserError, track
from rca_pipeline.core.text import sql_text
from rca_pipeline.core.typed_files import Header, Record, is_decoration, possible_headers, records
from rca_pipeline.sources.bulk.layout import Layout, quoted
from rca_pipeline.sources.intake import Intake
from rca_pipeline.store.database import read_files

MAX_LINE_BYTES = 1 << 20
HEAD_BYTES = 256 << 10
ZSTD = b"\x28\xb5\x2f\xfd"
_GZIP = b"\x1f\x8b"

Reject = Callable[[Path, int, str], None]
"""Is told the file, the line and the reason."""

BLOCK_BYTES = 64 << 20
"""No less than the longest record, which may then span two blocks but never three."""
_REFUSALS = (duckdb.InvalidInputException, duckdb.NotImplementedException)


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


def read_csv(intake: Intake, file: Path, layout: Layout) -> None:
    """Add the file's good records to `intake`, and reject the others. It may be packed."""
    with open_utf8(file, intake.reject) as stream:
        if header := _read_header(stream, file, layout.columns):
            blocks, count = _add_blocks(intake, file, layout, header, stream), _blocks_in([file])
            list(track(blocks, file.name, count) if count > 1 else blocks)


def read_csvs(
    intake: Intake, files: Sequence[Path], layout: Layout, *, limit_each: bool = False
) -> None:
    """The same for many files. Small ones with one header are parsed as one block, which is far
    quicker; if that shows a flaw, they are halved until the flawed file stands alone."""
    if len(files) == 1:
        with intake.one_file() if limit_each else nullcontext():
            read_csv(intake, files[0], layout)
    elif files and not (_blocks_in(files) == 1 and _add_together(intake, files, layout)):
        for half in (files[: len(files) // 2], files[len(files) // 2 :]):
            read_csvs(intake, half, layout, limit_each=limit_each)


def read_parquet(intake: Intake, files: Sequence[Path], layout: Layout) -> None:
    """The files have the same columns. A row's number stands for its line."""
    paths = parquet_columns(files[0], layout.columns)
    texts = (f"nullif({paths[name]}::TEXT, '') AS {quoted(name)}" for name in layout.columns)
    place = "file_index AS _file, file_row_number + 1 AS _line, '' AS _text, NULL AS _problem"
    with refusing_damage(files[0]):
        raw = f"(SELECT {place}, {', '.join(texts)} FROM {read_files(files, by_name=True)})"
        add_judged(intake, layout, raw, files, limit_each=True)


def parquet_columns(file: Path, needed: Sequence[str] = ()) -> dict[str, str]:
    """Each column's name, with dots where it is nested, and its SQL."""

    def within(fields: Sequence[pa.Field], *above: str) -> Iterator[tuple[str, ...]]:
        for field in fields:
            path = (*above, field.name)
            yield from within(field.type, *path) if pa.types.is_struct(field.type) else [path]

    with refusing_damage(file):
        paths = within(pq.read_schema(file))
    columns = {".".join(path): ".".join(map(quoted, path)) for path in paths}
    if missing := [name for name in needed if name not in columns]:
        raise UserError(f"has no column {', '.join(missing)}", file=file, remedy="Copy it again.")
    return columns


@contextmanager
def refusing_damage(file: Path) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, duckdb.IOException, duckdb.InvalidInputException) as error:
        problem = f"{CUT_SHORT}, or not Parquet ({error})"
        raise UserError(problem, file=file, remedy="Copy it again, or move it away.") from None


def column_names(file: Path, known: Sequence[str]) -> list[str]:
    """All names in the header, which is the line that holds the `known` ones."""
    with open_utf8(file, lambda *_: None) as stream:
        header = _read_header(stream, file, known)
    return list(header.names) if header else []


def add_judged(
    intake: Intake, layout: Layout, raw: str, files: Sequence[Path], *, limit_each: bool = False
) -> None:
    """Add the good rows of the relation `raw`, and reject the others. Beside its cells it has
    `_file` (an index of `files`), `_line`, `_text`, and a `_problem` if it cannot be read."""
    whole, broken = (f"(FROM {raw} WHERE _problem IS {state})" for state in ("NULL", "NOT NULL"))
    is_broken = intake.database.execute(f"SELECT 1 FROM {broken} LIMIT 1").fetchall()
    if not is_broken and _add_flawless(intake, layout, raw):
        return
    tests = " ".join(f"WHEN {test} THEN {sql_text(why)}" for why, test in layout.flaws().items())
    with_cause = replace(layout, fields={**layout.fields, "_cause": layout.cause})
    shaped = with_cause.query(whole, "_file", "_line", "_text")
    judged = f"(SELECT *, CASE {tests} END AS _flaw FROM ({shaped}))"
    flawed = intake.database.execute(f"""
        SELECT _file, list((_line, _problem, _text) ORDER BY _line) FROM (
            SELECT _file, _line, _text, min(coalesce(_cause, _flaw)) AS _problem
            FROM {judged} WHERE _flaw IS NOT NULL GROUP BY ALL
            UNION ALL SELECT _file, _line, _text, _problem FROM {broken}
        ) GROUP BY _file ORDER BY _file""").fetchall()
    good = f"FROM {judged} WHERE _flaw IS NULL AND _file"
    for index, rejects in flawed:
        with intake.one_file() if limit_each else nullcontext():
            intake.add_query(layout.table, f"{good} = {index}")
            for line, reason, text in rejects:
                intake.reject(files[index], line, reason, text or "")
    if len(flawed) < len(files):
        intake.add_query(layout.table, f"{good} NOT IN {[index for index, _ in flawed]}")


def _add_flawless(intake: Intake, layout: Layout, raw: str) -> bool:
    """Add all rows of the relation `raw`, or nothing if any has a flaw."""
    part = intake.write_part(layout.table, layout.query(raw))
    flawed = f"FROM {read_files([part])} WHERE {' OR '.join(layout.flaws().values())}"
    if intake.database.execute(f"SELECT 1 {flawed} LIMIT 1").fetchall():
        part.unlink()
        return False
    intake.add_part(layout.table, part)
    return True


def _blocks_in(files: Sequence[Path]) -> int:
    return sum(file.stat().st_size for file in files) // BLOCK_BYTES + 1


def _read_header(stream: io.BufferedReader, file: Path, columns: Sequence[str]) -> Header | None:
    """The first line that names all `columns`, or None for an empty file."""
    lines = iter(lambda: stream.readline(MAX_LINE_BYTES).decode(errors="replace"), "")
    lacking: list[list[str]] = []
    for header in possible_headers(lines):
        folded = {name.casefold() for name in header.names}
        if not (missing := [column for column in columns if column.casefold() not in folded]):
            return header
        lacking += [missing] * any(folded)
    if nearest := min(lacking, key=len, default=None):
        remedy = f"It needs the columns {', '.join(columns)}."
        raise UserError(f"lacks {', '.join(nearest)}", file=file, place="header", remedy=remedy)
    return None


def _add_together(intake: Intake, files: Sequence[Path], layout: Layout) -> bool:
    """Add all of the files, or nothing if they differ, are too large or have a flaw."""
    headers, block = set(), bytearray()
    with suppress(UserError, *_REFUSALS):
        for file in files:
            with open_utf8(file) as stream:
                headers.add(header := _read_header(stream, file, layout.columns))
                while len(block) <= BLOCK_BYTES and (body := whole_lines(stream, 1 << 16)):
                    block += body if body.endswith(b"\n") else body + b"\n"
                    if body.count(b'"') % 2:
                        return False
            if len(headers) > 1 or len(block) > BLOCK_BYTES or not header:
                return False
        return bool(
            header and _add_flawless(intake, layout, _parsed(intake, layout, header, block))
        )
    return False


def _add_blocks(
    intake: Intake, file: Path, layout: Layout, header: Header, stream: io.BufferedReader
) -> Iterator[None]:
    """Yields after each. The next is fetched while DuckDB works."""
    block, line = b"", header.line + 1
    with ThreadPoolExecutor(1) as ahead:
        while block := block or whole_lines(stream, BLOCK_BYTES):
            following = ahead.submit(whole_lines, stream, BLOCK_BYTES)
            end = line + block.count(b"\n") + (not block.endswith(b"\n"))
            if _add_strictly(intake, file, layout, header, block, range(line, end)):
                block, line = following.result(), end
            else:
                # The last record may run on into the following block.
                lines = (block + following.result()).decode(errors="surrogateescape").split("\n")
                split = records(lines, header, line)
                found = list(takewhile(lambda record, end=end: record.line < end, split))  # type: ignore[misc]
                _add_records(intake, file, layout, header, found)
                taken = found[-1].line + found[-1].text.count("\n") + 1 - line
                block, line = (
                    "\n".join(lines[taken:]).encode(errors="surrogateescape"),
                    line + taken,
                )
            yield


def _add_strictly(
    intake: Intake, file: Path, layout: Layout, header: Header, block: bytes, lines: range
) -> bool:
    """Where only values are wrong and each line is a record, its position is its line."""
    try:
        if _add_flawless(intake, layout, parsed := _parsed(intake, layout, header, block)):
            return True
        intake.database.execute(f"CREATE OR REPLACE TEMP TABLE block AS FROM {parsed}")
    except _REFUSALS:
        return False
    if intake.database.execute("SELECT count(*) FROM block").fetchall() != [(len(lines),)]:
        return False
    texts = block.decode(errors="replace").replace("\r\n", "\n").split("\n")[: len(lines)]
    intake.database.register("texts", pa.table({"_text": texts, "_line": lines}))
    raw = f"""(SELECT *, 0 AS _file, NULL AS _problem FROM block POSITIONAL JOIN texts
        WHERE trim(_text, {sql_text(f" {header.separator}")}) <> '')"""
    add_judged(intake, layout, raw, [file])
    return True


def _parsed(intake: Intake, layout: Layout, header: Header, block: bytes | bytearray) -> str:
    starts = range(0, len(block) - MAX_LINE_BYTES, MAX_LINE_BYTES)
    # DuckDB drops a line that outgrows its buffer without a word, and keeps spaces as text.
    if header.is_padded or any(block.find(b"\n", at, at + MAX_LINE_BYTES) < 0 for at in starts):
        raise duckdb.NotImplementedException
    (copy := intake.scratch / "block.csv").write_bytes(block)
    types = {f"c{index}": "VARCHAR" for index in range(len(header.names))}
    named = (f"c{header.position(name)} AS {quoted(name)}" for name in layout.columns)
    return f"""(SELECT {", ".join(named)} FROM read_csv({sql_text(glob.escape(str(copy)))},
        columns = {types}, delim = {sql_text(header.separator)}, header = false,
        auto_detect = false, quote = '"', escape = '"', strict_mode = true,
        max_line_size = {MAX_LINE_BYTES}, hive_partitioning = false))"""


def _add_records(
    intake: Intake, file: Path, layout: Layout, header: Header, found: Sequence[Record]
) -> None:
    found = [record for record in found if not is_decoration(record, header)]
    texts = {
        "_text": [record.text.encode(errors="replace").rstrip() for record in found],
        "_problem": [record.problem or None for record in found],
    }
    for name in layout.columns:
        at = header.position(name)
        texts[name] = [None if record.problem else record.cells[at] or None for record in found]
    raw = {name: pa.array(cells, pa.string()) for name, cells in texts.items()}
    lines = pa.array([record.line for record in found], pa.int64())
    intake.database.register("split", pa.table({**raw, "_line": lines}))
    add_judged(intake, layout, "(SELECT *, 0 AS _file FROM split)", [file])
