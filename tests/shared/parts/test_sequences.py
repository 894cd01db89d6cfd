"""Random event sequences, checked against the reference implementation of the status rules."""

import pytest

from tools.testbed.part_sequences import run_sequences
from tools.testbed.status_oracle import SEVERITY


@pytest.mark.accuracy
def test_all_status_consumers_agree_with_oracle():
    decision_counts = run_sequences(60)
    pass_sources = {decided_by for status, decided_by in decision_counts if status == "pass"}
    assert pass_sources == {"run", "gauge", "override"}
    assert {status for status, _ in decision_counts} == set(SEVERITY)
