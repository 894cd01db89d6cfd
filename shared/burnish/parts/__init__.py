"""Runs and the status of a part: pure functions of its records, with no I/O."""
