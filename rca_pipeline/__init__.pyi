from .annotation.auditor import rule as rule
from .annotation.rules.evidence import Breach as Breach, Dossier as Dossier
from .api import Results as Results, results as results, run as run
from .core.domain import (
    Alert as Alert,
    Attempt as Attempt,
    Case as Case,
    Hypothesis as Hypothesis,
    Message as Message,
)
from .core.messages import RunError as RunError, UserError as UserError
from .core.truth import Truth as Truth
from .diagnosis.api import diagnose as diagnose
from .diagnosis.one_incident import Diagnosis as Diagnosis
from .llm.session import Session as Session
from .scoring.score import score as score
from .sources.source import (
    Episode as Episode,
    Labels as Labels,
    Source as Source,
    Unit as Unit,
    source as source,
)
from .store.tables import LOGS as LOGS, METRICS as METRICS, SPANS as SPANS
from .study.arms import Arm as Arm, workflow as workflow
