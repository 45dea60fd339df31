"""What an outside agent is told of a case, its tools, and the form in which it answers."""

import threading
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import datetime
from time import monotonic
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, model_validator

from rca_pipeline.core import domain
from rca_pipeline.workflows.conversation import NoAlertsError
from rca_pipeline.workflows.prompting import alert_line, alerts_text, by_time, examples_text, render
from rca_pipeline.workflows.rca_agent.executor import Executor, Limits, open_executor
from rca_pipeline.workflows.tool_loop import Tool, ToolError, capped, graph_tools, run_call
from rca_pipeline.workflows.window import window_tables

_ALERT_FIELDS = (
    "id",
    "modality",
    "entity",
    "signal",
    "kind",
    "host",
    "caller",
    "size",
    "count",
    "message",
)
_MOST_HYPOTHESES = 1000
Count = Annotated[int, Field(ge=0, lt=2**48)]
QUERY_LIMITS = Limits(rows=100, characters=8000)
_QUERYING = (
    "run one DuckDB query over the raw telemetry of the incident's window, in the tables metrics, "
    "spans and logs (SHOW ALL TABLES lists their columns), or of the baseline period, in "
    f"baseline_metrics, baseline_spans and baseline_logs; up to {QUERY_LIMITS.rows} rows return"
)
_LONGEST_RESULT = 16_000


def handout(case: domain.Case) -> dict[str, Any]:
    """Fields are picked one by one. The incident's id is not among them, since datasets often
    name an incident after its fault."""
    incident, task, zone = case.incident, case.incident.task, case.facts.zone

    def local(times: Sequence[datetime]) -> list[str]:
        return [time.astimezone(zone).isoformat() for time in times]

    def as_data(alerts: Sequence[domain.Alert]) -> list[dict[str, Any]]:
        return [
            {name: getattr(alert, name) for name in _ALERT_FIELDS}
            | {"time": alert.time.astimezone(zone).isoformat(), "text": alert_line(alert, zone)}
            for alert in by_time(alerts)
        ]

    asked: dict[str, Any] = {"kind": task.kind, "hypotheses": task.hypotheses}
    if task.kind == "openrca":
        window = local((incident.start, incident.end))
        asked |= {"instruction": task.instruction, "elements": task.elements, "window": window}
    symptom = {"entity": incident.symptom, "signal": incident.symptom_signal}
    return {
        "task": asked,
        "may_be_healthy": incident.may_be_healthy,
        "symptom": symptom if incident.symptom else None,
        "candidates": case.candidates,
        "fault_types": [fault.name for fault in case.facts.fault_types],
        "alerts": as_data(case.alerts),
        "baseline": case.baseline and local(case.baseline),
        "examples": [vars(past) | {"alerts": as_data(past.alerts)} for past in case.examples],
        "graph": {
            "nodes": [
                {"name": node.name, "type": node.type, "attributes": dict(node.attributes)}
                for node in case.graph.nodes.values()
            ],
            "edges": [edge._asdict() for edge in case.graph.edges],
        },
    }


def _without_nulls(fields: Any) -> Any:
    if not isinstance(fields, dict):
        return fields
    return {name: value for name, value in fields.items() if value is not None}


class Hop(BaseModel):
    source: str
    label: str = ""
    target: str


class Suspect(BaseModel):
    location: str = Field(min_length=1, description="The entity at fault, one of the candidates.")
    fault_type: str = ""
    description: str = ""
    justification: str = ""
    alert_ids: list[str] = []
    path: list[Hop] = Field([], description="The graph's edges along which the fault spread.")
    time: datetime | None = Field(None, description="When it began, if the task asks for that.")
    score: float | None = Field(None, allow_inf_nan=False)


class Spending(BaseModel):
    calls: Count = 0
    prompt_tokens: Count = 0
    completion_tokens: Count = Field(0, description="With those of reasoning.")
    reasoning_tokens: Count | None = None
    cost: float | None = Field(None, ge=0, allow_inf_nan=False)


