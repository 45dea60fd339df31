"""One dataset's results, and what a reader must be told beside them."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from rca_pipeline.core.digests import digest
from rca_pipeline.core.system import SystemFacts
from rca_pipeline.report.wording import arm_name, counted, listed
from rca_pipeline.scoring.confounds import uneven_handicaps
from rca_pipeline.scoring.score import outside_scores
from rca_pipeline.store.database import Database
from rca_pipeline.store.records import Row
from rca_pipeline.store.tables.questions import SMALL_GROUP
from rca_pipeline.store.tables.scores import OUR_ERROR
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.study import Study

_NAMED_IN_A_NOTE = 5
_ERRORS_APART = (
    "Attempts that ended in an error of a server or a workflow are not scored, and a comparison "
    "uses only the incidents that both arms attempted without one"
)
_TRIED = f"""(
    SELECT dataset, arm, count(*) AS attempts, count(*) FILTER (status = 'ok') AS ok,
        count(*) FILTER (status = 'error') AS errors, count(is_labelled) AS labelled,
        count(*) FILTER ({OUR_ERROR}) AS unscored,
        count(is_labelled) FILTER (NOT {OUR_ERROR}) AS scorable,
        avg((alerts_cut > 0)::INT) FILTER (NOT {OUR_ERROR}) AS cut
    FROM attempts LEFT JOIN (SELECT DISTINCT dataset, incident, true AS is_labelled FROM truths)
    USING (dataset, incident) GROUP BY ALL ORDER BY ALL
)"""


def select(database: Database, query: str, *values: object) -> list[Row]:
    rows: list[Row] = database.sql(query, params=list(values)).to_arrow_table().to_pylist()
    return rows


def ingested(study: Study, database: Database) -> list["Results"]:
    systems = {row["dataset"]: row["facts"] for row in select(database, "FROM systems")}
    return [
        Results(study, database, name, SystemFacts.model_validate_json(systems[name]))
        for name in study.datasets
        if name in systems
    ]


@dataclass(frozen=True)
class Results:
    study: Study
    database: Database
    dataset: str
    facts: SystemFacts

    def rows(self, source: str) -> list[Row]:
        """This dataset's rows of a table, a view or a query in brackets."""
        return select(self.database, f"FROM {source} WHERE dataset = ?", self.dataset)

    @cached_property
    def incidents(self) -> list[Row]:
        return self.rows("incidents")

    @cached_property
    def accuracy(self) -> dict[str, dict[str, Row]]:
        """By arm and metric."""
        by_arm: dict[str, dict[str, Row]] = defaultdict(dict)
        for row in self.rows("accuracy"):
            by_arm[row["arm"]][row["metric"]] = row
        return dict(by_arm)

    @cached_property
    def tried(self) -> dict[str, Row]:
        """For each arm that has attempts: how many, and how many are ok, errors and labelled."""
        rows = self.rows(_TRIED)
        return {row["arm"]: row for row in rows}

    @cached_property
    def repeats(self) -> list[Row]:
        return self.rows("(FROM usual_answers WHERE is_constant ORDER BY arm, part DESC)")

    @cached_property
    def dropped(self) -> dict[str, int]:
        """The arms that early stopping dropped, and after how many incidents."""
        rows = self.rows("(FROM rq1 WHERE dropped_after > 0)")
        return {row["arm"]: row["dropped_after"] for row in rows}

    @property
    def arms(self) -> list[Arm]:
        return sorted((self.study.arms[key] for key in self.tried), key=arm_name)

    def scored(self, *metrics: str) -> list[str]:
        """Those of `metrics` that the task and the labels allow."""
        return [one for one in metrics if any(one in row for row in self.accuracy.values())]

    @property
    def outside_scores(self) -> dict[str, str]:
        """The title of each metric that a plugin adds, and that applies to this dataset."""
        return {metric: title for metric, title in outside_scores().items() if self.scored(metric)}

    def page(self, folder: str, name: str) -> str:
        """Where an arm's or an incident's page is. Their names can hold anything."""
        return f"{folder}/{digest(self.dataset, name)[:16]}.html"

    def notes(self) -> list[str]:
        notes = []
        if self.facts.simulated:
            notes.append("The data is simulated, so the scores say little about real systems.")
        return [
            *notes,
            *self.caveats(),
            *self._repeated_answers(),
            *self._confounds(),
            *self._coverage(),
        ]

    def caveats(self) -> list[str]:
        return sorted(
            {f"{arm.workflow}: {arm.info.caveat}" for arm in self.arms if arm.info.caveat}
        )

    def _repeated_answers(self) -> list[str]:
        claims = defaultdict(list)
        for row in self.repeats:
            part = row["part"].replace("_", " ")
            share = f"{row['times']} of {row['answered']}"
            claims[row["arm"]].append(f"the {part} '{row['answer'][:60]}' in {share} answers")
        return [
            f"{arm} gives the same answer to nearly everything: {listed(parts)}."
            for arm, parts in claims.items()
        ]

    def _confounds(self) -> list[str]:
        """The widest gap among the arms with a model. Each paired comparison has its own too."""
        prompted = [row for key, row in self.tried.items() if self.study.arms[key].model]
        cuts = sorted((row["cut"], row["arm"]) for row in prompted if row["cut"] is not None)
        if not cuts:
            return []
        (least, spared), (most, hit) = cuts[0], cuts[-1]
        found = uneven_handicaps(hit, {"cut": most}, spared, {"cut": least})
        return [f"{one} That confounds their comparison." for one in found]

    def _coverage(self) -> list[str]:
        # Arrow would import pandas to convert the incidents' times.
        total = len(self.rows("(SELECT dataset FROM incidents)"))
        planned = [arm.key for dataset, arm in self.study.grid() if dataset == self.dataset]

        def arms_where(test: Callable[[Row], object]) -> list[str]:
            return [arm for arm, row in self.tried.items() if test(row)]

        concerned = {
            "Not run yet, or failed": [arm for arm in planned if arm not in self.tried],
            "Not scored yet": arms_where(
                lambda row: row["scorable"] and row["arm"] not in self.accuracy
            ),
            "Dropped early as clearly behind, so their scores are rough and tend to be low": [
                f"{arm} (after {count})" for arm, count in self.dropped.items()
            ],
            f"Tried on only some of the {counted(total, 'incident')}": arms_where(
                lambda row: row["attempts"] < total and row["arm"] not in self.dropped
            ),
            "Incidents without a label are not scored": arms_where(
                lambda row: row["labelled"] < row["attempts"]
            ),
            _ERRORS_APART: [
                f"{arm} ({row['unscored']} of {row['attempts']})"
                for arm, row in self.tried.items()
                if row["unscored"]
            ],
            "Errors in a recorded run are part of its record, and count as misses": arms_where(
                lambda row: row["errors"] > row["unscored"]
            ),
            f"Small group, under {SMALL_GROUP} original faults, so read the intervals": [
                arm
                for arm, scores in self.accuracy.items()
                if max(row["faults"] for row in scores.values()) < SMALL_GROUP
            ],
        }
        return [f"{note}: {_some(arms, planned)}." for note, arms in concerned.items() if arms]


def _some(arms: list[str], planned: list[str]) -> str:
    if len(arms) == len(planned) > 1:
        return "all arms"
    rest = len(arms) - _NAMED_IN_A_NOTE
    return listed([*arms[:_NAMED_IN_A_NOTE], *([f"{rest} more"] if rest > 0 else [])])
