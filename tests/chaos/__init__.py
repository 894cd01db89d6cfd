"""Seeded fault injection on real cells. Run `python -m tests.chaos`; see docs/faults.md."""
