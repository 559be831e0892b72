import pickle

import numpy as np
import pytest

from ocsod.metrics.bootstrap import Bootstrap

SAMPLE = list(enumerate(np.random.default_rng(0).normal(3, 2, 400)))


def bootstrap_of(items, **options):
    bootstrap = Bootstrap(**options)
    for unit, value in items:
        bootstrap.add(str(unit), [value])
    return bootstrap


def estimate(items, **options):
    return bootstrap_of(items, **options).means(["mean"])["mean"]


def test_the_interval_of_a_mean_is_the_textbook_one():
    values = np.array([value for _, value in SAMPLE])
    mean, error = values.mean(), values.std() / np.sqrt(len(values))
    found = estimate(SAMPLE)
    assert found.value == pytest.approx(mean)
    assert found.interval == pytest.approx((mean - 1.96 * error, mean + 1.96 * error), abs=0.2 * error)


def test_the_interval_of_a_few_photos_is_widened():
    values = np.array([value for _, value in SAMPLE[:10]])
    low, high = estimate(SAMPLE[:10]).interval
    assert (high - low) / 2 == pytest.approx(2.262 * values.std(ddof=1) / np.sqrt(10), rel=0.15)


def test_neither_order_nor_copies_within_a_unit_change_the_interval():
    assert estimate(SAMPLE[::-1] * 3).interval == pytest.approx(estimate(SAMPLE).interval)


def test_one_unit_or_no_resamples_give_no_interval():
    assert estimate([("a", 1), ("a", 2)]) == (1.5, None)
    assert estimate([("a", 1), ("b", 2)], resamples=0) == (1.5, None)
    assert estimate([("a", 1), ("b", 2)]) == (1.5, (1, 2))


def test_it_keeps_no_more_for_ten_times_the_items():
    few, many = (len(pickle.dumps(bootstrap_of((unit, 1) for unit in range(n)))) for n in (128, 1280))
    assert many < few + 10
