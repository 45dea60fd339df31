"""What the benchmark fixes: its seven tasks, the way it writes a time, and its oracle's metrics."""

from datetime import datetime, tzinfo

from rca_pipeline.core.domain import Element, Task
from rca_pipeline.core.files import shipped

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
