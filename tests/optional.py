"""Handling of a missing optional program or library in tests."""

import os

import pytest


def skip_or_fail(dependency):
    """Skip the test, or fail it if WHYSO_TEST_ALL=1."""
    report = pytest.fail if os.environ.get("WHYSO_TEST_ALL") == "1" else pytest.skip
    report(f"needs {dependency}")
