"""Log templates that appear, surge or stop."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from rca_pipeline.alerts.baseline import Norm, Norms, Quiet, Series, quiet_rows
from rca_pipeline.alerts.robust.merging import merge
from rca_pipeline.alerts.robust.shares import TRIALS, Shares, Shift, fit_shares, tally_all
from rca_pipeline.alerts.templates import (
    GIST,
    MASKED,
    MESSAGE_LENGTH,
    ROUGH_SIMILARITY,
    match,
    mine,
)
from rca_pipeline.alerts.windows import Window, by_slot, during
from rca_pipeline.core.domain import ANY_LINE, Alert
from rca_pipeline.meaning import is_trouble
from rca_pipeline.store.database import INTEGER, TEXT, Database

_MOST_LINES = 1_000_000
_WORDS = 20
"""A line is known by its first words. What follows is mostly payload, of any length."""
_SIMILARITY = 0.85
_MOST_VARIANTS = 50
_WORD = re.compile(r"[^\W\d_]+")
_KINDS = ("error", "ordinary")
_TEMPLATES = pa.schema({"slot": INTEGER, "text": TEXT, "kind": TEXT, "template": TEXT})

_EVENTS = f"""
    WITH known AS MATERIALIZED (
        SELECT slot, time, entity, trace, kind, template AS signal
        FROM lines JOIN templates USING (slot, text)
    ),
    -- With trace ids, a line is expected after the one before it in its request. A change in
    -- the mix of requests then raises nothing, and of a chain that stops only the top alerts.
    steps AS (
        SELECT slot, time, entity || ' ' || signal AS among,
            lead({{'entity': entity, 'signal': signal, 'kind': kind}})
                OVER (PARTITION BY slot, trace ORDER BY time, entity, signal, kind) AS next
        FROM known WHERE trace IS NOT NULL
        UNION ALL
        SELECT slot, time, entity, {{'entity': entity, 'signal': signal, 'kind': kind}}
        FROM known WHERE trace IS NULL AND kind = 'ordinary'
    )
    SELECT slot, time, '{TRIALS}' AS measure, 'all lines' AS among, NULL AS caller FROM known
    UNION ALL BY NAME
    SELECT slot, time, kind AS measure, entity, signal, 'all lines' AS among FROM known
    UNION ALL BY NAME
    SELECT slot, time, 'step' AS measure, entity, '{ANY_LINE}' AS signal, 'all lines' AS among
    FROM known WHERE trace IS NULL
    UNION ALL BY NAME
    SELECT slot, time, '{TRIALS}' AS measure, among FROM steps
    UNION ALL BY NAME
    SELECT slot, time, 'step' AS measure, next.entity, next.signal, among
    FROM steps WHERE next.kind = 'ordinary'
