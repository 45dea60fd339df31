"""Running one arm's workflow over cases."""

import errno
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError

from rca_pipeline.core.domain import NOT_RUN, PRODUCT_VERSION, Attempt, Case
from rca_pipeline.core.messages import UserError, suggest
from rca_pipeline.core.registry import import_outside
from rca_pipeline.llm.backend import ModelCallError, ModelUnusableError, NoAnswerError
from rca_pipeline.llm.models import map_in_flight, open_model
from rca_pipeline.llm.session import Session
from rca_pipeline.pipeline.building import workflow_module
from rca_pipeline.study.arms import COMMAND, WORKFLOWS, Arm
from rca_pipeline.study.study import Study
from rca_pipeline.workflows.outside.answers import answered, only_once

Workflow = Callable[[Case, Arm, Session | None], Attempt]


def load_workflow(study: Study, arm: Arm) -> Workflow:
    study.load_plugins()
    if arm.workflow in WORKFLOWS:
        return WORKFLOWS.code(arm.workflow)
    workflow_module(study, arm)
    module_name, _, name = arm.info.entry.partition(":")
    module = import_outside(module_name)
    if not hasattr(module, name):
        remedy = suggest(name, [known for known in vars(module) if not known.startswith("_")])
        raise UserError(f"has no function '{name}'", file=str(module.__file__), remedy=remedy)
    workflow: Workflow = getattr(module, name)
    return workflow


def attempt_cases(study: Study, arm: Arm, cases: Sequence[Case]) -> list[Attempt]:
    """In the order given: neighbours in time share a graph, and so a prompt's prefix."""
    workflow, cases = load_workflow(study, arm), answered(cases, arm)
    spec = study.models[arm.model] if arm.model else None
    model = open_model(spec, study.home) if spec else None
    finished: list[Attempt] = []
    lost: list[ModelUnusableError] = []

    def attempt(case: Case) -> Attempt:
        session = Session(model, arm.replicate, arm.thinking) if model else None
        try:
            if not lost:
                finished.append(done := _attempt(workflow, case, arm, session))
                return done
        except ModelUnusableError as error:
            if isinstance(error, UserError) or not finished:
                raise
            lost.append(error)
        return Attempt(incident=case.incident.id, status=NOT_RUN, detail=str(lost[0]))

    name = f"{arm.key} on {cases[0].incident.dataset}" if cases else ""
    run = only_once(attempt, cases, arm, study.home) if arm.workflow == COMMAND else attempt
    return map_in_flight(run, cases, spec.at_once if spec else 1, name)


def _attempt(workflow: Workflow, case: Case, arm: Arm, session: Session | None) -> Attempt:
    """Whatever the workflow raises of itself is a miss on this case, and the arm goes on."""
    incident, case = case.incident.id, case.only(arm.allowed_modalities)
    try:
        attempt = _as_attempt(workflow(case, arm, session), incident)
    except (NoAnswerError, ModelCallError) as error:
        attempt = Attempt(incident=incident, status=error.status, detail=str(error))
    except (UserError, ModelUnusableError, CancelledError):
        raise
    except (Exception, SystemExit) as error:
        if getattr(error, "errno", None) == errno.ENOSPC:
            raise
        attempt = Attempt(incident=incident, status="error", detail=repr(error))
    added: dict[str, object] = {"product_version": PRODUCT_VERSION}
    if attempt.status == "no_alerts" and case.incident.may_be_healthy and not case.alerts:
        added["status"] = "no_fault"
    if session:
        if attempt.status == "context_overflow" and session.model.description.is_cramped:
            attempt = _blamed_on_server(attempt, session)
        added["usage"] = session.usage
        added["provenance"] = session.provenance | attempt.provenance
        added["transcript"] = attempt.transcript or tuple(session.transcript)
    return attempt.model_copy(update=added)


def _blamed_on_server(attempt: Attempt, session: Session) -> Attempt:
    """How a server was started says nothing of its model, so this is tried again."""
    from rca_pipeline.llm.server import ServerBackend

    if isinstance(backend := session.model.backend, ServerBackend):
        backend.forget()
    detail = (
        f"The server's context of {session.context} tokens is too small. Start it with a larger "
        f"one, or set context: {session.context} to count this against the model."
    )
    return attempt.model_copy(update={"status": NOT_RUN, "detail": detail})


def _as_attempt(answer: object, incident: str) -> Attempt:
    """A workflow may return just its hypotheses, best first."""
    if not isinstance(answer, Attempt):
        return Attempt.model_validate({"incident": incident, "status": "ok", "hypotheses": answer})
    if answer.incident != incident:
        raise ValueError(f"it answered for '{answer.incident}'; give it case.incident.id")
    return answer
