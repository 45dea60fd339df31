"""The contract of every table and view, in the order of the pipeline."""

from dataclasses import replace

import pyarrow as pa

from rca_pipeline.core.domain import MODALITIES, STATUSES, Modality
from rca_pipeline.store.database import (
    BOOLEAN,
    INTEGER,
    REAL,
    TEXTS,
    TIME,
    Column,
    Table,
    View,
    added,
    optional,
)

_WHERE = (
    Column("dataset"),
    Column("time", TIME),
    # The most specific node of the graph: a pod, a host, a database, or else a service.
    Column("entity"),
    optional("service"),
    optional("host"),
)
# True where the source itself says that the record was taken with no fault injected.
_FAULT_FREE = Column("fault_free", BOOLEAN)

LOGS = Table(
    "logs",
    "One row per good log record.",
    (*_WHERE, optional("level"), Column("message"), optional("trace_id"), _FAULT_FREE),
)
SPANS = Table(
    "spans",
    "One row per good span, without repeats. Its time is its start.",
    (
        *_WHERE,
        Column("trace_id"),
        Column("span_id"),
        optional("parent_id"),
        optional("operation"),
        Column("duration_us", REAL, minimum=0),
        Column("status", values=("ok", "client_error", "server_error")),
        optional("kind"),
        # A callee that writes no spans of its own, such as a database, and its entity type.
        optional("peer"),
        optional("peer_type"),
        _FAULT_FREE,
    ),
)
MEANING = (
    *map(added, ("kind", "quantity", "resource", "unit", "bad", "peer")),
    added("waiting", BOOLEAN),
    added("decided_by"),
)
"""The fields of a `Meaning`, which are the same in all rows of a series."""
METRICS = Table(
    "metrics",
    "One row per metric point. Counters are stored as rates.",
    (
        *_WHERE,
        Column("entity_type"),
        Column("metric"),
        Column("value", REAL),
        _FAULT_FREE,
        *MEANING,
    ),
)
SERIES = View(
    "series",
    "One row per series of metrics, with what it means.",
    (METRICS,),
    f"""SELECT dataset, entity, metric, {", ".join(column.name for column in MEANING)},
        count(*) AS points, min(time) AS first, max(time) AS last FROM metrics GROUP BY ALL""",
)
REJECTS = Table(
    "rejects",
    "One row per raw record that was set aside.",
    (
        Column("dataset"),
        Column("file"),
        Column("line", INTEGER, minimum=1),
        Column("reason"),
        optional("text"),
    ),
)

RAW: dict[Modality, Table] = {"log": LOGS, "metric": METRICS, "trace": SPANS}

INCIDENTS = Table(
    "incidents",
    "One row per incident: its window and what is asked. No row holds its own label.",
    (
        Column("dataset"),
        Column("incident"),
        Column("start_time", TIME),
        Column("end_time", TIME),
        Column("period"),
        Column("original"),
        Column("task", values=("ranked", "openrca")),
        Column("task_name"),
        Column("elements", TEXTS),
        Column("failures", INTEGER, minimum=1),
        Column("instruction"),
        added("symptom"),
        added("symptom_signal"),
        added("fault_types", TEXTS),
        added("may_be_healthy", BOOLEAN),
    ),
    key=("incident",),
)
TRUTHS = Table(
    "truths",
    "One row per true fault of an incident. What is not known, or not asked, is null.",
    (
        Column("dataset"),
        Column("incident"),
        optional("location"),
        optional("fault_type"),
        optional("time", TIME),
    ),
)
DISTURBANCES = Table(
    "disturbances",
    "One row per window that is known to hold a fault, so that baselines can avoid it.",
    (Column("dataset"), Column("start_time", TIME), Column("end_time", TIME)),
)
SYSTEMS = Table(
    "systems",
    "One row per dataset: the facts of its system, as JSON.",
    (Column("dataset"), Column("system"), Column("facts")),
    may_be_empty=False,
)
COVERAGE = Table(
    "coverage",
    "One row per incident and modality: whether there is any, and how many raw records its "
    "window holds. Ready-made alerts have no count of records.",
    (
        Column("dataset"),
        Column("incident"),
        Column("modality", values=MODALITIES),
        Column("available", BOOLEAN),
        optional("records", INTEGER),
    ),
    key=("incident", "modality"),
)
NOTIFICATIONS = Table(
    "notifications",
    "One row per incident whose diagnosis was posted to the team's chat.",
    (Column("dataset"), Column("incident"), Column("time", TIME), Column("text")),
    key=("incident",),
)


