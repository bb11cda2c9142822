"""The service's settings, which are validated before any socket is opened."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import ip_address

from whyso.data.arguments import validate_integer

LOOPBACK_HOSTS = "localhost", "127.0.0.1", "[::1]"
MIN_TOKEN_LENGTH = 16
MAX_PORT = 65535


@dataclass(frozen=True, kw_only=True)
class ServerSettings:
    """The options of the service; `Explainer.serve` documents them."""

    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = field(default=None, repr=False)
    allowed_hosts: Sequence[str] = ()
    max_rows: int = 1000
    max_body_bytes: int = 2**22
    allow_unseen: bool = False
    explorer: bool = True
    real_cases: bool = False
    # The explorer's initial recourse: "any", "up" or "down" by column.
    changeable: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        validate_integer("max_rows", self.max_rows, 1)
        validate_integer("max_body_bytes", self.max_body_bytes, 1)
        if validate_integer("port", self.port, 0) > MAX_PORT:
            raise ValueError(f"`port` is {self.port}. Pass one from 0 to {MAX_PORT}.")
        if isinstance(self.allowed_hosts, str):
            raise TypeError(f"`allowed_hosts` takes a list. Pass [{self.allowed_hosts!r}].")
        for name in self.allowed_hosts:
            if not re.fullmatch(r"\*|(\*\.)?[\w.-]+|\[[0-9a-fA-F:]+\]", name):
                raise ValueError(
                    f"`allowed_hosts` has {name!r}. Pass a host name without a scheme or a port, "
                    "such as 'models.example.com' or '*.example.com'."
                )
        remote_hosts = [name for name in (self.host, *self.allowed_hosts) if not _is_loopback(name)]
        if remote_hosts and self.token is None:
            raise ValueError(
                f"The host {remote_hosts[0]!r} is not a loopback address, so the service needs a "
                "`token` (for the command, the environment variable WHYSO_TOKEN)."
            )
        if self.token is not None and not re.fullmatch(f"[!-~]{{{MIN_TOKEN_LENGTH},}}", self.token):
            raise ValueError(
                f"`token` must have at least {MIN_TOKEN_LENGTH} ASCII characters and no space. "
                "`secrets.token_urlsafe()` creates one."
            )

    @property
    def url_host(self) -> str:
        """`host` as a URL or a Host header spells it."""
        return f"[{self.host}]" if ":" in self.host else self.host


def _is_loopback(host: str) -> bool:
    """Return whether `host` is a loopback address. No name is resolved."""
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"
