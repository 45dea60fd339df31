"""HTTP to a model's servers: a limit on requests in flight, sharing out, timeouts and retries."""

import json
import os
import random
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from time import monotonic, sleep
from typing import Any

import httpx
import tenacity

from rca_pipeline.llm.backend import ModelCallError, ModelSetupError
from rca_pipeline.study.models import ModelSpec

FIRST_PAUSE_SECONDS = 0.5
LONGEST_PAUSE_SECONDS = 30
_CONNECT_SECONDS = 10
_AZURE = re.compile(r"\.azure\.|/openai/deployments/|api-version=|//[^/]+/openai/v1$")
_MOST_BYTES = 64 * 2**20
_WORTH_RETRYING = {408, 409, 429, 498, 500, *range(502, 600)}


class RefusedError(ModelCallError):
    """The server understood the request and declined it, so trying again will not help."""

    def __init__(self, detail: str, said: str = "") -> None:
        super().__init__(detail)
        self.said = said or detail
        """The server's whole answer."""


class PassingError(ModelCallError):
    """Trouble that may pass, so the request is sent again."""

    def __init__(self, detail: str, retry_after: str = "") -> None:
        super().__init__(detail)
        self.pause = int(retry_after) if retry_after.isdecimal() else 0


class NoReplyError(PassingError):
    """The server took the request, and its reply was late or empty."""


@dataclass
class _Server:
    url: str
    busy: int = 0
    resting_until: float = 0.0


class Connections:
    def __init__(self, spec: ModelSpec) -> None:
        self._spec = spec
        self._servers = [_Server(url) for url in spec.url]
        self._slots = threading.BoundedSemaphore(spec.in_flight)
        self._lock = threading.Lock()
        self._last_used = threading.local()
        self._client: httpx.Client | None = None
        self._is_down = False

    def ask(
        self, path: str, body: object = None, read: Callable[[str, Any], Any] | None = None
    ) -> Any:
        """The JSON that a POST of `body` is answered with, or without one a GET; None if it is no
        JSON. `read` turns the URL and that JSON into the result, or raises a PassingError."""
        others = len(self._servers) - 1

        def pause(state: tenacity.RetryCallState) -> float:
            if (number := state.attempt_number - others) < 1:
                return 0  # Another server is yet to be tried.
            asked = getattr(state.outcome and state.outcome.exception(), "pause", 0)
            backoff = FIRST_PAUSE_SECONDS * 2 ** (number - 1) * random.uniform(1, 1.25)
            return float(min(max(backoff, asked), LONGEST_PAUSE_SECONDS))

        def exchange() -> Any:
            with self._slots, self._server() as server:
                reply = self._send(server.url, path, body)
                return read(server.url, reply) if read else reply

        # While nothing listens, each call tries each URL once, so that a long run fails quickly.
        stop = tenacity.stop_after_attempt(1 + others + (not self._is_down) * self._spec.retries)
        retry = tenacity.retry_if_exception_type(PassingError)
        try:
            return tenacity.Retrying(sleep, stop, pause, retry, reraise=True)(exchange)
        except PassingError as error:
            self._is_down = isinstance(error.__cause__, httpx.ConnectError | httpx.ConnectTimeout)
            raise

    def close(self) -> None:
        with self._lock:
            if self._client:
                self._client.close()
            self._client, self._is_down = None, False

    @contextmanager
    def _server(self) -> Iterator[_Server]:
        """The least busy of those that work; among equals, the one that holds this prefix."""
        now, last = monotonic(), getattr(self._last_used, "server", None)
        with self._lock:
            server = min(
                self._servers,
                key=lambda other: (max(other.resting_until, now), other.busy, other != last),
            )
            server.busy += 1
        self._last_used.server = server
        try:
            yield server
        except PassingError:
            server.resting_until = monotonic() + LONGEST_PAUSE_SECONDS
            raise
        finally:
            with self._lock:
                server.busy -= 1

    def _send(self, url: str, path: str, body: object) -> Any:
        base, _, version = url.partition("?")
        address = base + path + (version and f"{'&' if '?' in path else '?'}{version}")
        client = self._open_client()
        try:
            request = client.build_request("POST" if body else "GET", address, json=body)
            response, content = _within(self._spec.timeout_seconds, client, request)
        except httpx.HTTPError as error:
            said = self.without_key(f"{type(error).__name__}: {error}")
            kind = NoReplyError if isinstance(error, httpx.ReadTimeout) else PassingError
            raise kind(f"{url} did not answer: {said}") from error
        self._is_down = False
        if response.is_success:
            try:
                return json.loads(content)
            except (ValueError, RecursionError):
                return None
        status, said = response.status_code, self.without_key(content.decode(errors="replace"))
        detail = f"{url} answered {status}: {said[:300]}"
        if status in (401, 403) and body:
            raise ModelSetupError(
                detail, remedy="Check the key that the model's api_key_env names."
            )
        # llama-cpp-python's server gives 500 to a request that it cannot validate.
        if status in _WORTH_RETRYING and "validation error" not in said:
            raise PassingError(detail, response.headers.get("retry-after", ""))
        raise RefusedError(detail, said)

    def _open_client(self) -> httpx.Client:
        with self._lock:
            if self._client is None:
                seconds, key = self._spec.timeout_seconds, self._key()
                headers = {"Authorization": f"Bearer {key}"} if key else {}
                if key and any(map(_AZURE.search, self._spec.url)):
                    headers["api-key"] = key
                self._client = httpx.Client(
                    headers=headers,
                    timeout=httpx.Timeout(seconds, connect=min(seconds, _CONNECT_SECONDS)),
                    limits=httpx.Limits(max_connections=None, max_keepalive_connections=None),
                )
            return self._client

    def _key(self) -> str:
        if not (variable := self._spec.api_key_env):
            return ""
        key = os.environ.get(variable, "").strip()
        if not (key and key.isascii() and key.isprintable()):
            problem = "the variable that it names holds no key"
            remedy = "Export the server's key under that name."
            raise ModelSetupError(problem, place=f"{self._spec.url[0]}, api_key_env", remedy=remedy)
        return key

    def without_key(self, text: str) -> str:
        """Servers quote a key that they reject, and errors are stored."""
        key = self._key()
        return " ".join((text.replace(key, "[key]") if key else text).split())


def _within(
    seconds: float, client: httpx.Client, request: httpx.Request
) -> tuple[httpx.Response, bytes]:
    """A response and its body. httpx times each read alone, so a trickle would never end."""
    outcome: Future[tuple[httpx.Response, bytes]] = Future()
    deadline = monotonic() + seconds
    late = httpx.ReadTimeout(f"no whole reply within timeout_seconds ({seconds:g})")

    def receive() -> None:
        try:
            with closing(client.send(request, stream=True)) as response:
                content = bytearray()
                for chunk in response.iter_bytes():
                    content += chunk
                    if monotonic() > deadline:
                        raise late
                    if len(content) > _MOST_BYTES:
                        raise httpx.ReadError(f"the reply is over {_MOST_BYTES // 2**20} MB")
            outcome.set_result((response, bytes(content)))
        except Exception as error:
            outcome.set_exception(late if isinstance(error, httpx.ReadTimeout) else error)

    threading.Thread(target=receive, daemon=True).start()
    try:
        return outcome.result(seconds)
    except TimeoutError:
        raise late from None
