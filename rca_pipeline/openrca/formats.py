"""What the benchmark fixes: its seven tasks, its oracle's metrics, the rows of `query.csv`, and
predictions in its JSON-like text.
"""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from pathlib import Path

from rca_pipeline.core.domain import Element, Hypothesis, Task
from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.core.text import shipped
from rca_pipeline.core.truth import Truth
from rca_pipeline.core.typed_files import Row, read_table

ELEMENTS: tuple[Element, ...] = ("time", "component", "reason")
TASKS: dict[str, tuple[Element, ...]] = {
    "task_1": ("time",),
    "task_2": ("reason",),
    "task_3": ("component",),
    "task_4": ("time", "reason"),
    "task_5": ("time", "component"),
    "task_6": ("component", "reason"),
    "task_7": ("time", "component", "reason"),
}
LEVELS = ("easy", "middle", "hard")
"""Of a task that asks for one, two or three elements."""
FIELDS: dict[Element, str] = {"time": "time", "component": "location", "reason": "fault_type"}
"""Where a Hypothesis, and a Truth, keeps each element."""

TOLERANCE_SECONDS = 60
TIME_FORMAT = "%Y-%m-%d %H:%M:%S"
USUAL_METRIC_COUNT = 12

COLUMNS = ("task_index", "instruction", "scoring_points")

_POINTS: dict[Element, str] = {
    "time": "root cause occurrence time is within 1 minutes (i.e., <=1min) of",
    "component": "predicted root cause component is",
    "reason": "predicted root cause reason is",
}
_ELEMENT_OF = {words: element for element, words in _POINTS.items()}
_POINT = re.compile(rf"The (only|\d+-th) ({'|'.join(map(re.escape, _ELEMENT_OF))}) (.+)")
KEYS: dict[Element, str] = {
    "time": "root cause occurrence datetime",
    "component": "root cause component",
    "reason": "root cause reason",
}
"""In the only order in which the official scorer reads them."""

_STRING = r'"(?:[^"\\\n]|\\.)*+"'
_INNERMOST_OBJECT = re.compile(rf'\{{(?:{_STRING}|[^{{}}"])*+\}}')
_PAIR = re.compile(rf"({_STRING})\s*:\s*({_STRING})?")


def task_named(name: str, failures: int, instruction: str = "") -> Task:
    return Task("openrca", TASKS[name], failures, name, instruction)


def write_time(time: datetime, zone: tzinfo) -> str:
    return time.astimezone(zone).strftime(TIME_FORMAT)


def read_time(text: str, zone: tzinfo) -> datetime | None:
    try:
        return datetime.strptime(text, TIME_FORMAT).replace(tzinfo=zone)
    except ValueError:
        return None


def published_metrics(system: str) -> tuple[str, ...]:
    """The ends of the names of the oracle's metrics; none if the system is not the benchmark's."""
    return tuple(shipped("openrca/oracle_metrics.yaml").get(system, ()))


def metric_count(system: str) -> int:
    """How many metrics both sampling baselines aim for. It does not depend on any label."""
    return len(published_metrics(system)) or USUAL_METRIC_COUNT


@dataclass(frozen=True)
class Query:
    id: str
    row: Row
    name: str
    truths: tuple[Truth, ...]

    @property
    def task(self) -> Task:
        """As it is scored. A workflow's task takes its number of failures from the words."""
        return task_named(self.name, len(self.truths), self.row["instruction"])


def read_queries(file: Path, zone: tzinfo) -> list[Query]:
    rows = read_table(file, COLUMNS).rows
    if not rows:
        raise UserError("holds no query", file=file, place="line 2", remedy="Add one.")
    return [_query(f"query-{index:03}", row, zone) for index, row in enumerate(rows)]


def scoring_points(task: Task, truths: Sequence[Truth], zone: tzinfo) -> str:
    lines = []
    for number, truth in enumerate(truths, start=1):
        which = f"{number}-th" if len(truths) > 1 else "only"
        time = write_time(truth.time, zone) if truth.time else None
        for element in task.elements:
            value = time if element == "time" else getattr(truth, FIELDS[element])
            lines.append(f"The {which} {_POINTS[element]} {value}\n")
    return "".join(lines)


def _query(query_id: str, row: Row, zone: tzinfo) -> Query:
    name = row.need("task_index").casefold()
    if name not in TASKS:
        raise row.error("task_index", f"unknown task '{name[:60]}'", suggest(name, TASKS))
    truths = []
    for points in _points_by_failure(row):
        if set(points) != set(TASKS[name]):
            raise row.error(
                "scoring_points",
                f"{name} asks for {', '.join(TASKS[name])}, but a failure has {', '.join(points)}",
                "Correct the task or the points.",
            )
        time = read_time(points.get("time", ""), zone)
        if "time" in points and time is None:
            problem = f"'{points['time'][:60]}' is not a time"
            raise row.error("scoring_points", problem, "Write it like 2021-03-04 14:57:00.")
        truths.append(Truth(query_id, points.get("component"), points.get("reason"), time))
    return Query(query_id, row, name, tuple(truths))


def _points_by_failure(row: Row) -> list[dict[Element, str]]:
    failures: dict[str, dict[Element, str]] = defaultdict(dict)
    for line in filter(str.strip, row.need("scoring_points").splitlines()):
        found = _POINT.fullmatch(line.strip())
        if not found or _ELEMENT_OF[found[2]] in failures[found[1]]:
            raise row.error(
                "scoring_points",
                f"'{line[:80]}' is {'a repeated' if found else 'not a'} scoring point",
                f"Write one a line, like 'The 2-th {_POINTS['component']} db_003'.",
            )
        failures[found[1]][_ELEMENT_OF[found[2]]] = found[3].strip()
    return list(failures.values())


def write_prediction(
    hypotheses: Sequence[Hypothesis], elements: Sequence[Element], zone: tzinfo
) -> str:
    def failure(guess: Hypothesis) -> dict[str, str]:
        time = write_time(guess.time, zone) if guess.time else ""
        values = {"time": time, "component": guess.location, "reason": guess.fault_type}
        return {key: values[element] for element, key in KEYS.items() if element in elements}

    numbered = {str(number): failure(guess) for number, guess in enumerate(hypotheses, start=1)}
    return json.dumps(numbered, indent=4, ensure_ascii=False) if numbered else ""


def read_prediction(text: str, zone: tzinfo) -> list[Hypothesis]:
    """Text around the failures, and a missing comma between them, do no harm."""
    return [
        Hypothesis(
            time=read_time(failure.get(KEYS["time"], ""), zone),
            location=failure.get(KEYS["component"], ""),
            fault_type=failure.get(KEYS["reason"], ""),
        )
        for failure in _failures(text)
    ]


def is_in_official_form(text: str) -> bool:
    """False where a failure has keys out of order, or other keys."""
    return all(
        list(failure) == [key for key in KEYS.values() if key in failure]
        for failure in _failures(text)
    )


def _failures(text: str) -> list[dict[str, str]]:
    objects = (
        {_unquoted(key): _unquoted(value) for key, value in _PAIR.findall(found)}
        for found in _INNERMOST_OBJECT.findall(text)
    )
    return [fields for fields in objects if fields.keys() & KEYS.values()]


def _unquoted(string: str) -> str:
    try:
        return str(json.loads(string))
    except ValueError:
        return string[1:-1]