ALERTS = Table(
    "alerts",
    "One row per alert of an incident.",
    (
        Column("dataset"),
        Column("incident"),
        Column("alert"),
        Column("modality", values=MODALITIES),
        Column("time", TIME),
        Column("entity"),
        Column("signal"),
        Column("kind"),
        optional("host"),
        optional("caller"),
        optional("size", REAL),
        Column("count", INTEGER, minimum=1),
        optional("message"),
        added("factor", REAL),
        # What a metric's series is, as JSON.
        added("meaning"),
    ),
    key=("incident", "alert"),
)
BASELINES = Table(
    "baselines",
    "One row per series that a detector watches and incident: what is normal for it.",
    (
        Column("dataset"),
        Column("period"),
        Column("modality", values=MODALITIES),
        *(Column(name) for name in ("measure", "entity", "signal", "caller", "among")),
        Column("samples", INTEGER, minimum=0),
        Column("center", REAL),
        Column("below", REAL, minimum=0),
        Column("above", REAL, minimum=0),
        Column("bounds", pa.list_(REAL)),
        added("incident"),
    ),
)
ONSETS = Table(
    "onsets",
    "One row per incident with telemetry: the window examined, and when its fault began and ended.",
    (
        *(Column(name) for name in ("dataset", "incident")),
        *(Column(name, TIME) for name in ("start_time", "end_time")),
        *(optional(name, TIME) for name in ("onset", "recovery")),
        added("other_faults", pa.list_(pa.struct({"start": TIME, "end": TIME}))),
        added("already_troubled", TEXTS),
    ),
    key=("incident",),
)
# Those of the period whose graph has the row. Null where all of them share one graph.
_SHOWN_TO = added("incidents", TEXTS)
NODES = Table(
    "nodes",
    "One row per entity of the graph, its type and period. Its attributes are JSON.",
    (*map(Column, ("dataset", "period", "name", "type", "attributes")), _SHOWN_TO),
    key=("period", "name", "type"),
)
EDGES = Table(
    "edges",
    "One row per edge of the graph and period.",
    (*map(Column, ("dataset", "period", "source", "label", "target")), _SHOWN_TO),
    key=("period", "source", "label", "target"),
)
GRAPH_EDGES = View(
    "graph_edges",
    "One row per edge that the graph has in any period.",
    (EDGES,),
    "SELECT DISTINCT dataset, source, label, target FROM edges",
)

SUPPLIED_ALERTS = replace(
    ALERTS, name="supplied_alerts", description="One row per alert that came ready-made."
)
SUPPLIED_NODES = replace(
    NODES, name="supplied_nodes", description="One row per entity of a supplied graph."
)
SUPPLIED_EDGES = replace(
    EDGES, name="supplied_edges", description="One row per edge of a supplied graph."
)

ARM_COLUMNS = (
    Column("dataset"),
    Column("arm"),
    optional("model"),
    Column("workflow"),
    Column("modalities"),
    Column("graph_format"),
    Column("alert_order"),
    Column("replicate", INTEGER),
    Column("variant"),
)
"""Filled by `{"dataset": dataset, **arm.columns()}`."""

