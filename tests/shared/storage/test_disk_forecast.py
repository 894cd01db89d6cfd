import pytest

from burnish.storage.disk_forecast import MAX_DAYS, DiskForecast


def test_forecast_follows_growth_across_restarts_and_a_deletion(tmp_path):
    def estimate(hour, stored_bytes, available_bytes=2400):
        return DiskForecast(tmp_path).estimate_days_left(hour * 3600, stored_bytes, available_bytes)

    (tmp_path / "disk_usage.json").write_text("[[")
    assert estimate(0, 1000) == MAX_DAYS
    assert estimate(24, 1100) == pytest.approx(24)
    estimate(25, 0)
    assert estimate(49, 200) == pytest.approx(12)
    assert estimate(50, 200, available_bytes=0) == 0
