"""Skips a test whose external dependency is missing."""

import os

import pytest


def skip_unless_ci(reason):
    """Skip the test with `reason`, or fail it under CI, which must run every test."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
