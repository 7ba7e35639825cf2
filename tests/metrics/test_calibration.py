import pytest

from benchmarks.calibration import calibrate, population


@pytest.mark.slow
def test_intervals_cover_the_truth_and_the_paired_test_keeps_its_level():
    rows = {row.metric: row for row in calibrate(population(600), [60], trials=600, resamples=100)}
    assert rows["bias"].truth >= 0.6
    for row in rows.values():
        assert 0.92 <= row.covered <= 0.98, row
        assert row.rejected <= 0.07, row
