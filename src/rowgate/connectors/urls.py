"""Database URLs, which may hold a password or a token."""

from __future__ import annotations

import re
from urllib.parse import quote, unquote

from rowgate.secrets import MASK, redact

# A password runs to the last `@` that is not in a parameter's value.
_PASSWORD = re.compile(r"(\w+://[^:/]*:)((?:(?!\?\w+=).)*)(?=@)", re.DOTALL)


def escape_password(url: str) -> str:
    """A password that `${...}` put into a URL is seldom escaped. Left so, its tail would be taken for the host.

    >>> escape_password("postgresql://etl:p@ss/100%@db/sales")
    'postgresql://etl:p%40ss%2F100%25@db/sales'
    """
    found = _PASSWORD.match(url)
    if not found:
        return url
    is_escaped = not re.search(r"[@/]|%(?![0-9a-fA-F]{2})", found[2])
    return found[1] + quote(found[2], safe="%" if is_escaped else "") + url[found.end() :]


def public(url: str) -> str:
    """For labels and messages."""
    found = _PASSWORD.match(url)
    return redact(found[1] + MASK + url[found.end() :] if found else url)


def hide_secrets(message: str, url: str) -> str:
    """A library's message may quote the URL, or a token without it."""
    message = message.replace(url, public(url))
    for token in re.findall(r"token=([^&]+)", url):
        message = message.replace(token, MASK).replace(unquote(token), MASK)
    return redact(message)