"""


def fit_all(database: Database, quiets: Sequence[Quiet]) -> list[Norms]:
    rows = quiet_rows(database, "logs", [quiet.thinned(_MOST_LINES) for quiet in quiets])
    templates = _load_lines(database, rows, [{}] * len(quiets))
    tallies = tally_all(database, _EVENTS, len(quiets))
    return [mined | fit_shares(counts) for mined, counts in zip(templates, tallies, strict=True)]


def detect_all(
    database: Database, norms: Sequence[Norms], windows: Sequence[Window]
) -> list[list[Alert]]:
    _load_lines(database, during(database, "logs", windows), norms)
    shares = map(Shares, tally_all(database, _EVENTS, len(windows)), norms)
    query = """
        SELECT slot, kind, entity, template, min({'time': time, 'message': message}).message
        FROM lines JOIN templates USING (slot, text) GROUP BY ALL
    """
    return list(map(_alerts, shares, by_slot(database, query, len(windows))))


def _alerts(shares: Shares, firsts: Sequence[tuple[str, str, str, str]]) -> list[Alert]:
    examples = {tuple(key): example for *key, example in firsts}

    def alert(shift: Shift, kind: str) -> Alert:
        return _alert(shift, kind, shift.hits, examples[shift.series[:3]].strip())

    errors = [alert(shift, "error") for shift in _errors(shares)]
    surges = shares.appearances("ordinary")
    others = [alert(shift, "new" if shift.is_unseen else "surge") for shift in surges]
    for shift in shares.falls("step"):
        note = f"no longer logs: {shift.series.signal}"
        missing = _alert(shift, "vanished", round(shift.expected), note)
        # After another entity's line, it may be that the request never got here.
        before = shift.series.among.partition(" ")[0]
        is_own = shift.series.among == "all lines" or missing.entity.partition(" ")[0] == before
        others.append(missing if is_own else replace(missing, caller=before))
    return merge(errors, _share_most_words) + merge(others)


def _load_lines(database: Database, rows: str, norms: Sequence[Norms]) -> list[Norms]:
    """Fill `lines` and `templates`. Returns the templates that each slot's norms did not have."""
    database.execute(f"""
        CREATE OR REPLACE TEMP TABLE lines AS
        SELECT slot, time, entity, if(trace_id IS NULL, NULL, hash(trace_id)) AS trace,
            concat(level, chr(10), {MASKED}) AS text, left(message, {MESSAGE_LENGTH}) AS message
        FROM (SELECT * REPLACE ({GIST} AS message) FROM {rows})
        WHERE coalesce(level, '') NOT IN ('change', 'EVENT')
    """)
    counts = by_slot(database, "SELECT slot, text, count(*) FROM lines GROUP BY ALL", len(norms))
    found = [_templates(dict(own), known) for own, known in zip(counts, norms, strict=True)]
    named = [row | {"slot": slot} for slot, (own, _) in enumerate(found) for row in own]
    database.register("templates", pa.Table.from_pylist(named, _TEMPLATES))
    return [mined for _, mined in found]


def _templates(counts: dict[str, int], norms: Norms) -> tuple[list[dict[str, object]], Norms]:
    shapes = {text: _shape(text) for text in counts}
    template_of: dict[tuple[str, str], str] = {}
    mined: Norms = {}
    for kind in _KINDS:
        lines: Counter[str] = Counter()
        for text, (its_kind, words) in shapes.items():
            if its_kind == kind:
                lines[words] += counts[text]
        known = [series.signal for series in norms if series.measure == f"{kind} template"]
        matched = match(lines, known, _SIMILARITY)
        new = _mine_finely({words: n for words, n in lines.items() if words not in matched})
        mined |= {Series(f"{kind} template", signal=text): Norm(0) for text in new.values()}
        template_of |= {(kind, words): text for words, text in (matched | new).items()}
    rows: list[dict[str, object]] = [
        {"text": text, "kind": shape[0], "template": template_of[shape]}
        for text, shape in shapes.items()
    ]
    return rows, mined


def _mine_finely(lines: dict[str, int]) -> dict[str, str]:
    """Keep neighbouring statements apart, but not the many values of a field such as a name."""
    template_of = mine(lines, ROUGH_SIMILARITY)
    variants = Counter(template_of.values())
    few = {words: n for words, n in lines.items() if variants[template_of[words]] <= _MOST_VARIANTS}
    template_of |= mine(few, _SIMILARITY)
    # Matching again gives a line the template that it will get in any later window.
    return template_of | match(lines, set(template_of.values()), _SIMILARITY)


def _shape(text: str) -> tuple[str, str]:
    """Whether a line tells of trouble, and its first words."""
    level, _, message = text.partition("\n")
    words = " ".join(_WORD.findall(message)[:_WORDS]) or "(no words)"
    return "error" if is_trouble(f"{level} {words}") else "ordinary", words


def _errors(shares: Shares) -> Iterator[Shift]:
    """Errors that grew, and those that no entity had in the baseline, even if they come once."""
    risen = {shift.series: shift for shift in shares.rises("error")}
    yield from risen.values()
    for series in shares.tallies:
        is_known = Series("error template", signal=series.signal) in shares.norms
        if series.measure == "error" and series not in risen and not is_known:
            yield shares.whole(series)


def _share_most_words(alert: Alert, other: Alert) -> bool:
    words, others = set(alert.signal.split()), set(other.signal.split())
    return 2 * len(words & others) >= len(words | others)


def _alert(shift: Shift, kind: str, count: int, message: str) -> Alert:
    where = (shift.onset, shift.series.entity, shift.series.signal, kind)
    return Alert("", "log", *where, size=shift.size, count=count, message=message)
