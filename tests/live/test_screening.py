"""Which series are chosen from their outlines. All are simulated."""

import numpy as np
import pytest

from rca_pipeline.sources.live import prometheus
from rca_pipeline.sources.live.receipts import SECOND, Plan, Stretch

STEP = 180
PLAN = Plan(Stretch(0, 24 * STEP * SECOND), Stretch(21 * STEP * SECOND, 23 * STEP * SECOND))
STEPS = np.arange(25)


def choose(name, values, held=STEPS >= 0):
    """Among 200 pods that each have a noisy gauge and a steady counter."""
    chance = np.random.default_rng(0)
    rows = [(name, "odd", values)]
    for pod in range(200):
        rows.append(("level", f"pod{pod}", chance.normal(100, 1, 25)))
        # Where the server was away, a step holds only a part of its time.
        elapsed = STEPS - 0.7 * np.append(~held[1:], False)
        rows.append(("work_total", f"pod{pod}", 50 * elapsed + chance.normal(0, 0.2, 25)))
    answer = [
        {
            "metric": {prometheus.NAME: name, "pod": pod},
            "values": [[at * STEP, str(values[at])] for at in STEPS[held & np.isfinite(values)]],
        }
        for name, pod, values in rows
    ]
    chosen, missed = prometheus.choose(prometheus.outlines_in(answer, PLAN), PLAN, budget=1)
    return list(chosen), missed


@pytest.mark.parametrize("held", [STEPS >= 0, STEPS >= 12, STEPS < 23, (STEPS < 3) | (STEPS > 6)])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("up", np.where(STEPS == 21, 0.7, 1)),
        ("queue_length", np.where(STEPS >= 17, 500.0, 0)),
        ("errors_total", np.where(STEPS >= 21, 9.0, 0)),
        ("calls", np.minimum(STEPS, 20) * 50.0),
        ("stops", np.where(STEPS < 21, 5, np.nan)),
        ("begins", np.where(STEPS < 21, np.nan, 5)),
    ],
)
def test_the_series_that_moved_is_chosen_whatever_time_the_server_holds(name, values, held):
    assert choose(name, values, held) == ([(name, ("pod", "odd"))], set())


def test_without_a_time_before_the_incident_nothing_counts_as_still():
    assert choose("level", np.ones(25), STEPS >= 18)[1] == {"level", "work_total"}


@pytest.mark.parametrize("scrape", [15, 30, 60])
@pytest.mark.parametrize("minutes", [40, 63, 70])
def test_a_steady_counter_is_still_whenever_it_is_scraped_and_though_it_lags(scrape, minutes):
    end = minutes * 60
    plan = Plan(Stretch(0, end * SECOND), Stretch((end - 300) * SECOND, end * SECOND))
    steps = range(end, 0, -prometheus.step_of(plan) // SECOND)[::-1]
    answer = [
        {
            "metric": {prometheus.NAME: "work_total", "pod": str(offset)},
            "values": [[at, str((min(at, end - 20) - offset) // scrape)] for at in steps],
        }
        for offset in range(scrape)
    ]
    assert prometheus.choose(prometheus.outlines_in(answer, plan), plan, budget=0)[1] == set()
