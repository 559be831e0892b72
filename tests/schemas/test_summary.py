from math import comb

import pytest

from ocsod.schemas.summary import Rate


def test_the_interval_is_wilsons():
    assert Rate(81, 263).interval == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert Rate(28, 30).interval[0] > 0.75 > Rate(27, 30).interval[0]


@pytest.mark.parametrize("total", [30, 100, 150])
def test_the_interval_covers_the_truth_about_95_times_in_100(total):
    def coverage(truth):
        inside = [
            hits
            for hits in range(total + 1)
            if (low_high := Rate(hits, total).interval)[0] <= truth <= low_high[1]
        ]
        return sum(comb(total, hits) * truth**hits * (1 - truth) ** (total - hits) for hits in inside)

    coverages = [coverage(percent / 100) for percent in range(3, 98)]
    assert min(coverages) > 0.91
    assert sum(coverages) / len(coverages) == pytest.approx(0.95, abs=0.006)
