"""Faults of stock software, and harmless changes, diagnosed with no settings."""

import pytest

import rca_pipeline as rca
from rca_pipeline.simulator.scenario import Scenario
from tests.triage.healthy import false_alarms, healthy_cases

pytestmark = pytest.mark.slow
CAUSES = {
    "micrometer-seconds": "ledger",
    "micrometer-seconds-alone": "ledger",
    "grpc-code-errors": "pricing",
    "pg-up-zero": "postgres",
    "istio-source-reporter": "vouchers",
    "kafka-consumer-lag": "billing-worker",
    "ksm-pod-name": "pay",
    "circuit-breaker": "cards",
    "retry-backoff": "quotes",
    "async-child-hides-parent": "uploads",
    "tail-sampling-change": None,
    "autoscaler-scale-down": None,
    "old-outage": "pay",
}


@pytest.mark.parametrize(("folder", "cause"), CAUSES.items())
def test_the_first_cause_is_right_or_none_is_named(shared_data, folder, cause):
    at = "2025-03-04 10:33" if folder == "old-outage" else "2025-03-04 10:30"
    diagnosis = rca.diagnose(shared_data / "field" / folder / "telemetry", at, timezone="UTC")
    blamed = [diagnosis.case.graph.service_of(found.location) for found in diagnosis.causes]
    assert blamed[:1] == ([cause] if cause else [])


@pytest.mark.parametrize("services", [3, 30])
def test_a_healthy_simulated_system_is_declined(services):
    scenario = Scenario(7, services, requests_per_minute=15, incidents=0, fault_free=2)
    cases = healthy_cases(scenario)
    assert (len(cases), false_alarms(cases)) == (12, 0)
