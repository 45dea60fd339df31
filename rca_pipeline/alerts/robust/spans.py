"""Spans that are slow or fail, and calls that appear or stop. Spans are first joined to their
parents and children, so that each delay and failure has one owner."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from rca_pipeline.alerts.baseline import Norm, Norms, Quiet, Series, quiet_rows, register_norms
from rca_pipeline.alerts.robust.merging import merge
from rca_pipeline.alerts.robust.shares import TRIALS, Shares, Shift, fit_shares, tally_all
from rca_pipeline.alerts.windows import TRACE_LENGTH, Window, by_slot, during
from rca_pipeline.core.domain import Alert, Meaning
from rca_pipeline.core.times import microseconds_of
from rca_pipeline.store.database import Database

_MOST_SPANS = 2_000_000

_CALLS = r"""
WITH written AS MATERIALIZED (
    SELECT slot, time, entity, coalesce(service, entity) AS service,
        -- Without the ids in its path, so that each request is not an operation of its own.
        regexp_replace(coalesce(operation, '(unnamed)'), '\b([[:xdigit:]-]{{16,}}|\d+)\b', '*', 'g')
            AS operation,
        -- Whole numbers add up to the same in any order.
        least(duration_us, 1e15)::BIGINT AS duration_us,
        status, peer, lower(kind) = 'client' AS is_client,
        epoch_us(time) + least(duration_us, 1e15)::BIGINT AS end_us,
        hash(slot, trace_id) AS trace, hash(slot, trace_id, span_id) AS id,
        if(parent_id <> span_id, hash(slot, trace_id, parent_id), NULL) AS parent
    FROM {sample}
),
-- Zipkin's clients give both ends of a call one id. The server's span is then the client's child.
shared AS (
    SELECT id, true AS is_shared FROM written
    GROUP BY id HAVING bool_or(is_client) AND NOT bool_and(is_client IS TRUE)
),
sampled AS MATERIALIZED (
    SELECT written.* REPLACE (
        if(is_shared AND is_client, hash(id), id) AS id,
        if(is_shared AND is_client IS NOT TRUE, hash(id), parent) AS parent
    )
    FROM written LEFT JOIN shared USING (id)
),
linked AS MATERIALIZED (
    SELECT span.*, parent.time AS parent_time, parent.entity AS parent_entity,
        parent.operation AS parent_operation,
        -- A child that outlives its parent was not waited for, unless the parent gave up on it.
        -- Clocks differ between hosts, so a little is allowed.
        span.end_us - parent.end_us <= span.duration_us // 10 + 1000
            OR parent.is_client AND span.duration_us <= parent.duration_us
            OR parent.is_client AND parent.status <> 'ok' AS is_awaited
    FROM sampled AS span LEFT JOIN sampled AS parent ON parent.id = span.parent
),
children AS (
    SELECT parent AS id,
        -- Children that overlap cover no more than the time from the first to the last.
        least(sum(duration_us), max(end_us) - min(epoch_us(time)))::BIGINT AS covered_us,
        bool_or(status <> 'ok') AS has_failed,
        if(min(entity) = max(entity), min(entity), NULL) AS entity, min(service) AS service
    FROM linked WHERE is_awaited GROUP BY parent
),
joined AS (
    SELECT span.*,
        -- After a failed call a span waits to try again, and one that fails may have been waiting
        -- for anything. Neither is work of its own.
        if(children.has_failed OR span.status <> 'ok' AND span.is_client IS NOT TRUE, NULL,
            greatest(span.duration_us - coalesce(covered_us, 0), 0)) AS own_us,
        span.status <> 'ok' AND children.has_failed IS NOT TRUE AS fails_first,
        children.entity AS callee, children.service AS callee_service,
        CASE
            -- A span that only wraps a remote call: its own time is spent on the network.
            WHEN children.entity <> span.entity AND (span.is_client OR parent_entity = span.entity)
                THEN 'slow_network'
            WHEN span.peer IS NOT NULL AND children.id IS NULL THEN 'PD'
            ELSE 'slow_self'
        END AS delay
    FROM linked AS span LEFT JOIN children ON children.id = span.id
)
SELECT slot, trace, time, end_us, entity, operation, status, own_us, fails_first, delay,
    parent, parent_time, parent_entity, parent_operation,
    CASE delay WHEN 'slow_network' THEN callee WHEN 'PD' THEN peer ELSE entity END AS owner,
    if(delay = 'slow_self', '', entity) AS caller,
    if(delay = 'slow_network', 'network', operation) AS signal,
    -- Replicas share one norm of time, so a pod that is new has one too.
    CASE delay WHEN 'slow_network' THEN callee_service WHEN 'PD' THEN peer ELSE service END
        AS owner_service,
    if(delay = 'slow_self', '', service) AS caller_service
