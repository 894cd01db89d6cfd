"""Real tables that version 0.1.0 misread."""

import pytest

from burnish.spray.model import SprayModel

pytestmark = pytest.mark.accuracy


@pytest.fixture
def train_case(burnish, data, tmp_path):
    def train_table(name, targets):
        table, model = data.parent / "cases" / "tables" / name, tmp_path / "m.burnish"
        result = burnish("spray", "train", table, "--targets", targets, "--out", model, "--json")
        assert result.status == 0, result.err
        return result, SprayModel(model)

    return train_table


def test_a_repeat_counter_is_not_a_setting(train_case):
    result, model = train_case("repeat-counter.csv", "Ra,Rq,Rz")
    assert model.card.settings == 27
    assert all(column.baseline_half_widths for column in model.card.targets)
    assert result.rows[0]["mape_percent"] == pytest.approx(23, abs=1)
    assert result.rows[0]["baseline_mape_percent"] == pytest.approx(24, abs=1)
    assert not any(row["has_skill"] for row in result.rows)
    assert "Ra: no skill: no model beats the mean" in result.err


def test_the_readings_behind_a_mean_are_not_settings(train_case):
    result, model = train_case("readings-as-inputs.csv", "Avg. Ra")
    assert [column.name.split()[0] for column in model.card.inputs] == ["TS", "OCV", "WFR"]
    assert result.rows[0]["mae"] == pytest.approx(0.48, abs=0.05)
    assert "Ra2 (µm) is one of the readings behind Avg. Ra" in result.err


def test_a_box_behnken_design_gets_a_quadratic_surface(train_case):
    (row,) = train_case("box-behnken.csv", "Ra")[0].rows
    assert (row["method"], row["has_skill"]) == ("quadratic", True)
    assert row["mape_percent"] == pytest.approx(7.7, abs=1)


def test_unread_sheets_are_named(train_case):
    assert 'Skipped: "round2", "round3"' in train_case("three-sheets.xlsx", "pce")[0].err