ATTEMPTS = Table(
    "attempts",
    "One row per arm and incident. Hypotheses, transcript and provenance are JSON.",
    (
        *ARM_COLUMNS,
        Column("incident"),
        Column("status", values=STATUSES),
        Column("detail"),
        Column("calls", INTEGER),
        Column("prompt_tokens", INTEGER),
        Column("completion_tokens", INTEGER),
        Column("seconds", REAL, minimum=0),
        Column("steps", INTEGER),
        Column("execution_failures", INTEGER),
        Column("alerts_cut", INTEGER),
        Column("cut_alert_ids", TEXTS),
        Column("hypotheses"),
        Column("transcript"),
        Column("provenance"),
        Column("version", INTEGER),
        added("reasoning_tokens", INTEGER),
        added("cost", REAL),
        added("product_version"),
    ),
    key=("incident",),
)
HYPOTHESES = View(
    "hypotheses",
    "One row per ranked hypothesis of an attempt.",
    (ATTEMPTS,),
    """
    SELECT dataset, arm, incident, rank, guess.location, guess.fault_type,
        coalesce(nullif(array_to_string(
            [hop[1] || ' --(' || hop[2] || ')--> ' || hop[3] FOR hop IN guess.path], '; '
        ), ''), guess.path_text) AS path,
        guess.time, guess.score, guess.alert_ids, guess.description, guess.justification,
        guess.confidence
    FROM (
        SELECT dataset, arm, incident, unnest(listed) AS guess,
            generate_subscripts(listed, 1) AS rank
        FROM (
            SELECT dataset, arm, incident, from_json(hypotheses, '[{
                "location": "VARCHAR", "fault_type": "VARCHAR", "path": "VARCHAR[][]",
                "path_text": "VARCHAR", "time": "TIMESTAMPTZ", "score": "DOUBLE",
                "alert_ids": "VARCHAR[]", "description": "VARCHAR", "justification": "VARCHAR",
                "confidence": "DOUBLE"
            }]') AS listed FROM attempts
        )
    )
    """,
)

_ANNOTATED = (Column("dataset"), Column("arm"), Column("incident"), Column("annotator"))

FINDINGS = Table(
    "findings",
    "One row per reasoning failure that the auditor or a judge found.",
    (
        *_ANNOTATED,
        Column("code"),
        Column("severity", INTEGER, minimum=1, maximum=5),
        Column("quote"),
        # The contradicting fact, or the judge's reason.
        Column("explanation"),
        Column("affects_top", BOOLEAN),
        # The hypothesis that it is about.
        optional("rank", INTEGER),
        # The index in the transcript of the message that holds the quote.
        optional("message", INTEGER),
    ),
)
ASSESSMENTS = Table(
    "assessments",
    "One row per attempt and annotator. A code that it does not list was not assessed.",
    (*_ANNOTATED, Column("codes", TEXTS), Column("detail")),
    key=("dataset", "arm", "incident", "annotator"),
)
ANNOTATOR_QUALITY = Table(
    "annotator_quality",
    "One row per annotator, reference and code: its agreement with planted failures, people's "
    "labels or model-labelled real transcripts. The code `all` pools the others.",
    (
        Column("annotator"),
        Column("reference", values=("planted", "people", "model-labelled")),
        Column("code"),
        # Decisions compared, and those of them in which the reference has the failure.
        Column("n", INTEGER, minimum=1),
        Column("positives", INTEGER, minimum=0),
        optional("precision", REAL),
        optional("recall", REAL),
        optional("kappa", REAL),
        Column("near_chance", BOOLEAN),
    ),
    key=("annotator", "reference", "code"),
)

_FACTORS = ", ".join(c.name for c in ARM_COLUMNS if c.name not in ("arm", "replicate"))
CONFIGURATIONS = f"""(
    SELECT dataset, arm, first(arm) OVER (PARTITION BY {_FACTORS} ORDER BY replicate) configuration
    FROM (SELECT DISTINCT arm, replicate, {_FACTORS} FROM attempts)
)"""
"""Replicates differ in nothing else. Together they go by the name of the first."""

POOLED = "all"
"""In place of an arm, a workflow or a group: all of them together."""
NO_MODEL = "no model"
THE_SIXTEEN = tuple(f"RF-{number:02}" for number in range(1, 17))
"""The reasoning failures proper: without RF-00, and without those of plugins."""
SMALL_GROUP = 30
"""A row is `small` when it rests on fewer original faults than this."""


def weighted(weight: str, *names: str) -> str:
    """SQL for the weighted mean of each column."""
    return ", ".join(f"weighted_avg({name}, {weight}) AS {name}" for name in names)