FROM joined
"""

_DELAYS = ("slow_self", "slow_network", "PD")
_FAILURES = ("400", "500")
_DEVIATIONS = 5
_LEAST_DEVIATION_US = 1_000
_SHORTFALL_SIZE = 2

_TIMED = """
    SELECT calls.*, center AS usual_us, above AS deviation_us,
        concat_ws(' ', delay, calls.caller, owner, calls.signal) AS among
    FROM calls JOIN timings ON measure = delay AND timings.signal = calls.signal
        AND timings.entity = owner_service AND timings.caller = caller_service
        AND timings.slot = calls.slot AND own_us IS NOT NULL
"""
_IS_SLOW = f"own_us > usual_us + {_DEVIATIONS} * deviation_us"
_EVENTS = f"""
    SELECT slot, time, '{TRIALS}' AS measure, among FROM ({_TIMED})
    UNION ALL BY NAME
    SELECT slot, time, delay AS measure, owner AS entity, signal, caller, among
    FROM ({_TIMED}) WHERE {_IS_SLOW}
    UNION ALL BY NAME
    SELECT slot, time, '{TRIALS}' AS measure, entity || ' ' || operation AS among FROM calls
    UNION ALL BY NAME
    SELECT slot, time, if(status = 'client_error', '400', '500') AS measure, owner AS entity,
        operation AS signal, if(caller = '', nullif(parent_entity, entity), caller) AS caller,
        calls.entity || ' ' || operation AS among
    FROM calls WHERE fails_first
    UNION ALL BY NAME
    -- A flow is a share of its parent's spans, so of a chain that stops only the top alerts.
    SELECT slot, time, 'flow' AS measure, entity, operation AS signal,
        nullif(parent_entity, entity) AS caller, parent_entity || ' ' || parent_operation AS among
    FROM (
        SELECT DISTINCT slot, parent, parent_time AS time, parent_entity, parent_operation,
            entity, operation
        FROM calls WHERE parent_entity IS NOT NULL
    )
    UNION ALL BY NAME
    SELECT slot, time, '{TRIALS}' AS measure, 'roots' AS among FROM calls WHERE parent IS NULL
    UNION ALL BY NAME
    SELECT slot, time, 'root' AS measure, entity, 'requests' AS signal, 'roots' AS among
    FROM calls WHERE parent IS NULL
"""
# The outermost span that lasted through a slow one, or that failed around a failed one.
_FELT_BY = f"""
    SELECT slot, owner, failed, arg_max(entity, (troubles, entity)) FROM (
        SELECT slot, owner, failed, entity, count(*) AS troubles FROM (
            SELECT own.slot, own.owner, own.fails_first AS failed,
                arg_min(around.entity, (around.time, -around.end_us, around.entity)) AS entity
            FROM (
                FROM ({_TIMED}) WHERE {{inside}} AND {_IS_SLOW}
                UNION ALL BY NAME FROM calls WHERE {{inside}} AND fails_first
            ) AS own
            JOIN calls AS around USING (trace)
            WHERE around.end_us >= own.end_us AND (around.status <> 'ok' OR NOT own.fails_first)
            GROUP BY own.slot, own.owner, own.fails_first, trace
        ) GROUP BY ALL
    ) GROUP BY ALL
