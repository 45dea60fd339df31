"""A file counts as downloaded when it has the size and the Git digest that the commit lists."""

import hashlib
import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from email.utils import parsedate_to_datetime
from functools import partial
from pathlib import Path, PurePosixPath
from typing import TypeVar
from urllib.parse import quote

import httpx
from filelock import FileLock, Timeout
from pydantic import BaseModel, NonNegativeInt, ValidationError
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from rca_pipeline.core.files import flush_to_disk
from rca_pipeline.core.messages import RunError, UserError, console, track

Result = TypeVar("Result")

PAUSES_SECONDS = (1.0, 3.0, 9.0)
"""Before each new try, unless the server says how long to wait."""
LONGEST_WAIT_SECONDS = 900
_REGULAR_FILE = "100"
_AGAIN = "Run the same command again; it goes on where it stopped."


class Repository(BaseModel):
    """An entry of `public_data.yaml`."""

    name: str
    commit: str
    prefixes: tuple[str, ...]
    credit: str


@dataclass(frozen=True)
class Hosts:
    listings: str = "https://api.github.com"
    files: str = "https://raw.githubusercontent.com"
    token: str = field(default="", repr=False)


class Entry(BaseModel):
    path: str
    mode: str
    sha: str
    size: NonNegativeInt = 0


class Listing(BaseModel):
    tree: list[Entry]
    truncated: bool = False


def fetch(repository: Repository, folder: Path, hosts: Hosts) -> tuple[int, int]:
    """How many files were downloaded, and how many were there already."""
    # A compressed answer could not be resumed by byte position.
    headers = {"Accept-Encoding": "identity"}
    if hosts.token:  # httpx leaves it out when it is redirected to another host.
        headers["Authorization"] = f"Bearer {hosts.token}"
    with (
        _locked(folder),
        httpx.Client(headers=headers, timeout=30, follow_redirects=True) as client,
    ):
        entries = _wanted(client, repository, hosts)
        missing = [entry for entry in entries if not _is_there(entry, _target(folder, entry))]
        size = sum(entry.size for entry in missing)
        if size > shutil.disk_usage(folder).free:
            problem = f"has no room for {size / 1e6:,.0f} MB"
            raise UserError(problem, file=folder, remedy="Free some space, or use --into.")
        console.print(f"{len(missing):,} file(s) to download, {size / 1e6:,.0f} MB.")
        for entry in track(missing, "Downloading"):
            url = f"{hosts.files}/{repository.name}/{repository.commit}/{quote(entry.path)}"
            _download(client, url, entry, _target(folder, entry))
    return len(missing), len(entries) - len(missing)


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / ".fetch.lock").acquire(timeout=0)
    except OSError as error:
        is_busy = isinstance(error, Timeout)
        problem = "another download is writing there" if is_busy else f"{error.strerror}"
        raise UserError(problem, file=folder, remedy="Name another folder with --into.") from None
    with lock:
        yield


def _wanted(client: httpx.Client, repository: Repository, hosts: Hosts) -> list[Entry]:
    url = f"{hosts.listings}/repos/{repository.name}/git/trees/{repository.commit}?recursive=1"
    try:
        listing = Listing.model_validate_json(
            _retrying(url, lambda: client.get(url).raise_for_status().content)
        )
    except ValidationError:
        raise RunError(f"{url} did not answer with a list of files.") from None
    regular = (entry for entry in listing.tree if entry.mode.startswith(_REGULAR_FILE))
    entries = [entry for entry in regular if entry.path.startswith(repository.prefixes)]
    if listing.truncated or not entries:
        raise RunError(f"{url} does not list all of the data. Clone the repository with git.")
    return entries


def _target(folder: Path, entry: Entry) -> Path:
    is_plain = entry.path.isprintable() and ".." not in PurePosixPath(entry.path).parts
    if not is_plain or folder.resolve() not in (folder / entry.path).resolve().parents:
        raise RunError(f"The listed path {entry.path!r} leads out of {folder}, and is refused.")
    return folder / entry.path


