import random

import pytest

from torchwhy.analysis.diff.noise import Timing, time_ratio


def runs(rng, count, ms, drift):
    speeds = [rng.lognormvariate(0, drift) for _ in range(count)]
    return [Timing(ms * speed, [ms * speed * rng.gauss(1, 0.01) for _ in range(50)]) for speed in speeds]


@pytest.mark.parametrize(("count", "drift"), [(1, 0.03), (1, 0.08), (3, 0.08), (5, 0.15)])
def test_the_interval_holds_the_true_ratio(count, drift):
    rng = random.Random(count)
    ratios = [time_ratio(runs(rng, count, 10, drift), runs(rng, count, 12, drift)) for _ in range(300)]
    assert sum(ratio.low <= 1.2 <= ratio.high for ratio in ratios) >= 0.92 * len(ratios)


def test_steady_steps_are_no_substitute_for_runs():
    assert time_ratio([Timing(10, [10] * 1000)], [Timing(11, [11] * 1000)]).outcome == "unclear"
    assert time_ratio([Timing(10)] * 4, [Timing(11)] * 4).outcome == "slower"
    assert time_ratio([Timing(10)] * 5, [Timing(10)] * 5).outcome == "same"


def test_a_busy_gpu_drifts_less_than_a_host():
    assert time_ratio([Timing(10, device_share=1)], [Timing(9, device_share=1)]).outcome == "faster"
    assert time_ratio([Timing(10, [5, 5, 25, 5], 1)], [Timing(9, device_share=1)]).outcome == "unclear"
