"""Opening a study's models behind the call cache, and keeping several requests in flight."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from rca_pipeline.core.domain import Usage
from rca_pipeline.core.files import digest, stamps
from rca_pipeline.core.messages import track, warn
from rca_pipeline.llm.backend import Backend, BudgetSpentError, Completion, Description, Request
from rca_pipeline.llm.cache import Cache
from rca_pipeline.study.models import ModelSettings, ModelSpec, shards_of

STUDY_MAX_TOKENS = 2048
_NOT_FOR_GREEDY = re.compile(r"qwen3(?!.*(instruct|coder))|qwq|deepseek-r1", re.IGNORECASE)
_NO_BEARING_ON_ANSWERS = {
    *("threads", "gpu_layers", "flash_attention", "device", "gguf", "url"),
    *("in_flight", "api_key_env", "retries"),
}

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


class Model:
    """Several threads may share one."""

    def __init__(self, backend: Backend, settings: ModelSettings, cache: Cache | None) -> None:
        self.backend = backend
        self.settings = settings
        self.real_calls = 0
        """Those that the cache could not answer."""
        self._cache = cache
        self._lock = threading.Lock()
        self._has_advised = False

    @cached_property
    def description(self) -> Description:
        return self.backend.describe()

    @property
    def max_tokens(self) -> int:
        return self.settings.max_tokens or min(STUDY_MAX_TOKENS, self.description.context // 7 + 1)

    def complete(self, request: Request) -> Completion:
        if self._cache is None:
            return self._compute(request)
        key = self._key(request)
        completion = self._cache.read(key, Completion)
        if completion is None or completion.is_empty:
            completion = self._compute(request)
            if not completion.is_empty:
                self._cache.write(key, completion)
        return completion

    def close(self) -> None:
        """Free the weights and the device. A later call takes them again."""
        self.backend.close()

    def _key(self, request: Request) -> str:
        # A schema's order of properties is the order of the answer, and `digest` sorts keys.
        asked = asdict(request) | {"schema": {"text": repr(request.schema)}}
        # What is not set is left out, so that calls from before these settings keep their keys.
        for name in ("thinking", "tools", "may_call"):
            if not asked[name]:
                del asked[name]
        if self.settings.key_cache != "f16":
            asked["key_cache"] = self.settings.key_cache
        if isinstance(self.settings, ModelSpec) and self.settings.extra_body:
            asked["extra_body"] = self.settings.extra_body
        return digest(self.description.weights, self.settings.strict, asked)

    def _compute(self, request: Request) -> Completion:
        stop_if_abandoned()
        if not all(charge(Usage()) for charge in _meters):
            raise BudgetSpentError("The budget is spent.")
        with self._lock:
            self.backend.start()
        started = time.perf_counter()
        completion = self.backend.complete(request)
        completion = completion.model_copy(update={"seconds": time.perf_counter() - started})
        with self._lock:
            for charge in _meters:
                charge(completion.usage)
            self._advise(str(completion.engine.get("model", "")), request)
            self.real_calls += 1
        return completion

    def _advise(self, name: str, request: Request) -> None:
        thinks_greedily = not request.temperature and request.thinking != "off"
        if thinks_greedily and not self._has_advised and _NOT_FOR_GREEDY.search(name):
            self._has_advised = True
            warn(
                f"the makers of {name} advise against thinking at temperature "
                "0, where it repeats itself without end. Set temperature: 0.6, or thinking: off."
            )


_open: dict[tuple[str, ModelSpec, Path], Model] = {}
_meters: list[Callable[[Usage], bool]] = []


@contextmanager
def metered(charge: Callable[[Usage], bool]) -> Iterator[None]:
    """Inside it, `charge` hears of each real call: of nothing before it, when False refuses the
    call, and of its usage afterwards."""
    _meters.append(charge)
    try:
        yield
    finally:
        _meters.remove(charge)


def open_model(spec: ModelSpec, home: Path) -> Model:
    """The same object for the same model and home, so that loaded weights serve the next caller."""
    key = (model_identity(spec), spec, home)
    if key not in _open:
        _open.setdefault(key, Model(_backend(spec, home), spec, Cache(home / "cache" / "calls")))
    return _open[key]


def close_models() -> None:
    for model in list(_open.values()):
        model.close()
    _open.clear()


def real_calls() -> int:
    """The calls of this process's open models that the cache could not answer."""
    return sum(model.real_calls for model in list(_open.values()))


def model_identity(spec: ModelSpec) -> str:
    """Changes when the answers could. It reads no weights and asks no server."""
    files = shards_of(spec.gguf) if spec.gguf and spec.gguf.is_file() else []
    weights = [stamps([file], file.parent) for file in files]
    return digest(spec.model_dump(exclude=_NO_BEARING_ON_ANSWERS), weights, spec.url[:1])


def _backend(spec: ModelSpec, home: Path) -> Backend:
    if spec.url:
        from rca_pipeline.llm.server import ServerBackend

        return ServerBackend(spec, Cache(home / "cache" / "servers"))
    from rca_pipeline.llm.local import LocalBackend

    return LocalBackend(spec)


def map_in_flight(
    work: Callable[[Item], Result], items: Sequence[Item], in_flight: int, label: str
) -> list[Result]:
    """Results in order, under a progress bar. An exception ends the rest at their next call."""
    if in_flight == 1:
        return [work(item) for item in track(items, label)]
    over = threading.Event()
    pool = ThreadPoolExecutor(in_flight, initializer=lambda: setattr(_worker, "over", over))
    try:
        return list(track(pool.map(work, items), label, len(items)))
    finally:
        over.set()
        pool.shutdown(wait=False, cancel_futures=True)


def stop_if_abandoned() -> None:
    """Raise in a thread whose result no one waits for, as after Ctrl-C."""
    if hasattr(_worker, "over") and _worker.over.is_set():
        raise CancelledError