"""


def load_calls(database: Database, sample: str) -> None:
    """Fill the temporary table `calls` from these spans; of too many, from some whole traces."""
    sample = f"(FROM {sample})"
    ((spans,),) = database.sql(f"SELECT count(*) FROM {sample}").fetchall()
    if spans > _MOST_SPANS:
        sample += f" WHERE hash(trace_id) % {spans // _MOST_SPANS + 1} = 0"
    database.execute(f"CREATE OR REPLACE TEMP TABLE calls AS {_CALLS.format(sample=sample)}")


def fit_all(database: Database, quiets: Sequence[Quiet]) -> list[Norms]:
    load_calls(database, quiet_rows(database, "spans", quiets))
    query = """
        SELECT slot, delay, owner_service, signal, caller_service, count(*),
            quantile_cont(own_us, [0.5, 0.75, 0.9])
        FROM calls WHERE own_us IS NOT NULL GROUP BY ALL
    """
    timings = [
        {Series(*key): _timing(spans, *levels) for *key, spans, levels in found}
        for found in by_slot(database, query, len(quiets))
    ]
    register_norms(database, "timings", *timings)
    tallies = tally_all(database, _EVENTS, len(quiets))
    return [timing | fit_shares(counts) for timing, counts in zip(timings, tallies, strict=True)]


def _timing(spans: int, median_us: float, quartile_us: float, tail_us: float) -> Norm:
    # Each percentile is divided by its distance from the middle of a bell curve.
    of_body, of_tail = (quartile_us - median_us) / 0.67, (tail_us - median_us) / 1.28
    # A tail far heavier than the body is a fault that lingered into the quiet time.
    deviation = max(min(of_tail, 3 * of_body), 0.1 * median_us) * (1 + 3 / spans)
    return Norm(spans, median_us, above=max(deviation, _LEAST_DEVIATION_US))


def detect_all(
    database: Database, norms: Sequence[Norms], windows: Sequence[Window]
) -> list[list[Alert]]:
    load_calls(
        database, during(database, "spans", [window.widened(TRACE_LENGTH) for window in windows])
    )
    register_norms(database, "timings", *norms)
    # Of a span that outlasts the window, the later children are unknown.
    ends = [microseconds_of(window.end) for window in windows]
    database.execute(
        f"UPDATE calls SET own_us = NULL, fails_first = false WHERE end_us > {ends}[slot + 1]"
    )
    starts = [microseconds_of(window.start) for window in windows]
    inside = f"epoch_us(time) >= {starts}[slot + 1]"
    tallies = tally_all(database, f"FROM ({_EVENTS}) WHERE {inside}", len(windows))
    query = f"""
        SELECT slot, among, min(usual_us), min(deviation_us), median(own_us)
        FROM ({_TIMED}) WHERE {inside} AND {_IS_SLOW} GROUP BY ALL
    """
    slow = by_slot(database, query, len(windows))
    felt = by_slot(database, _FELT_BY.format(inside=inside), len(windows))
    return list(map(_alerts, map(Shares, tallies, norms), slow, felt))


def _alerts(
    shares: Shares, slow: Sequence[tuple[str, float, float, float]], felt: Sequence[Any]
) -> list[Alert]:
    """The `peer` of each is the outermost caller that felt it."""
    felt_by = {(owner, failed): caller for owner, failed, caller in felt if caller != owner}
    troubles = [
        replace(
            alert, meaning=Meaning(peer=felt_by.get((alert.entity, alert.kind in _FAILURES), ""))
        )
        for alert in (*_delays(shares, slow), *_failures(shares))
    ]
    return merge(_behind_breakers(shares, troubles))


def _delays(shares: Shares, slow: Sequence[tuple[str, float, float, float]]) -> Iterator[Alert]:
    levels = {among: rest for among, *rest in slow}
    for kind in _DELAYS:
        for shift in shares.rises(kind):
            usual_us, deviation_us, slow_us = levels[shift.series.among]
            size = round((slow_us - usual_us) / deviation_us, 1)
            note = f"{_duration(usual_us)} -> {_duration(slow_us)}"
            sized = shift._replace(size=size)
            unanswered = _unanswered(shares, sized, "slow_network", note)
            factor = round((slow_us + _LEAST_DEVIATION_US) / (usual_us + _LEAST_DEVIATION_US), 2)
            alerts = unanswered or [_alert(sized, kind, shift.hits, note)]
            yield from (replace(alert, factor=factor) for alert in alerts)


def _failures(shares: Shares) -> Iterator[Alert]:
    for kind in _FAILURES:
        for shift in shares.rises(kind):
            note = f"{shift.hits} of {shift.trials} failed"
            unanswered = _unanswered(shares, shift, kind, note)
            yield from unanswered or [_alert(shift, kind, shift.hits, note)]


def _unanswered(shares: Shares, shift: Shift, kind: str, note: str) -> list[Alert]:
    """A call that never arrives leaves only the caller's span, which fails or hangs.

    The alert then belongs to the callees that got too few of those calls in the meantime.
    """
    caller, calls = shift.series.entity, f"{shift.series.entity} {shift.series.signal}"
    if shift.series.caller:
        return []
    flows = (
        shares.during(shift, series)
        for series in shares.known("flow")
        if (series.caller, series.among) == (caller, calls)
        # A span that does work of its own can fail before it calls: that is not the callee's.
        and Series(TRIALS, among=f"slow_network {caller} {series.entity} network") in shares.norms
    )
    return [
        _alert(shift._replace(series=flow.series), kind, shift.hits, f"{note}, unanswered")
        for flow in flows
        if flow.size >= _SHORTFALL_SIZE and flow.expected - flow.hits >= shift.hits / 4
    ]


def _behind_breakers(shares: Shares, troubles: list[Alert]) -> list[Alert]:
    """The troubles, with the calls that appeared or stopped.

    A caller that stops calling what has just failed it is only protecting itself. The missing
    calls, and the failures that it answers with in their place, belong to the callee.
    """
    alerts = [
        _alert(shift, "new", shift.hits, _against_expected(shift))
        for shift in shares.appearances("flow")
    ]
    for shift in (*shares.falls("flow"), *shares.falls("root")):
        series = shift.series
        is_inner = series.measure == "flow" and not series.caller
        kind = "cut_short" if is_inner else "vanished"
        stopped = _alert(shift, kind, round(shift.expected), _against_expected(shift))
        caller, below = series.caller or series.entity, _steps_below(shares, series)
        failed = (
            alert
            for alert in troubles
            if alert.entity != caller
            and alert.time <= shift.onset
            and {(alert.entity, alert.signal), (alert.caller, alert.signal)} & below
        )
        if callee := next((alert.entity for alert in failed), None):
            stopped = replace(stopped, entity=callee, caller=caller, kind="vanished")
            troubles = [
                replace(
                    alert, entity=callee, caller=caller, message=f"{alert.message}, not sent on"
                )
                if alert.entity == caller
                and alert.kind in _FAILURES
                and series.among == f"{caller} {alert.signal}"
                else alert
                for alert in troubles
            ]
        alerts.append(stopped)
    return [*troubles, *alerts]


def _steps_below(shares: Shares, flow: Series) -> set[tuple[str | None, str]]:
    """The entity and operation of a step, and of the steps that it usually takes in turn."""
    steps = {(flow.entity, flow.signal)}
    for _ in range(2):
        among = {f"{entity} {signal}" for entity, signal in steps}
        steps |= {(s.entity, s.signal) for s in shares.known("flow") if s.among in among}
    return set(steps)


def _alert(shift: Shift, kind: str, count: int, note: str) -> Alert:
    series = shift.series
    where = (shift.onset, series.entity, series.signal, kind)
    caller = series.caller or None
    return Alert("", "trace", *where, caller=caller, size=shift.size, count=count, message=note)


def _against_expected(shift: Shift) -> str:
    return f"{shift.hits} seen, {shift.expected:.0f} expected"


def _duration(microseconds: float) -> str:
    return f"{microseconds / 1e6:.1f} s" if microseconds >= 1e6 else f"{microseconds / 1e3:.1f} ms"