SCORES = Table(
    "scores",
    "One row per attempt and metric.",
    (
        Column("dataset"),
        Column("arm"),
        Column("incident"),
        Column("metric"),
        Column("value", REAL, minimum=0, maximum=1),
        # What the best constant guess scores on this incident.
        added("constant", REAL),
    ),
    key=("incident", "metric"),
)
ACCURACY = Table(
    "accuracy",
    "One row per arm and metric, with its 95% interval, chance and the best constant guess.",
    (
        *ARM_COLUMNS,
        Column("metric"),
        Column("value", REAL, minimum=0, maximum=1),
        optional("low", REAL),
        optional("high", REAL),
        Column("n", INTEGER, minimum=1),
        # The original faults among the n incidents.
        Column("faults", INTEGER, minimum=1),
        optional("chance", REAL),
        optional("constant", REAL),
        # Attempts with the status `not_run`. They are not among the n.
        added("errors", INTEGER),
        # Labelled incidents that it has not run, for that or any other reason.
        added("missing", INTEGER),
    ),
    key=("metric",),
)
ACCURACY_POOLED = View(
    "accuracy_pooled",
    "One row per configuration and metric: `accuracy`, with the mean of its replicates.",
    (ACCURACY, ATTEMPTS),
    # Replicates meet the same faults, so their interval is kept as wide as that of one.
    f"""
    SELECT {_FACTORS}, configuration AS arm, count(*) AS replicates, metric,
        {weighted("n", "value", "low", "high", "chance", "constant")},
        max(n) AS n, max(faults) AS faults, min(missing) AS missing
    FROM accuracy JOIN {CONFIGURATIONS} USING (dataset, arm) GROUP BY ALL
    """,
)
USUAL_ANSWERS = View(
    "usual_answers",
    "One row per arm and part of its first hypothesis: what it says most often, and how often.",
    (ATTEMPTS,),
    """
    WITH firsts AS (
        SELECT dataset, arm, part, lower(trim(hypotheses ->> ('$[0].' || part))) AS answer
        FROM attempts, (VALUES ('location'), ('fault_type')) AS parts(part)
    ), counted AS (
        SELECT *, count(*) AS times FROM firsts WHERE answer <> '' GROUP BY ALL
    )
    SELECT dataset, arm, part, first(answer ORDER BY times DESC, answer) AS answer,
        max(times) AS times, sum(times)::BIGINT AS answered,
        answered >= 3 AND max(times) >= 0.9 * answered AS is_constant
    FROM counted GROUP BY dataset, arm, part
    """,
)


def _reals(*names: str, is_added: bool = False) -> tuple[Column, ...]:
    return tuple(Column(name, REAL, required=False, is_added=is_added) for name in names)


def _counts(*names: str) -> tuple[Column, ...]:
    return tuple(Column(name, INTEGER, minimum=0) for name in names)


_LATER = ("no_fault", "not_run")
_PER_ATTEMPT = (
    *("with_alerts_cut", "repaired", "tool_calls", "steps"),
    *("seconds", "prompt_tokens", "completion_tokens", "cost"),
)
_SMALL = Column("small", BOOLEAN)
_BY_ANNOTATOR = (Column("dataset"), Column("annotator"))

