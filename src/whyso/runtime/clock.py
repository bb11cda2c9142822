"""The time that is recorded in reports."""

import os
from datetime import UTC, datetime


def get_report_time() -> datetime:
    """Return the current UTC time, or that of the environment variable `SOURCE_DATE_EPOCH`."""
    if not (epoch := os.environ.get("SOURCE_DATE_EPOCH")):
        return datetime.now(UTC)
    try:
        return datetime.fromtimestamp(int(epoch), UTC)
    except (ValueError, OverflowError, OSError) as error:
        raise ValueError(
            f"SOURCE_DATE_EPOCH is {epoch!r}. Set it to an integer count of seconds since 1970."
        ) from error
