"""The call cache: one file for each call, so that any number of machines can share the folder."""

import hashlib
import json
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from rca_pipeline.core.files import write_atomically
from rca_pipeline.llm.backend import ModelUnusableError

Entry = TypeVar("Entry", bound=BaseModel)
_SEAL_LENGTH = len('{"checksum":"",') + 32


class Cache:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def read(self, key: str, kind: type[Entry]) -> Entry | None:
        """A damaged entry counts as missing, and is written again."""
        try:
            text = self._file(key).read_bytes().decode()
            if text == _sealed(key, content := "{" + text[_SEAL_LENGTH:]):
                return kind.model_validate_json(content)
            entry = kind.model_validate_json(text)
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return None
        if not json.loads(text).keys() <= kind.model_fields.keys():
            return None
        # It is from before there were checksums. From now on, damage to it is noticed too.
        with suppress(ModelUnusableError):
            self.write(key, entry)
        return entry

    def holds(self, key: str) -> bool:
        """Whether there is an entry, whole or damaged."""
        return self._file(key).exists()

    def forget(self, key: str) -> None:
        with suppress(OSError):
            self._file(key).unlink()

    def write(self, key: str, entry: BaseModel) -> None:
        try:
            write_atomically(self._file(key), _sealed(key, entry.model_dump_json()))
        except OSError as error:
            # Going on would spend model time on results that cannot be kept.
            raise ModelUnusableError(
                f"{self.folder}: cannot save to the cache ({error.strerror}). "
                "Make room or allow writing, and run again; finished calls are kept."
            ) from error

    def remember(self, key: str, kind: type[Entry], compute: Callable[[], Entry]) -> Entry:
        entry = self.read(key, kind)
        if entry is None:
            entry = compute()
            self.write(key, entry)
        return entry

    def _file(self, key: str) -> Path:
        return self.folder / key[:2] / f"{key}.json"


def _sealed(key: str, entry: str) -> str:
    """The entry's JSON with a first field that is a checksum of its key and all the rest."""
    checksum = hashlib.sha256(f"{key}{entry}".encode()).hexdigest()[:32]
    return f'{{"checksum":"{checksum}",{entry[1:]}'
