"""Finds the API's URL and the key that belongs to it."""

import os
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from ._errors import ConfigurationError

_URL, _KEY = "SANDTRAIL_API_URL", "SANDTRAIL_API_KEY"


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str = field(repr=False)
    source: str
    """Where the URL came from, for error messages."""

    def __post_init__(self) -> None:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.query or parts.fragment or parts.username:
            raise ConfigurationError(f"the URL from {self.source} must have the form http(s)://HOST[:PORT][/PATH]")
        if not all("!" <= character <= "~" for character in self.key):
            raise ConfigurationError("the API key has a space, a line break or another character that no key has")


def find_endpoint(url: str | None, key: str | None) -> Endpoint:
    """A key that was set for one URL is never sent to another, and `worker dev` is used only if neither is given."""
    variable_url = os.environ.get(_URL, "").rstrip("/")
    source = "the argument url" if url else _URL
    url = (url or variable_url).rstrip("/")
    if not key and variable_url in ("", url):
        key = os.environ.get(_KEY)
    if url and key:
        return Endpoint(url, key, source)
    if url:
        advice = f", because {_KEY} belongs to {_URL}" if variable_url not in ("", url) else f" or set {_KEY}"
        raise ConfigurationError(f"there is no key for the URL from {source}: pass api_key{advice}")
    if key:
        raise ConfigurationError(f"there is an API key but no URL: pass url or set {_URL}")
    return _dev_endpoint()


def _dev_endpoint() -> Endpoint:
    path = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "sandtrail", "dev", "env")
    try:
        variables = dict(word.split("=", 1) for word in shlex.split(path.read_text("utf-8")) if "=" in word)
        return Endpoint(variables[_URL], variables[_KEY], f"`worker dev`, in {path}")
    except (OSError, ValueError, KeyError) as error:
        raise ConfigurationError(f"no API was found: start `worker dev`, or set {_URL} and {_KEY} ({path}: {error!r})") from None
