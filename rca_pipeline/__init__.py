"""Measure whether a language model can find the root cause of a cloud incident.

This is the public API. Each name is imported when it is first used, so importing this is fast.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rca_pipeline.annotation.auditor import rule
    from rca_pipeline.annotation.rules.evidence import Breach, Dossier
    from rca_pipeline.api import Results, results, run
    from rca_pipeline.core.domain import Alert, Attempt, Case, Hypothesis, Message
    from rca_pipeline.core.messages import RunError, UserError
    from rca_pipeline.core.truth import Truth
    from rca_pipeline.diagnosis.api import diagnose
    from rca_pipeline.diagnosis.one_incident import Diagnosis
    from rca_pipeline.llm.session import Session
    from rca_pipeline.scoring.score import score
    from rca_pipeline.sources.source import Episode, Labels, Source, Unit, source
    from rca_pipeline.store.tables import LOGS, METRICS, SPANS
    from rca_pipeline.study.arms import Arm
    from rca_pipeline.study.catalogue import workflow

_NAMES_BY_MODULE = {
    "annotation.rules.evidence": ["Breach", "Dossier"],
    "annotation.auditor": ["rule"],
    "api": ["Results", "results", "run"],
    "core.domain": ["Alert", "Attempt", "Case", "Hypothesis", "Message"],
    "core.messages": ["RunError", "UserError"],
    "core.truth": ["Truth"],
    "diagnosis.api": ["diagnose"],
    "diagnosis.one_incident": ["Diagnosis"],
    "llm.session": ["Session"],
    "scoring.score": ["score"],
    "sources.source": ["Episode", "Labels", "Source", "Unit", "source"],
    "store.tables": ["LOGS", "METRICS", "SPANS"],
    "study.arms": ["Arm"],
    "study.catalogue": ["workflow"],
}
_MODULES = {name: module for module, names in _NAMES_BY_MODULE.items() for name in names}
__all__ = [
    "LOGS",
    "METRICS",
    "SPANS",
    "Alert",
    "Arm",
    "Attempt",
    "Breach",
    "Case",
    "Diagnosis",
    "Dossier",
    "Episode",
    "Hypothesis",
    "Labels",
    "Message",
    "Results",
    "RunError",
    "Session",
    "Source",
    "Truth",
    "Unit",
    "UserError",
    "diagnose",
    "results",
    "rule",
    "run",
    "score",
    "source",
    "workflow",
]


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__


# Nothing leaves the machine unasked. These libraries read their switch when first imported.
os.environ["GX_ANALYTICS_ENABLED"] = "false"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"