class Answer(BaseModel):
    hypotheses: list[Annotated[Suspect, BeforeValidator(_without_nulls)]] = Field(
        [], max_length=_MOST_HYPOTHESES, description="Best first."
    )
    nothing_is_wrong: bool = Field(False, description="In their place, if the case may_be_healthy.")
    usage: Annotated[Spending, BeforeValidator(_without_nulls)] | None = Field(
        None, description="What your model spent on this incident, if you know."
    )
    reasoning: str | None = Field(None, description="How you came to them, in plain text.")

    @model_validator(mode="after")
    def _says_one_thing(self) -> Self:
        is_silent = not (self.nothing_is_wrong or "hypotheses" in self.model_fields_set)
        if is_silent or (self.nothing_is_wrong and self.hypotheses):
            raise ValueError("give either hypotheses, or nothing_is_wrong as true")
        return self

    def as_hypotheses(self, case: domain.Case) -> list[domain.Hypothesis]:
        """A time without a zone is on the system's own clock."""
        return [
            domain.Hypothesis(
                **suspect.model_dump(exclude={"path", "time"}),
                path=tuple(domain.Edge(hop.source, hop.label, hop.target) for hop in suspect.path),
                time=suspect.time
                and suspect.time.replace(tzinfo=suspect.time.tzinfo or case.facts.zone),
            )
            for suspect in self.hypotheses
        ]


def complaint(error: ValidationError) -> str:
    """What is wrong with an answer, in a line."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")


class Investigation:
    """One agent's use of the tools on one case. Several threads may call them. Close it after."""

    def __init__(self, case: domain.Case, max_steps: int) -> None:
        self.case = case
        query = Tool("query_telemetry", _QUERYING, {"sql": {"type": "string"}}, self._query)
        self.tools = {tool.name: tool for tool in (*graph_tools(case), query)}
        self._max_steps = max_steps
        self._steps = self._failures = 0
        self._lock = threading.Lock()
        self._executors: dict[bool, Executor] = {}
        self._held, self._began = ExitStack(), monotonic()
        alerts = alerts_text(case.alerts, case.facts.zone)
        opening = render("outside.j2", case=case, alerts=alerts, examples=examples_text(case))
        self._transcript = [domain.Message(role="user", content=opening)]

    def call(self, call: domain.ToolCall, reasoning: str = "") -> tuple[str, bool]:
        """The result, and whether it is an error."""
        with self._lock:
            if self._steps >= self._max_steps:
                return f"Error: all {self._max_steps} tool calls are used. Answer now.", True
            self._steps += 1
            try:
                result, failed = capped(run_call(call, self.tools), _LONGEST_RESULT), False
            except ToolError as error:
                result, failed = f"Error: {error}", True
            self._failures += failed
            self._transcript += [
                domain.Message(role="assistant", content=reasoning, tool_calls=(call,)),
                domain.Message(role="tool", content=f"Result of {call.name}:\n{result}"),
            ]
            return result, failed

    def attempt(self, outcome: Answer | str) -> domain.Attempt:
        """The record of its answer, or of why there is none."""
        transcript, spent = list(self._transcript), None
        ending: dict[str, Any] = {"status": "error", "detail": outcome}
        if isinstance(outcome, Answer):
            status = "no_fault" if outcome.nothing_is_wrong else "ok"
            ending = {"status": status, "hypotheses": outcome.as_hypotheses(self.case)}
            if outcome.reasoning:
                transcript.append(domain.Message(role="assistant", content=outcome.reasoning))
            given = outcome.model_dump_json(exclude={"reasoning", "usage"}, exclude_defaults=True)
            transcript.append(domain.Message(role="assistant", content=given, phase="answer"))
            spent = outcome.usage
        return domain.Attempt(
            incident=self.case.incident.id,
            transcript=tuple(transcript),
            usage=domain.Usage(seconds=monotonic() - self._began, **dict(spent or {})),
            steps=self._steps,
            execution_failures=self._failures,
            **ending,
        )

    def close(self) -> None:
        with self._lock:
            self._max_steps = self._steps
            self._held.close()

    def _query(self, sql: str) -> str:
        """The baseline can be far longer than the window, so it is copied only when asked for."""
        with_baseline = "baseline_" in sql.casefold()
        if with_baseline not in self._executors:
            try:
                tables = window_tables(self.case)
            except NoAlertsError:
                raise ToolError("this incident has no raw telemetry, only its alerts.") from None
            if with_baseline and self.case.baseline:
                usual = window_tables(self.case, self.case.baseline)
                tables |= {f"baseline_{name}": rows for name, rows in usual.items()}
            opened = open_executor("sql", tables, QUERY_LIMITS)
            self._executors[with_baseline] = self._held.enter_context(opened)
        outcome = self._executors[with_baseline].run(sql)
        if not outcome.ok:
            raise ToolError(outcome.output)
        return outcome.output
