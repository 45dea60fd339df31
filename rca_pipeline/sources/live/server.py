"""Asking one server for JSON: read-only, within bounds, with the environment's credentials."""

import os
import re
import ssl
import time
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Any, Self, TypeVar
from urllib.parse import urlsplit

import httpx
import tenacity
from pydantic_core import from_json

from rca_pipeline.core.messages import UserError

IN_FLIGHT = 4
MAX_REQUESTS = 10_000
MAX_ANSWER_BYTES = 64 << 20

_CONNECT_SECONDS = 5
_TRIES = 3
_TRUSTING_NONE = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_BUSY = (429, 502, 503, 504)
_ASKS_FOR_LESS = re.compile(r"too (many|large|long)|exceed|limit|larger than", re.IGNORECASE)

Item = TypeVar("Item")
Result = TypeVar("Result")


class ServerError(Exception):
    """Its text completes a sentence that begins with the server's name."""


class NotFoundError(ServerError):
    pass


class BadQueryError(ServerError):
    """A question that is put another way may still be answered."""


class TooMuchError(BadQueryError):
    """A smaller question may still be answered."""


class _PassingError(ServerError):
    pause: int | None = None
    """The seconds that the server asked to be left alone."""


class Server:
    """Its time and its count of requests run from when it is made."""

    def __init__(self, kind: str, url: str, seconds: float) -> None:
        self._url, self._prefix, self._seconds = url, f"RCA_{kind.upper()}_", seconds
        self._deadline, self._requests = time.monotonic() + seconds, count(1)
        token, user, password = map(self._setting, ("TOKEN", "USER", "PASSWORD"))
        login = b64encode(f"{user}:{password}".encode()).decode() if user else ""
        token = token.removeprefix("Bearer ")
        tenant = self._setting("TENANT") or _environment("RCA_TENANT")
        headers = {
            "Accept": "application/json",
            "Authorization": f"Bearer {token}" if token else login and f"Basic {login}",
            "X-Scope-OrgID": tenant,
            "x-tenant": tenant if kind == "jaeger" else "",
        }
        self._secrets = list(filter(None, (token, login, password)))
        self._client = httpx.Client(
            headers={name.encode(): value.encode() for name, value in headers.items() if value},
            # Loading the authorities takes a while, and plain HTTP has no use for them.
            verify=self._trust() if url.casefold().startswith("https") else _TRUSTING_NONE,
            # A proxy cannot reach this machine's own ports.
            trust_env=urlsplit(url).hostname not in ("localhost", "127.0.0.1", "::1"),
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self._client.close()
        # An answer of the wrong shape is the server's failure too: it may be some other program.
        if isinstance(error, LookupError | TypeError | ValueError | AttributeError):
            problem = f"{type(error).__name__}: {self.quote(error)}"
            raise ServerError(f"did not answer as expected ({problem}). Check the address")

    def get(self, path: str, **query: str | int) -> dict[str, Any]:
        (answer,) = self.get_chunks(path, **query)
        return answer

    def get_chunks(self, path: str, **query: str | int) -> list[dict[str, Any]]:
        """An answer that is streamed has a JSON object on each line."""
        body = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_PassingError),
            wait=_pause,
            stop=tenacity.stop_after_attempt(_TRIES) | tenacity.stop_before_delay(self._left),
            reraise=True,
        )(self._send, path, query)
        try:
            chunks = [from_json(part) for part in re.split(rb'\n(?=\{")', body) if body]
        except ValueError:
            remedy = "Check the address, port and any login"
            raise NotFoundError(f"gave no JSON for {path}. {remedy}") from None
        if failed := next((chunk["error"] for chunk in chunks if chunk.get("error")), None):
            raise self._refusal(httpx.Response(200), self.quote(failed), path)
        return chunks

    def wait(self, seconds: float) -> None:
        """It does not count against the server's time."""
        self._deadline += seconds
        time.sleep(seconds)

    def each(self, ask: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """The results in order, a few at a time. Stopping early drops the questions not asked."""
        with ThreadPoolExecutor(IN_FLIGHT) as pool:
            yield from pool.map(ask, items)

    def quote(self, said: object) -> str:
        """The server's own words, shortened, and without a secret that it may have echoed."""
        text = str(said)
        for secret in self._secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())[:200]

    @property
    def _left(self) -> float:
        return self._deadline - time.monotonic()

    def _send(self, path: str, query: dict[str, Any]) -> bytes:
        slow = ServerError(f"did not finish within {self._seconds:g} s. Allow it a longer timeout")
        if (left := self._left) <= 0:
            raise slow
        if next(self._requests) > MAX_REQUESTS:
            raise ServerError(f"would need more than {MAX_REQUESTS:,} requests. Ask for less time")
        timeout, body = httpx.Timeout(left, connect=min(left, _CONNECT_SECONDS)), bytearray()
        try:
            with self._client.stream("GET", self._url + path, params=query, timeout=timeout) as got:
                for chunk in got.iter_bytes():
                    body += chunk
                    if len(body) > MAX_ANSWER_BYTES:
                        raise TooMuchError(f"gave an answer of over {MAX_ANSWER_BYTES >> 20} MB")
                    if self._left <= 0:
                        raise slow
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.InvalidURL) as error:
            remedy = "Check the address, and that it is running"
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                remedy = f"Name its certificate authority's file in {self._prefix}CA_FILE"
            raise ServerError(f"could not be reached ({self.quote(error)}). {remedy}") from None
        except httpx.TimeoutException:
            raise slow from None
        except httpx.HTTPError as error:
            raise _PassingError(f"broke off its answer ({self.quote(error)})") from None
        if not got.is_success:
            raise self._refusal(got, body[:10_000].decode(errors="replace"), path)
        return bytes(body)

    def _refusal(self, response: httpx.Response, said: str, path: str) -> ServerError:
        status = response.status_code
        if told := re.search(r'"(?:error|msg|message)"\s*:\s*"((?:[^"\\]|\\.)*)"', said):
            said = told[1]
        said = "" if said.lstrip().startswith("<") else self.quote(said)
        answer = f"HTTP {status}{': ' * bool(said)}{said}"
        if status in (401, 403):
            names = f"{self._prefix}TOKEN, or _USER and _PASSWORD, and _TENANT if it has tenants"
            return ServerError(f"refused access ({answer}). Set {names}")
        if response.is_redirect:
            # Following it could hand the credentials to another host.
            goal = self.quote(response.headers.get("Location", "").partition("?")[0])
            return ServerError(f"redirects to {goal}. Give the address that answers itself")
        if status in (404, 410):
            return NotFoundError(f"has no {path} ({answer}). Check the address and its path")
        if status in (413, 414) or (status != 429 and _ASKS_FOR_LESS.search(said)):
            return TooMuchError(f"refused a query as too large ({answer})")
        if status in _BUSY:
            busy, asked = _PassingError(f"is busy ({answer})"), response.headers.get("Retry-After")
            busy.pause = int(asked) if asked and asked.isdecimal() else None
            return busy
        kind = BadQueryError if status in (400, 422, 501) else ServerError
        return kind(f"refused a query ({answer})")

    def _setting(self, name: str) -> str:
        return _environment(self._prefix + name)

    def _trust(self) -> ssl.SSLContext | bool:
        for name in (f"{self._prefix}CA_FILE", "RCA_CA_FILE"):
            if file := _environment(name):
                try:
                    return ssl.create_default_context(cafile=file)
                except OSError as error:
                    problem, remedy = f"cannot be used ({error.strerror})", "Name a PEM file."
                    raise UserError(problem, file=file, place=name, remedy=remedy) from None
        return True


def _pause(state: tenacity.RetryCallState) -> float:
    asked = getattr(state.outcome and state.outcome.exception(), "pause", None)
    return state.attempt_number / 2 if asked is None else asked


def _environment(name: str) -> str:
    value = os.environ.get(name, "").strip()
    if not value.isprintable():
        raise UserError(
            "holds a line break or a control character", place=name, remedy="Retype it."
        )
    return value
