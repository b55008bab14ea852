"""Read files over HTTP: name each refusal, wait out passing faults, and do without ranges.

fsspec's own file system calls every refusal a missing file, quotes signed queries anew, never
tries again, and puts the whole URL into its errors and its log.
"""

from __future__ import annotations

import asyncio
import hashlib
import http
import os
import random
import re
import tempfile
import threading
import time
from collections.abc import Awaitable, Callable
from typing import IO, Any, TypeVar
from urllib.parse import quote, urlsplit

import aiohttp
import yarl
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem
from fsspec.spec import AbstractBufferedFile

from corrkit.errors import InputError

Result = TypeVar("Result")

PAUSES = 0.5, 1.0, 2.0, 4.0
"""The seconds to wait before each further try."""

_LONGEST_PAUSE = 60.0  # seconds, whatever Retry-After asks
_PASSING = {408, 425, 429, 500, 502, 503, 504}
_HINTS = {401: "; it needs a valid login", 403: "; a signed address may have expired"}
_VALIDATORS = "ETag", "Content-MD5", "Digest", "Last-Modified"
_TIMEOUT = aiohttp.ClientTimeout(sock_connect=20, sock_read=60)
_ZARR_METADATA = "zarr.json", ".zgroup", ".zarray"
_COPIES = 8
_COPY_IDLE = 60  # seconds after which a copy with no validator is no longer trusted


def refusal(status: int) -> str:
    """An HTTP status in words."""
    phrase = next((known.phrase for known in http.HTTPStatus if known == status), "")
    return f"the server answered HTTP {status} {phrase}".strip() + _HINTS.get(status, "")


def _fault(error: Exception) -> str:
    """A failed connection in words. aiohttp's own would repeat the URL."""
    if isinstance(error, aiohttp.ClientSSLError):
        return f"no secure connection to the server: {error.os_error}"
    if isinstance(error, aiohttp.ClientConnectorError):
        number = error.os_error.errno or 0
        cause = os.strerror(number) if number > 0 else error.os_error.strerror or "no route"
        return f"cannot connect to the server: {cause.lower()}"
    if isinstance(error, aiohttp.TooManyRedirects):
        return "the server redirects without end"
    if isinstance(error, TimeoutError):
        return "the server does not answer in time"
    return f"the server's answer broke off or is not HTTP ({type(error).__name__})"


class WebFileSystem(HTTPFileSystem):  # type: ignore[misc]
    """The file system of ``http://`` and ``https://``."""

    def __init__(self, **options: Any) -> None:
        client = {"timeout": _TIMEOUT, "requote_redirect_url": False}
        super().__init__(client_kwargs=client | options.pop("client_kwargs", {}), **options)
        self._copies: dict[str, _Copy] = {}
        self._lock = threading.Lock()

    def encode_url(self, url: str) -> yarl.URL:
        """Quote only what cannot be sent. A signature covers the rest just as it is written."""
        try:
            parts = urlsplit(url)
            origin = yarl.URL(f"{parts.scheme}://{parts.netloc}")
        except ValueError:
            origin = yarl.URL()
        if not origin.host:
            raise InputError("not a valid address; in a password, write / ? # as %2F %3F %23")
        rest = re.sub("%(?![0-9a-fA-F]{2})", "%25", url.partition("://")[2][len(parts.netloc) :])
        return yarl.URL(f"{origin}{quote(rest, safe='''%/?#[]@!$&'()*+,;=:|''')}", encoded=True)

    async def _request(
        self, url: str, span: str | None, read: Callable[[Any], Awaitable[Result]]
    ) -> Result:
        """GET a file or a range of it, and `read` the response. A passing fault is tried again."""
        session, pauses = await self.set_session(), iter(PAUSES)
        headers = {**self.kwargs.get("headers", {}), "Accept-Encoding": "identity"}
        options = self.kwargs | {"headers": headers | ({"Range": f"bytes={span}"} if span else {})}
        while True:
            asked = ""
            try:
                async with session.get(self.encode_url(url), **options) as response:
                    if response.status < 300 or response.status == 416:  # 416: past the end
                        return await read(response)
                    if response.status in (404, 410):
                        raise FileNotFoundError(2, "no such file")
                    cause, passing = refusal(response.status), response.status in _PASSING
                    asked = response.headers.get("Retry-After", "")
            except (aiohttp.ClientError, TimeoutError) as error:
                lasting = aiohttp.ClientSSLError | aiohttp.ClientResponseError | ValueError
                cause, passing = _fault(error), not isinstance(error, lasting)
            if not passing:
                raise InputError(cause)
            if (pause := next(pauses, None)) is None:
                raise InputError(f"{cause} (tried {len(PAUSES) + 1} times)")
            # Workers that were refused together must not come back together.
            pause = max(pause * random.uniform(1, 1.5), int(asked) if asked.isdecimal() else 0)
            await asyncio.sleep(min(pause, _LONGEST_PAUSE))

    async def _info(self, url: str, **_: Any) -> dict[str, Any]:
        """Asks for one byte: a URL that is signed for GET refuses HEAD."""

        async def read(response: Any) -> dict[str, Any]:
            headers, ranged = response.headers, response.status != 200
            size = headers.get("Content-Range" if ranged else "Content-Length", "").split("/")[-1]
            known = size.isdecimal() and headers.get("Content-Encoding", "identity") == "identity"
            facts = {"size": int(size) if known else None, "partial": ranged and known}
            facts["mimetype"] = response.content_type
            return facts | {key: headers[key] for key in _VALIDATORS if key in headers}

        return {"name": url, "type": "file", **await self._request(url, "0-0", read)}

    async def _exists(self, path: str, **_: Any) -> bool:
        try:
            return bool(await self._info(path))
        except FileNotFoundError:
            return False

    async def _isdir(self, path: str) -> bool:
        """A page of links is a folder."""
        if not await self._exists(path):
            return False
        is_page = (await self._info(path))["mimetype"] == "text/html"
        return bool(is_page and await super()._isdir(path))

    async def _cat_file(
        self, url: str, start: int | None = None, end: int | None = None, **_: Any
    ) -> bytes:
        async def read(response: Any) -> bytes:
            content: bytes = b"" if response.status == 416 else await response.read()
            return content[start:end] if response.status == 200 else content

        if start is not None and start == end:
            return b""
        whole = start is None and end is None
        span = None if whole else (await self._process_limits(url, start, end)).partition("=")[2]
        return await self._request(url, span, read)

    def _open(self, path: str, mode: str = "rb", **_: Any) -> _WebFile:
        if mode != "rb":
            raise InputError("a web address cannot be written to")
        if (info := self.info(path))["type"] == "directory":
            raise InputError("it is a store of many files, and not one")
        if info["partial"]:
            return _WebFile(self, path, info["size"], lambda *span: self.cat_file(path, *span))
        copy = self._copy(path, info)
        return _WebFile(self, path, copy.size, copy.read)

    def content_digest(self, url: str) -> str:
        """Download a file to tell whether it has changed, where its server does not say."""
        info = self.info(url)
        if info["partial"]:
            return self._download(url, None)
        return self._copy(url, info, anew=True).digest

    def _download(self, url: str, file: IO[bytes] | None) -> str:
        async def read(response: Any) -> str:
            content = hashlib.sha256()
            if file:
                file.seek(0)
                file.truncate()
            async for piece in response.content.iter_chunked(1 << 20):
                content.update(piece)
                if file:
                    file.write(piece)
            return content.hexdigest()

        return str(sync(self.loop, self._request, url, None, read))

    def _copy(self, url: str, info: dict[str, Any], anew: bool = False) -> _Copy:
        """A server with no ranges is read once, since a recording is opened many times."""
        with self._lock:
            copy = self._copies.pop(url, None)
            if anew or copy is None or not copy.stands_for(info):
                copy = _Copy(info)
            self._copies = dict([*self._copies.items(), (url, copy)][-_COPIES:])
        with copy.lock:
            if not copy.digest:
                copy.digest = self._download(url, copy.file)
                copy.size, copy.used = copy.file.tell(), time.monotonic()
        return copy