RQ1 = Table(
    "rq1",
    "One row per arm: its share of each outcome, its mean costs, its headline score, and the "
    "paired gap to the leading arm.",
    (
        *ARM_COLUMNS,
        *_counts("attempts"),
        *_reals(*(name for name in STATUSES if name not in _LATER), "with_alerts_cut"),
        *_reals("tool_calls", "steps", "seconds", "prompt_tokens", "completion_tokens"),
        Column("same_answer", BOOLEAN),
        optional("metric"),
        *_reals("value", "low", "high", "chance", "constant"),
        optional("n", INTEGER),
        optional("small", BOOLEAN),
        optional("leader"),
        *_reals("gap", "gap_low", "gap_high", "gap_p_holm"),
        added("gap_confounds"),
        *_reals("repaired", "cost", "cost_per_right", "seconds_per_right", is_added=True),
        added("dropped_after", INTEGER),
        *_reals(*_LATER, "false_alarms", "wrong_abstentions", is_added=True),
        added("configuration"),
        added("missing", INTEGER),
        added("rank", INTEGER),
        # Over the best constant guess. Like the rank and the gap, it is of the pooled replicates.
        *_reals("lead", "lead_low", "lead_high", "lead_p_holm", is_added=True),
    ),
    key=("dataset", "arm"),
)
RQ1_POOLED = View(
    "rq1_pooled",
    "One row per configuration, best first: `rq1`, with the mean of its replicates.",
    (RQ1,),
    f"""
    SELECT *, cost / nullif(value, 0) AS cost_per_right,
        seconds / nullif(value, 0) AS seconds_per_right
    FROM (
        SELECT dataset, coalesce(configuration, arm) AS arm, model, workflow, modalities, variant,
            count(*) AS replicates, sum(attempts)::BIGINT AS attempts, max(n) AS n,
            min(COLUMNS('^(metric|rank|missing|small|same_answer|dropped_after|gap.*|lead.*)$')),
            {weighted("n", "value", "low", "high", "chance", "constant")},
            {weighted("attempts", *STATUSES, "false_alarms", "wrong_abstentions", *_PER_ATTEMPT)}
        FROM rq1 GROUP BY ALL
    ) ORDER BY dataset, rank, n DESC, arm
    """,
)
RQ1_SHORTCUTS = Table(
    "rq1_shortcuts",
    "One row per dataset, metric and clue: what a guess from that clue alone scores (`after`), and "
    "its paired lead over the best constant guess (`before`).",
    (
        *map(Column, ("dataset", "metric", "clue")),
        *_counts("n"),
        *_reals("before", "after", "difference", "low", "high", "p_holm"),
    ),
    key=("dataset", "metric", "clue"),
)
RQ1_MODELS = Table(
    "rq1_models",
    "One row per pair of models and metric, the better model first: their paired difference, over "
    "all arms that differ in the model alone.",
    (
        *map(Column, ("dataset", "metric", "model", "other")),
        *_counts("pairs", "n", "faults", "wins", "losses", "left_out"),
        *_reals("value", "other_value", "difference", "low", "high", "p", "p_holm"),
        optional("incidents_needed", INTEGER),
        optional("confounds"),
        _SMALL,
    ),
    key=("dataset", "metric", "model", "other"),
)
RQ1_TOOLS = Table(
    "rq1_tools",
    "One row per arm and tool: how often it was called, and in how many attempts.",
    (Column("dataset"), Column("arm"), Column("tool"), *_counts("calls", "attempts")),
    key=("dataset", "arm", "tool"),
)
RQ2 = Table(
    "rq2",
    "One row per modality left out, arm and metric: the paired change from the same arm with all "
    "modalities. The arm 'all' pools the pairs.",
    (
        *map(Column, ("dataset", "factor", "level", "arm", "reference", "metric")),
        *_counts("pairs", "n", "faults"),
        *_reals("before", "after", "difference", "low", "high"),
        Column("p", REAL, minimum=0, maximum=1),
        Column("p_holm", REAL, minimum=0, maximum=1),
        _SMALL,
        # The scores that only one arm of a pair has. They are not compared.
        added("left_out", INTEGER),
        added("confounds"),
    ),
    key=("dataset", "factor", "level", "arm", "metric"),
)
RQ1_FACTORS = replace(
    RQ2,
    name="rq1_factors",
    description="One row per level of another factor, arm and metric: the paired change from the "
    "factor's default. The arm 'all' pools the pairs.",
)
RQ3 = Table(
    "rq3",
    "One row per annotator, group of arms and failure (a code, a category or 'any'): the share of "
    "assessed attempts that have it.",
    (
        *_BY_ANNOTATOR,
        Column("model"),
        Column("workflow"),
        Column("kind", values=("code", "category", "any")),
        Column("failure"),
        *_counts("found", "n", "faults"),
        *_reals("value", "low", "high"),
        _SMALL,
    ),
)
RQ3_PAIRS = Table(
    "rq3_pairs",
    "One row per annotator and pair of failures: how often an attempt has both. Lift is 1 when "
    "they are independent.",
    (
        *_BY_ANNOTATOR,
        Column("code"),
        Column("other_code"),
        *_counts("n", "found", "other_found", "together"),
        *_reals("jaccard", "lift"),
        _SMALL,
    ),
    key=("dataset", "annotator", "code", "other_code"),
)
RQ4 = Table(
    "rq4",
    "One row per annotator, failure, workflow and metric: the hit rate with and without the "
    "failure. A ratio or bound that is infinite or undefined is null.",
    (
        *_BY_ANNOTATOR,
        *map(Column, ("code", "workflow", "metric")),
        *_counts("n_with", "n_without"),
        *_reals("rate_with", "rate_without", "risk_difference", "low", "high"),
        *_reals("relative_risk", "relative_low", "relative_high"),
        _SMALL,
    ),
    key=("dataset", "annotator", "code", "workflow", "metric"),
)
OF_RQ1 = (RQ1, RQ1_FACTORS, RQ1_MODELS, RQ1_TOOLS, RQ1_SHORTCUTS)


