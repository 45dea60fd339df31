"""The answers of outside agents, which are kept as they come, and the two kinds of their arms."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from rca_pipeline.core.domain import Attempt, Case
from rca_pipeline.core.files import digest
from rca_pipeline.core.messages import UserError
from rca_pipeline.llm.cache import Cache
from rca_pipeline.pipeline.building import code_digest
from rca_pipeline.study.arms import COMMAND, MCP, Arm, workflow


class Answers:
    """One MCP client's. An answer counts for as long as its incident shows the same evidence."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def to(self, case: Case) -> Attempt | None:
        cache, key = self._place(case)
        attempt = cache.read(key, Attempt)
        if attempt is None and cache.holds(key):
            remedy = f"Restore {key}.json, or delete it and have the agent answer again."
            raise UserError("holds a damaged answer", file=cache.folder / key[:2], remedy=remedy)
        return attempt

    def keep(self, case: Case, attempt: Attempt) -> None:
        cache, key = self._place(case)
        cache.write(key, attempt)

    def _place(self, case: Case) -> tuple[Cache, str]:
        incident, zone = case.incident, case.facts.zone
        evidence = [alert.describe(zone) for alert in case.alerts], case.graph.edges
        asked = incident.id, incident.start, incident.task.instruction, case.candidates
        return Cache(self._folder / incident.dataset), digest(asked, evidence)


def only_once(
    run: Callable[[Case], Attempt], cases: Sequence[Case], arm: Arm, home: Path
) -> Callable[[Case], Attempt]:
    """A command's `run`, with each outcome kept. A failure is a finished run too, unless it failed
    on every case: it may then have lacked something that has since been installed."""
    from rca_pipeline.workflows.outside.investigation import handout

    cache, keys = Cache(home / "cache" / "agents"), {}
    how = arm.agent and arm.agent.settings, arm.replicate, arm.max_steps, arm.modalities
    version = digest(how, code_digest(arm.depends_on))
    for case in cases:
        keys[case.incident] = digest(version, case.incident.id, handout(case))
    kept = (cache.read(key, Attempt) for key in keys.values())
    if all(attempt and attempt.status == "error" for attempt in kept):
        for key in keys.values():
            cache.forget(key)
    return lambda case: cache.remember(keys[case.incident], Attempt, partial(run, case))


def answered(cases: Sequence[Case], arm: Arm) -> list[Case]:
    """The cases that an arm can be scored on: all, or those that its MCP client has answered."""
    if arm.workflow != MCP or not arm.agent:
        return list(cases)
    return list(filter(Answers(arm.agent.folder).to, cases))


@workflow(COMMAND, needs_model=False)
def by_command(case: Case, arm: Arm, _session: None) -> Attempt:
    from rca_pipeline.workflows.outside.program import attempt_by_program

    return attempt_by_program(case, arm)


@workflow(MCP, needs_model=False)
def by_client(case: Case, arm: Arm, _session: None) -> Attempt | None:
    return Answers(arm.agent.folder).to(case) if arm.agent else None
