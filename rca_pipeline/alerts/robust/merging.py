"""Folding alerts that tell the same story into one."""

from collections.abc import Callable, Iterable
from dataclasses import replace

from rca_pipeline.core.domain import Alert


def merge(
    alerts: Iterable[Alert], alike: Callable[[Alert, Alert], bool] = lambda alert, other: True
) -> list[Alert]:
    """Among alerts of one entity, caller and kind, the largest stands for those `alike` it.

    It takes the earliest of their times.
    """
    groups: dict[tuple[str, str | None, str], list[list[Alert]]] = {}
    for alert in sorted(alerts, key=_largest_first):
        near = groups.setdefault((alert.entity, alert.caller, alert.kind), [])
        if group := next((group for group in near if alike(group[0], alert)), None):
            group.append(alert)
        else:
            near.append([alert])
    return [_folded(group) for near in groups.values() for group in near]


def _largest_first(alert: Alert) -> tuple[float, float, str, str]:
    return -(alert.factor or 0), -(alert.size or 0), alert.signal, repr(alert)


def _folded(group: list[Alert]) -> Alert:
    largest = group[0]
    others = len({alert.signal for alert in group}) - 1
    message = f"{largest.message}; {others} more like it" if others else largest.message
    return replace(largest, time=min(alert.time for alert in group), message=message)
