"""The package's version. The build reads it from here, so it always describes the running code."""

import re

VERSION = "0.2.0"


def parse_version(text: str) -> tuple[int, ...]:
    """Return the major, minor and patch numbers of a library's version, as far as it has them."""
    return tuple(map(int, re.findall(r"\d+", text)[:3]))
