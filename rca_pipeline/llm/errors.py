"""How a model call can fail, from the whole model down to one answer."""

from typing import ClassVar

from rca_pipeline.core.domain import Status
from rca_pipeline.core.messages import RunError, UserError


class ModelUnusableError(RunError):
    """No further call can succeed, so the work that needs this model should stop."""


class ModelSetupError(ModelUnusableError, UserError):
    """The model is unusable because of something in the study file."""


class ModelCallError(RunError):
    """The infrastructure failed for one call. Nothing is cached, so a later run tries again."""

    status: ClassVar[Status] = "not_run"


class BudgetSpentError(ModelCallError):
    """The study's budget allows no further call."""


class NoAnswerError(Exception):
    """The model worked and gave nothing usable. That is a result, with its own status."""

    status: ClassVar[Status]


class ContextOverflowError(NoAnswerError):
    status = "context_overflow"


class TokenLimitError(NoAnswerError):
    status = "token_limit"


class UnparseableError(NoAnswerError):
    status = "unparseable"


class SilenceError(NoAnswerError):
    """The server works, and this call ran out of time or got no word."""

    status = "error"