ORACLE_METRICS = Table(
    "oracle_metrics",
    "One row per metric known to reveal a dataset's faults. Only the oracle is shown them.",
    (Column("dataset"), Column("metric"), Column("origin", values=("benchmark", "labels"))),
    key=("metric",),
)

# The replicates of one configuration agree in these. It goes by the name of its first.
_SETTINGS = "model, workflow, modalities, graph_format, alert_order, variant"
_NAMED = "arg_min(arm, replicate) AS configuration, model, workflow, variant"

OPENRCA_ACCURACY = View(
    "openrca_accuracy",
    "One row per configuration and part of the OpenRCA queries: the median of its replicates.",
    (SCORES, ATTEMPTS, INCIDENTS, SYSTEMS),
    f"""
    WITH verdicts AS (
        SELECT dataset, arm, incident,
            max(value) FILTER (metric = 'correct') AS correct,
            max(value) FILTER (metric = 'partial') AS partial
        FROM scores WHERE metric IN ('correct', 'partial') GROUP BY ALL
    ), parts AS (
        SELECT dataset, system, (facts ->> 'simulated')::BOOLEAN AS simulated,
            arm, replicate, {_SETTINGS}, correct, partial,
            unnest(['overall', 'level', 'task', 'steps', 'execution']) AS breakdown,
            unnest([
                'all',
                ['easy', 'middle', 'hard'][len(elements)],
                task_name,
                if(workflow = 'rca-agent', if(steps > 10, 'over 10', 'up to 10'), NULL),
                if(workflow = 'rca-agent', if(execution_failures, 'failure', 'no failure'), NULL)
            ]) AS part
        FROM verdicts
        JOIN attempts USING (dataset, arm, incident)
        JOIN incidents USING (dataset, incident)
        JOIN systems USING (dataset)
    ), pools AS (
        -- Each dataset, each system and the whole; simulated data is never pooled with real.
        SELECT DISTINCT arm, list_sort(list(DISTINCT dataset)) AS datasets,
            if(count(DISTINCT system) > 1, 'all', min(system)) AS pool_system
        FROM parts GROUP BY arm, simulated, ROLLUP (system, dataset)
    ), runs AS (
        SELECT array_to_string(datasets, ' + ') AS dataset, pool_system AS system,
            len(datasets) AS pooled, arm, replicate, {_SETTINGS}, breakdown, part,
            count(*) AS n, avg(correct) AS correct, avg(partial) AS partial
        FROM parts JOIN pools USING (arm)
        WHERE part IS NOT NULL AND list_contains(datasets, parts.dataset) GROUP BY ALL
    )
    SELECT dataset, system, {_NAMED}, breakdown, part, round(median(n))::BIGINT AS n,
        count(*) AS replicates, median(correct) AS correct, median(partial) AS partial
    FROM runs GROUP BY pooled, dataset, system, {_SETTINGS}, breakdown, part
    ORDER BY pooled, dataset, configuration, breakdown,
        list_position(['easy', 'middle', 'up to 10', 'no failure'], part), part
    """,
)
OPENRCA_ELEMENTS = View(
    "openrca_elements",
    "One row per configuration and element of an OpenRCA answer: the median of its replicates.",
    (ACCURACY,),
    f"""
    SELECT dataset, {_NAMED}, metric AS element, min(n) AS n, count(*) AS replicates,
        median(value) AS value, median(chance) AS chance, median(value - chance) AS gain
    FROM accuracy WHERE metric IN ('time', 'component', 'reason')
    GROUP BY dataset, {_SETTINGS}, metric
    ORDER BY dataset, configuration, element
    """,
)


TABLES = {table.name: table for table in list(vars().values()) if isinstance(table, Table)}
VIEWS = {view.name: view for view in list(vars().values()) if isinstance(view, View)}
