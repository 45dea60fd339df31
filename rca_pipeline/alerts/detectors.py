"""The detector sets. Each works on a connection that has `logs`, `spans` and `metrics`."""

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import ModuleType
from typing import Any

from rca_pipeline.alerts.baseline import Baseline, Norms, Quiet, find_quiet
from rca_pipeline.alerts.changes import Changes, find_changes
from rca_pipeline.alerts.windows import (
    LEAD_IN,
    Episode,
    LearningTime,
    Window,
    find_all_hosts,
    in_batches,
)
from rca_pipeline.core.domain import Alert, Modality
from rca_pipeline.store.database import Database, has_rows
from rca_pipeline.store.tables import RAW


@dataclass(frozen=True)
class DetectorSet:
    detectors: Mapping[Modality, ModuleType]
    """Each has `fit(database, quiet)`, which gives norms, and `detect(database, norms, window)`,
    which gives alerts with no id or host yet; or `fit_all` and `detect_all`, for whole batches."""
    is_literal: bool = True
    """Whether it takes windows as they are given, and looks for no changes."""

    @property
    def functions(self) -> list[Callable[..., Any]]:
        """What a stage that runs them depends on, since they are imported by name."""
        return [getattr(own, "detect", None) or own.detect_all for own in self.detectors.values()]

    def fit(self, database: Database, scope: LearningTime) -> Baseline:
        return self.fit_all(database, [scope])[0]

    def detect(self, database: Database, baseline: Baseline, window: Window) -> tuple[Alert, ...]:
        return self.detect_all(database, [(baseline, window)])[0]

    def fit_all(self, database: Database, scopes: Sequence[LearningTime]) -> list[Baseline]:
        norms: list[dict[Modality, Norms]] = [{} for _ in scopes]
        warnings: list[list[str]] = [[] for _ in scopes]
        for modality, detector in self.detectors.items() if scopes else ():
            table = RAW[modality].name
            quiets = find_quiet(database, table, scopes)
            fit = partial(_batched(detector, "fit"), database)
            # Incidents share a fault-free run, which is fitted once. The paper's detectors also
            # learn from the faults' own time, so they share nothing.
            keys = [(q.buckets.tobytes(), self.is_literal and q.scope.period) for q in quiets]
            distinct = dict(zip(keys, quiets, strict=True))
            found = in_batches(database, [*distinct.values()], lambda q: q.extent, fit)
            fitted = dict(zip(distinct, found, strict=True))
            for slot, quiet in enumerate(quiets):
                norms[slot][modality] = fitted[keys[slot]]
                is_lacking = quiet.is_borrowed or not len(quiet.buckets)
                if is_lacking and has_rows(database, table, quiet.scope.period.sql):
                    warnings[slot].append(_lack_of_quiet(table, quiet))
        return [Baseline(own, tuple(texts)) for own, texts in zip(norms, warnings, strict=True)]

    def detect_all(
        self, database: Database, asked: Sequence[tuple[Baseline, Window]]
    ) -> list[tuple[Alert, ...]]:
        detect = partial(self._detect_batch, database)
        return in_batches(database, asked, lambda pair: pair[1].widened(4 * LEAD_IN), detect)

    def _detect_batch(
        self, database: Database, asked: Sequence[tuple[Baseline, Window]]
    ) -> list[tuple[Alert, ...]]:
        windows = [window for _, window in asked]
        alerts: list[list[Alert]] = [[] for _ in asked]
        all_hosts = find_all_hosts(database, windows)
        all_changes = [Changes([], set(), set())] * len(asked)
        if not self.is_literal:
            all_changes = find_changes(database, windows)
        for modality, detector in self.detectors.items():
            norms = [baseline.norms[modality] for baseline, _ in asked]
            found = _batched(detector, "detect")(database, norms, windows)
            for own, raised, hosts, changes, window in zip(
                alerts, found, all_hosts, all_changes, windows, strict=True
            ):
                troubled = window.already_troubled if isinstance(window, Episode) else ()
                raised += [alert for alert in changes.alerts if alert.modality == modality]
                own += _numbered(
                    replace(alert, host=hosts.get(alert.entity))
                    for alert in raised
                    # What was already silent before the window has been retired, not failed.
                    if (alert.kind != "vanished" or alert.entity in hosts)
                    and not changes.accounts_for(alert)
                    and alert.entity not in troubled
                )
        return [
            tuple(sorted(own, key=lambda alert: (alert.time, alert.modality))) for own in alerts
        ]


def _batched(detector: ModuleType, step: str) -> Callable[..., list[Any]]:
    def one_by_one(database: Database, *arguments: Sequence[Any]) -> list[Any]:
        return list(map(partial(getattr(detector, step), database), *arguments))

    return getattr(detector, f"{step}_all", one_by_one)


def detector_set(name: str) -> DetectorSet:
    """`robust` or `paper`: a package with a module for each modality."""
    return DetectorSet(
        {
            modality: importlib.import_module(f"rca_pipeline.alerts.{name}.{table.name}")
            for modality, table in RAW.items()
        },
        is_literal=name == "paper",
    )


def _lack_of_quiet(table: str, quiet: Quiet) -> str:
    problem = f"No quiet {table} come shortly before it, so"
    if quiet.is_borrowed:
        return f"{problem} those of {quiet.extent.start:%Y-%m-%d} (UTC) serve as their baseline."
    return f"{problem} they have no baseline and raise few alerts. Add earlier {table}."


def _numbered(alerts: Iterable[Alert]) -> list[Alert]:
    ordered = sorted(
        alerts,
        key=lambda alert: (alert.time, alert.entity, alert.caller or "", alert.signal, alert.kind),
    )
    return [
        replace(alert, id=f"{alert.modality[0].upper()}{number}")
        for number, alert in enumerate(ordered, start=1)
    ]
