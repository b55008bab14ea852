"""Keep the passwords and signatures in URLs out of all that corrkit prints, returns or stores.

The command line imports this module: keep it light.
"""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote, unquote

# pathlib turns https:// into https:/
_START = r"(?:[a-z][a-z0-9+.-]{1,30}://|https?:/)"
_IN_TEXT = re.compile(rf"{_START}\S*[^\s'\")\]>,.:;]", re.IGNORECASE)
_LINK = re.compile(rf"::(?={_START})", re.IGNORECASE)  # as in zip://a.mp4::https://host/all.zip
_PARTS = re.compile(
    rf"(?P<scheme>.*?{_START})"
    # The second form is a password with an unquoted / ? or #, told from a port by its letters.
    r"(?:(?P<login>[^/?#]*|[^/?#:\[@]*:(?!\d*(?:[/?#]|$))[^@]*)@)?"
    r"(?P<place>[^?#]*)(?P<query>.*)",
    re.IGNORECASE | re.DOTALL,
)
# The parameters that mark a signed URL, and those that change whenever it is signed again.
_SIGNING = (
    ({"x-amz-signature"}, "x-amz-.*"),
    ({"x-goog-signature"}, "x-goog-.*"),
    ({"signature", "expires"}, "signature|expires|.*access(key)?id|key-pair-id|x-amz-.*"),
    ({"sig", "sv"}, "sig|s[eiprtv]|spr|sip|sk.*"),
)
_SHORTEST_TOKEN = 6  # characters; shorter values of a query are settings, such as dl=1


def _parts(link: str) -> tuple[str, str, str, str]:
    """A URL's scheme, login, host and path, and query with fragment."""
    if not (found := _PARTS.fullmatch(link)):
        return "", "", link, ""
    scheme, login, place, query = found.groups("")
    if "http" in scheme.lower() or "=" in query:
        return scheme, login, place, query
    return scheme, login, place + query, ""  # an object's name may hold ? and #


def shown(source: str) -> str:
    """A path or URL as it may be written down: without a login, a query or a fragment.

    >>> shown("https://me:secret@example.org/a.mp4?signature=secret")
    'https://example.org/a.mp4'
    """
    return "::".join(scheme + place for scheme, _, place, _ in map(_parts, _LINK.split(source)))


def unsigned(source: str) -> str:
    """What a URL stands for, whatever its password and however often it is signed. For digests."""
    links = []
    for scheme, login, place, query in map(_parts, _LINK.split(source)):
        pairs = [(pair.partition("=")[0].lower(), pair) for pair in query[1:].split("&")]
        for marks, changing in _SIGNING:
            if marks <= dict(pairs).keys():
                pairs = [(key, pair) for key, pair in pairs if not re.fullmatch(changing, key)]
        user, kept = login.partition(":")[0], "&".join(pair for _, pair in pairs)
        links.append(f"{scheme}{user and f'{user}@'}{place}{kept and query[0]}{kept}")
    return "::".join(links)


def each_text(change: Callable[[str], str], value: Any) -> Any:
    """A value with every string in it changed, at any depth."""
    if isinstance(value, dict):
        return {each_text(change, key): each_text(change, item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [each_text(change, item) for item in value]
    return change(value) if isinstance(value, str) else value


def redacted(value: Any, sources: Iterable[str] = ()) -> Any:
    """Take the login and the query out of every URL in a text.

    Parameters
    ----------
    value : str, or lists and dictionaries that hold some
    sources : iterable of str
        URLs that may occur. In running text a URL ends at a space, unless it is one of these.

    Returns
    -------
    object
        The same, less the secrets. Tuples become lists.
    """
    known = sorted((source for source in sources if ":/" in source), key=len, reverse=True)

    def change(text: str) -> str:
        if ":/" not in text:
            return text
        for source in known:
            text = text.replace(source, shown(source))
        return _IN_TEXT.sub(lambda found: shown(found[0]), text)

    return each_text(change, value)


def redact_log(record: logging.LogRecord) -> bool:
    """A filter for the logger of a library that notes the URLs which it is given."""
    record.msg, record.args = redacted(record.getMessage()), None
    if record.exc_info:
        record.exc_text = redacted(logging.Formatter().formatException(record.exc_info))
        record.exc_info = None
    return True


def redacted_error(message: str, sources: Iterable[str]) -> str:
    """As `redacted`, and a secret of `sources` is also hidden where a library quotes it alone."""
    sources, secrets = list(sources), set()
    for _, login, _, query in (_parts(link) for source in sources for link in _LINK.split(source)):
        values = (pair.split("=", 1)[-1] for pair in re.split("[?&#]", query))
        secrets |= {login.split(":", 1)[-1], *(v for v in values if len(v) >= _SHORTEST_TOKEN)}
    plain = {unquote(secret) for secret in secrets}
    forms = {*secrets, *plain, *(quote(p, safe) for p in plain for safe in ("", "/", "/:@?"))}
    message = redacted(message, sources)
    for form in sorted(forms - {""}, key=len, reverse=True):
        edge = r"\b" if len(form) < _SHORTEST_TOKEN and form.isalnum() else ""
        message = re.sub(edge + re.escape(form) + edge, "***", message, flags=re.IGNORECASE)
    return message
