"""HTTP requests that time out, retry and resume, and that give up within seconds.

A URL may be signed and a header may hold a token. The HTTP library's errors quote both, so none
of their text is passed on: messages name the host and nothing more.
"""

import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import httpx2

from curate.core.errors import CurateError, InputError, UnreachableError
from curate.core.progress import log

TIMEOUT = 10.0
"""Seconds of silence after which a connection counts as cut."""
PAUSES = (0.25, 0.5, 1.0, 2.0)
"""Seconds before each retry. They start over whenever new bytes arrive."""
PATIENCE = 20.0
"""Seconds without a new byte after which no retry starts, whatever wait the server asks for."""

_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_PASSING_ERRORS = (httpx2.TimeoutException, httpx2.NetworkError, httpx2.RemoteProtocolError)

T = TypeVar("T")


@dataclass(frozen=True)
class Server:
    name: str
    """For messages. It ends with the host: `the Hub at huggingface.co`."""
    refusal: Callable[[httpx2.Response], CurateError]
    """Explains a status that no retry would change."""

    def ask(self, request: Callable[[], T]) -> T:
        """Call `request` until it succeeds. It reports a bad status as the HTTP library does."""
        attempts = _Attempts(self)
        while True:
            with attempts.next():
                return request()

    def stream(
        self, client: httpx2.Client, url: str, headers: Mapping[str, str]
    ) -> Iterator[bytes]:
        """The body, each byte once. The caller checks that they are the right ones."""
        attempts = _Attempts(self)
        position = 0
        while True:
            asked = {**headers, "Accept-Encoding": "identity"}
            if position:
                asked["Range"] = f"bytes={position}-"
            with (
                attempts.next(),
                client.stream("GET", url, headers=asked, timeout=TIMEOUT) as reply,
            ):
                if position and reply.status_code == 416:  # the cut came after the last byte
                    return
                reply.raise_for_status()
                offset = _first_byte(reply)  # a server may ignore the range, and start again
                for chunk in reply.iter_raw():
                    fresh = chunk[max(0, position - offset) :]
                    offset += len(chunk)
                    if fresh:
                        position += len(fresh)
                        yield fresh
                        attempts.start_over()
                return


def open_client(make: Callable[[], httpx2.Client]) -> httpx2.Client:
    """Making a client reads the proxy and certificate settings, which may be wrong."""
    try:
        return make()
    except (ImportError, OSError, ValueError, httpx2.InvalidURL):
        raise InputError(
            "The proxy or certificate settings in the environment cannot be used.",
            "Check HTTPS_PROXY, ALL_PROXY and SSL_CERT_FILE. A SOCKS proxy needs `socksio`.",
        ) from None


def parse_url(text: str) -> httpx2.URL | None:
    """The URL, or None if it is not one that HTTP or HTTPS could fetch."""
    try:
        url = httpx2.URL(text)
        usable = url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65_536
    except (httpx2.InvalidURL, ValueError):
        return None
    return url if usable else None


class _Attempts:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.start_over()

    def start_over(self) -> None:
        self._pauses = iter(PAUSES)
        self._deadline = time.monotonic() + PATIENCE

    @contextmanager
    def next(self) -> Iterator[None]:
        """Run a block. If it fails in a way that may pass, wait, so that the caller can loop."""
        name = self._server.name
        try:
            yield
            return
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            response = getattr(error, "response", None)
            passing = isinstance(error, _PASSING_ERRORS) and not _is_about_tls(error)
            wait = 0
            if response is None:
                failure = _unreachable(name, error)
            elif passing := response.status_code in _PASSING_STATUSES:
                wait = _wait_asked(response)
                failure = _busy(name, response.status_code, wait)
            else:
                raise self._server.refusal(response) from None
        pause = next(self._pauses, None)
        if not passing or pause is None or time.monotonic() + max(pause, wait) > self._deadline:
            raise failure from None
        log.info("%s Trying again in %g s.", failure.message, max(pause, wait))
        time.sleep(max(pause, wait))


def _first_byte(response: httpx2.Response) -> int:
    start = re.match(r"bytes (\d{1,18})-", response.headers.get("Content-Range", ""))
    return int(start[1]) if start and response.status_code == 206 else 0


def _wait_asked(response: httpx2.Response) -> int:
    """Seconds until the rate limit resets, or those of `Retry-After`; 0 if it gives neither."""
    found = re.search(r"\br=0;\s*t=(\d{1,9})", response.headers.get("RateLimit", ""))
    found = found or re.fullmatch(r"(\d{1,9})", response.headers.get("Retry-After", ""))
    return int(found[1]) if found else 0


def _busy(name: str, status: int, wait: int) -> UnreachableError:
    when = f"in {wait} seconds" if wait else "in a few minutes"
    if status == 429:
        return UnreachableError(
            f"You have reached the rate limit of {name} (HTTP 429).", f"Try again {when}."
        )
    return UnreachableError(
        f"The request to {name} failed with HTTP {status}.", f"Try again {when}."
    )


def _unreachable(name: str, error: Exception) -> UnreachableError:
    # A firewall often lets the Hub through, and not the host that it sends downloads to.
    if isinstance(error, httpx2.RequestError):
        host = error.request.url.netloc.decode()
        name = name if name.endswith(host) else f"{host}, to which {name} redirects"
    return UnreachableError(
        f"Cannot reach {name}: {_cause(error)}.",
        "Check the network and any proxy, or import a local copy with --from.",
    )


def _cause(error: Exception) -> str:
    if _is_about_tls(error):
        return "its certificate is not trusted (SSL_CERT_FILE can name a private authority's)"
    causes = (
        (httpx2.TimeoutException, f"it was silent for {TIMEOUT:g} seconds"),
        (httpx2.ConnectError, "no connection could be made"),
        (httpx2.ProxyError, "the proxy refused"),
        (httpx2.TooManyRedirects, "it redirects in a circle"),
        ((httpx2.InvalidURL, httpx2.UnsupportedProtocol), "the address is not an HTTP URL"),
    )
    return next(
        (why for kind, why in causes if isinstance(error, kind)), "the connection broke off"
    )


def _is_about_tls(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