def _is_there(entry: Entry, target: Path) -> bool:
    if target.exists() and not _is_whole(entry, target):
        problem = "differs from the published file, and is never overwritten"
        raise UserError(problem, file=target, remedy="Move it away, or use --into.")
    return target.exists()


def _is_whole(entry: Entry, file: Path) -> bool:
    if not file.is_file() or file.stat().st_size != entry.size:
        return False
    with file.open("rb") as stream:
        blob = hashlib.file_digest(stream, lambda: hashlib.sha1(b"blob %d\0" % entry.size))
    return blob.hexdigest() == entry.sha


def _download(client: httpx.Client, url: str, entry: Entry, target: Path) -> None:
    part = target.with_name(f".{target.name}.part")
    part.parent.mkdir(parents=True, exist_ok=True)
    part.touch()
    _retrying(url, partial(_continue, client, url, entry, part))
    if not _is_whole(entry, part):
        part.unlink()
        raise RunError(f"{url} is not the file that the commit lists, and was discarded. {_AGAIN}")
    flush_to_disk(part)
    part.replace(target)


def _continue(client: httpx.Client, url: str, entry: Entry, part: Path) -> None:
    if (held := part.stat().st_size) >= entry.size:
        return
    with client.stream("GET", url, headers={"Range": f"bytes={held}-"} if held else {}) as response:
        is_resumed = response.raise_for_status().status_code == httpx.codes.PARTIAL_CONTENT
        with part.open("ab" if is_resumed else "wb") as stream:
            for chunk in response.iter_bytes():
                stream.write(chunk)
                if stream.tell() > entry.size:
                    return


def _retrying(url: str, request: Callable[[], Result]) -> Result:
    def pause(state: RetryCallState) -> float:
        if asked := _wait_asked_by(state.outcome and state.outcome.exception()) or 0:
            if asked > LONGEST_WAIT_SECONDS:
                raise RunError(
                    f"{url} asks for a wait of {asked / 60:,.0f} minutes. Set GITHUB_TOKEN for a "
                    f"higher limit, or wait. {_AGAIN}"
                )
            console.print(f"The server asks for a wait of {asked:.0f} s.")
        return max(asked, *PAUSES_SECONDS[: state.attempt_number])

    stop = stop_after_attempt(len(PAUSES_SECONDS) + 1)
    try:
        return Retrying(time.sleep, stop, pause, retry_if_exception(_may_pass), reraise=True)(
            request
        )
    except httpx.HTTPStatusError as error:
        code, phrase = error.response.status_code, error.response.reason_phrase
        hint = "Set or renew the token. " if code in (401, 403) else ""
        raise RunError(f"{url} answered {code} {phrase}. {hint}{_AGAIN}") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        problem = f"{url} could not be fetched ({error})"
        raise RunError(f"{problem}. Check the connection. {_AGAIN}") from None


def _may_pass(error: BaseException) -> bool:
    if not isinstance(error, httpx.HTTPStatusError):
        return isinstance(error, httpx.HTTPError)
    is_busy = error.response.is_server_error or error.response.status_code == 429
    return is_busy or _wait_asked_by(error) is not None


def _wait_asked_by(error: object) -> float | None:
    """Seconds, by Retry-After in either of its forms or by the end of GitHub's rate limit."""
    headers = (
        error.response.headers if isinstance(error, httpx.HTTPStatusError) else httpx.Headers()
    )
    with suppress(ValueError, OverflowError):
        if after := headers.get("retry-after", "").strip():
            if after.isdecimal():
                return float(after)
            return max(0, parsedate_to_datetime(after).timestamp() - time.time())
        if headers.get("x-ratelimit-remaining") == "0":
            return max(0, int(headers.get("x-ratelimit-reset", "")) - time.time())
    return None
