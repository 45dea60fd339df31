"""The registry of sources, workflows, auditor rules and scores, and the plugins that add to it.

Built-in and outside code register alike: with a decorator, when their module is imported.
"""

import sys
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib import import_module, invalidate_caches
from importlib.metadata import entry_points
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Protocol, TypeVar, cast

from rca_pipeline.core.files import Stamp, stamp_of
from rca_pipeline.core.messages import UserError
from rca_pipeline.core.source_code import LIBRARY, PACKAGE, module_file, modules_run_by

Entry = TypeVar("Entry")
Code = TypeVar("Code", bound=Callable[..., Any])

_lock = threading.RLock()
_registries: list["Registry[Any]"] = []


class Decorator(Protocol):
    def __call__(self, code: Code, /) -> Code: ...


class Registry(Mapping[str, Entry], Generic[Entry]):
    """All that is registered with one decorator, by name, in alphabetical order.

    Its built-ins are the modules of `package` in which a line starts with `@decorator`.
    """

    def __init__(self, decorator: str, package: str) -> None:
        self._decorator, self._package, self._has_built_ins = decorator, package, False
        self._entries: dict[str, tuple[Entry, Callable[..., Any]]] = {}
        _registries.append(self)

    def registering(
        self, name: str | Code | None, entry_for: Callable[[str, Code], Entry]
    ) -> Decorator:
        """A decorator's result, whether it was used bare or called. A name defaults to that of
        the function or class, with hyphens for underscores."""

        def register(code: Code) -> Code:
            key = name if isinstance(name, str) else code.__name__.replace("_", "-")
            is_ours = code.__module__.startswith(f"{PACKAGE}.")
            taken = (self._entries if is_ours else self._with_built_ins()).get(key)
            if taken and taken[1].__module__ != code.__module__:
                problem = f"{taken[1].__module__} has already registered the {self._decorator}"
                raise UserError(f"{problem} '{key}'", file=code.__module__, remedy="Rename it.")
            self._entries[key] = entry_for(key, code), code
            return code

        return cast(Decorator, register(name) if callable(name) else register)

    def code(self, name: str) -> Callable[..., Any]:
        """The function or class that was registered."""
        return self._whole()[name][1]

    def __getitem__(self, name: str) -> Entry:
        return self._whole()[name][0]

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._whole()))

    def __len__(self) -> int:
        return len(self._whole())

    def _whole(self) -> dict[str, tuple[Entry, Callable[..., Any]]]:
        if _plugins.wanted is None:
            load_plugins()
        return self._with_built_ins()

    def _with_built_ins(self) -> dict[str, tuple[Entry, Callable[..., Any]]]:
        with _lock:
            if not self._has_built_ins:
                self._has_built_ins = True
                for file in sorted(LIBRARY.joinpath(self._package).rglob("*.py")):
                    if f"\n@{self._decorator}".encode() in file.read_bytes():
                        import_module(".".join(file.relative_to(LIBRARY.parent).parts)[:-3])
        return self._entries


class _Plugins:
    """The outside modules that were imported for a study, and how their files stood then."""

    def __init__(self) -> None:
        self.wanted: tuple[Path | None, tuple[str, ...]] | None = None
        self.files: dict[str, tuple[Path, Stamp | None]] = {}
        self.added_path = ""

    def have_changed(self) -> bool:
        return any(stamp_of(file) != stamp for file, stamp in self.files.values())

    def forget(self) -> None:
        for name in self.files:
            sys.modules.pop(name, None)
        for entries in (registry._entries for registry in _registries):
            for key in [key for key, (_, code) in entries.items() if code.__module__ in self.files]:
                del entries[key]
        self.files.clear()

    def look_in(self, folder: Path | None) -> None:
        with suppress(ValueError):
            sys.path.remove(self.added_path or "\0")
        self.added_path = str(folder) if folder and str(folder) not in sys.path else ""
        sys.path += filter(None, [self.added_path])
        invalidate_caches()


_plugins = _Plugins()


def load_plugins(folder: Path | None = None, names: Sequence[str] = ()) -> None:
    """Make the installed plugins and a study's own the ones in force, as their files are now."""
    with _lock:
        if _plugins.wanted == (folder, tuple(names)) and not _plugins.have_changed():
            return
        _plugins.forget()
        _plugins.look_in(folder)
        _plugins.wanted = folder, tuple(names)
        try:
            for name in (*_installed(), *names):
                import_outside(name)
        except BaseException:
            _plugins.wanted = None
            raise


def import_outside(name: str) -> ModuleType:
    """Import a user's module and its helpers from their source, and watch them for edits."""
    if not module_file(name):
        invalidate_caches()
    with _lock:
        for module, file in modules_run_by([name]).items():
            if module not in _plugins.files and not module.startswith(PACKAGE + "."):
                _plugins.files[module] = file, stamp_of(file)
                sys.modules.pop(module, None)
                # Python takes old bytecode for current if an edit keeps the second and the size.
                with suppress(OSError):
                    Path(cache_from_source(str(file))).unlink()
        try:
            return import_module(name)
        except UserError:
            raise
        except Exception as error:
            raise _explained(name, error) from None


@cache
def _installed() -> list[str]:
    return sorted({point.module for point in entry_points(group=PACKAGE)})


def _explained(name: str, error: Exception) -> UserError:
    frames = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
    frames += [(error.filename or "", error.lineno)] if isinstance(error, SyntaxError) else []
    theirs = {str(file) for file, _ in _plugins.files.values()}
    file, line = next((frame for frame in reversed(frames) if frame[0] in theirs), (name, None))
    problem = f"cannot be imported ({type(error).__name__}: {error})"
    remedy = "Mend it." if line else "Put it beside the study file, or install it."
    return UserError(problem, file=file, place=f"line {line}" if line else "", remedy=remedy)
