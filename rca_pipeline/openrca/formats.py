"""What the benchmark fixes: its seven tasks, its oracle's metrics, and its form of predictions."""

import json
import re
from collections.abc import Sequence
from datetime import datetime, tzinfo

from rca_pipeline.core.domain import Element, Hypothesis, Task
from rca_pipeline.core.text import shipped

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