class WebStore(WebFileSystem):
    """A zarr store at `root`: a folder that may have no page, and one `query` for all its files."""

    def __init__(self, root: str, query: str, **options: Any) -> None:
        super().__init__(**options)
        self._root, self._query = root, query

    def encode_url(self, url: str) -> yarl.URL:
        return super().encode_url(f"{url}?{self._query}" if self._query else url)

    async def _info(self, url: str, **_: Any) -> dict[str, Any]:
        if url.rstrip("/") != self._root:
            return await super()._info(url)
        for name in _ZARR_METADATA:
            if await self._exists(f"{self._root}/{name}"):
                return {"name": url, "type": "directory", "size": 0}
        raise FileNotFoundError(2, "no such file")

    async def _isdir(self, path: str) -> bool:
        return path.rstrip("/") == self._root and await self._exists(path)

    async def _ls(self, url: str, detail: bool = True, **options: Any) -> Any:
        try:
            return await super()._ls(url, detail, **options)
        except (FileNotFoundError, aiohttp.ClientError):
            raise InputError(
                "the server does not list the store's arrays; write its list into it with "
                "zarr.consolidate_metadata"
            ) from None


class _Copy:
    """A download in a nameless temporary file, which goes with its process."""

    def __init__(self, info: dict[str, Any]) -> None:
        self.info, self.size, self.digest, self.used = info, 0, "", time.monotonic()
        self.file, self.lock = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115

    def __del__(self) -> None:
        self.file.close()

    def stands_for(self, info: dict[str, Any]) -> bool:
        recent = not self.digest or time.monotonic() - self.used < _COPY_IDLE
        return info == self.info and (recent or any(key in info for key in _VALIDATORS))

    def read(self, start: int, end: int) -> bytes:
        with self.lock:
            self.used = time.monotonic()
            self.file.seek(start)
            return self.file.read(end - start)


class _WebFile(AbstractBufferedFile):  # type: ignore[misc]
    """Within ``with``, a failed read ends the file, and is raised again as the block is left.

    FFmpeg reads on after an error. Each such read would wait out every try again, and PyAV would
    print a traceback for it.
    """

    def __init__(
        self, filesystem: WebFileSystem, url: str, size: int, fetch: Callable[[int, int], bytes]
    ) -> None:
        self._fetch_range, self._entered = fetch, False
        self._failure: Exception | None = None
        super().__init__(filesystem, url, size=size, cache_type="bytes")

    def read(self, length: int = -1) -> bytes:
        try:
            return b"" if self._failure else bytes(super().read(length))
        except (InputError, OSError) as error:
            self._failure = error if self._entered else None
            raise

    def __enter__(self) -> _WebFile:
        self._entered = True
        return self

    def __exit__(self, _: Any, error: BaseException | None, __: Any) -> None:
        self.close()
        if self._failure and isinstance(error, Exception | None):
            raise self._failure

    def __repr__(self) -> str:
        return "<a file on the web>"

    __str__ = __repr__
