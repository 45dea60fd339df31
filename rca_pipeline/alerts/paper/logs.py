"""Log lines of the rarer half of the templates, with a word for trouble, or with no template."""

import re
from collections import Counter
from statistics import median

from rca_pipeline.alerts.baseline import Norm, Norms, Quiet, Series
from rca_pipeline.alerts.templates import MASKED, MESSAGE_LENGTH, ROUGH_SIMILARITY, match, mine
from rca_pipeline.alerts.windows import Window
from rca_pipeline.core.domain import Alert
from rca_pipeline.core.times import time_of
from rca_pipeline.store.database import Database

_TROUBLE = re.compile(r"error|errno|fail|exception", re.IGNORECASE)


def fit(database: Database, quiet: Quiet) -> Norms:
    """As in the study, templates and their rarity are learned from the time of the faults."""
    condition = f"{quiet.scope.period.sql} AND NOT {quiet.condition(database)}"
    query = f"SELECT {MASKED}, count(*) FROM logs WHERE {condition} GROUP BY ALL"
    counts = dict(database.sql(query).fetchall())
    lines: Counter[str] = Counter()
    for text, template in mine(counts, ROUGH_SIMILARITY).items():
        lines[template] += counts[text]
    return {Series("template", signal=template): Norm(n) for template, n in lines.items()}


def detect(database: Database, norms: Norms, window: Window) -> list[Alert]:
    found = database.sql(f"""
        SELECT {MASKED} AS text, entity, count(*),
            unnest(min({{'time': epoch_us(time), 'message': left(message, {MESSAGE_LENGTH})}}))
        FROM logs WHERE {window.sql} GROUP BY text, entity ORDER BY 4, 5
    """).fetchall()
    lines = {series.signal: norm.samples for series, norm in norms.items()}
    middle = median(lines.values()) if lines else 0
    template_of = match({row[0] for row in found}, lines, ROUGH_SIMILARITY)
    counts: Counter[tuple[str, str]] = Counter()
    firsts: dict[tuple[str, str], tuple[int, str]] = {}
    for text, entity, count, time_us, message in found:
        template = template_of.get(text, text)
        if _TROUBLE.search(template) or lines.get(template, 0) <= middle:
            counts[entity, template] += count
            firsts.setdefault((entity, template), (time_us, message.strip()))
    return [
        Alert(
            "",
            "log",
            time_of(time_us),
            entity,
            template,
            "error" if _TROUBLE.search(template) else "rare",
            count=counts[entity, template],
            message=message,
        )
        for (entity, template), (time_us, message) in firsts.items()
    ]
