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
# In a path: a JSON web token, a bot's key, and a long value under a name that says what it is.
_NAMED_TOKEN = re.compile(
    r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]{8,}|(?<=/bot)\d+:[\w-]{30,}"
    r"|(?i:token|sig|signature|hmac|auth|secret|password|api[_-]?key|sessionid)[=/]"
    r"(?P<value>(?=[^/;~&,]*\d)[\w%+=-]{16,})(?=[/;~&,]|$)"
)
_FOLDER = re.compile(r"(?<=/)[A-Za-z0-9_=+%-]{20,}(?=/)")
_DIGEST = re.compile(r"[0-9a-f]{32,}|[0-9A-F]{32,}")
_WORD = re.compile(r"[A-Z]?(?=[a-z]*[aeiouy])[a-z]{2,}|[AEIOU][a-z]{2,}")
_COMMIT = 40  # digits: such a digest names a version of a repository
_SHORTEST_TOKEN = 6  # characters; shorter values of a query are settings, such as dl=1


def _parts(link: str) -> tuple[str, str, str, str]:
    """A URL's scheme, login, host and path, and query with fragment."""
    if not (found := _PARTS.fullmatch(link)):
        return "", "", link, ""
    scheme, login, place, query = found.groups("")
    if "http" in scheme.lower() or "=" in query:
        return scheme, login, place, query
    return scheme, login, place + query, ""  # an object's name may hold ? and #


def _is_random(name: str) -> bool:
    """Whether a long name was drawn by a machine: a digest, or a jumble of both cases."""
    if _DIGEST.fullmatch(name):
        return len(name) != _COMMIT
    signs = re.sub("%..|[^A-Za-z0-9]", "", name)
    cases = min(sum(map(str.isupper, signs)), sum(map(str.islower, signs)))
    in_words = sum(len(word) for word in _WORD.findall(name) if len(word) > 2)
    letters = sum(map(str.isalpha, signs))
    unbroken = bool(re.search("[A-Za-z0-9]{12}", name))
    return unbroken and cases > len(signs) / 6 and in_words < 0.6 * letters


def _tokens(scheme: str, place: str) -> list[str]:
    """The tokens in a server's path. In a bucket, a path is only a name."""
    if not re.search("http|rtmp|rtsp", scheme, re.IGNORECASE):
        return []
    path = "/" + place.partition("/")[2]
    named = [found["value"] or found[0] for found in _NAMED_TOKEN.finditer(path)]
    return named + [name for name in _FOLDER.findall(path) if _is_random(name)]


def bare(source: str) -> str:
    """A path or URL without a login, a query or a fragment."""
    return "::".join(scheme + place for scheme, _, place, _ in map(_parts, _LINK.split(source)))


def shown(source: str) -> str:
    """A path or URL as it may be written down: `bare`, and with no token in its path.

    >>> shown("https://me:secret@example.org/token/a81Kq0Zr55TxpW3m/a.mp4?signature=secret")
    'https://example.org/token/***/a.mp4'
    """
    links = []
    for scheme, _, place, _ in map(_parts, _LINK.split(source)):
        host, slash, path = place.partition("/")
        for token in _tokens(scheme, place):
            path = path.replace(token, "***")
        links.append(scheme + host + slash + path)
    return "::".join(links)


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
    """Take the login, the query and any token in the path out of every URL in a text.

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
    links = (_parts(link) for source in sources for link in _LINK.split(source))
    for scheme, login, place, query in links:
        secrets |= set(_tokens(scheme, place))
        values = (pair.split("=", 1)[-1] for pair in re.split("[?&#]", query))
        secrets |= {login.split(":", 1)[-1], *(v for v in values if len(v) >= _SHORTEST_TOKEN)}
    plain = {unquote(secret) for secret in secrets}
    forms = {*secrets, *plain, *(quote(p, safe) for p in plain for safe in ("", "/", "/:@?"))}
    message = redacted(message, sources)
    for form in sorted(forms - {""}, key=len, reverse=True):
        edge = r"\b" if len(form) < _SHORTEST_TOKEN and form.isalnum() else ""
        message = re.sub(edge + re.escape(form) + edge, "***", message, flags=re.IGNORECASE)
    return message
