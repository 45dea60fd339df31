"""One dataset's results, and what a reader must be told beside them."""

import math
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

from rca_pipeline.core.domain import ANSWERS, NOT_RUN, Attempt, Case, SystemFacts
from rca_pipeline.core.messages import suggest
from rca_pipeline.core.truth import Truth
from rca_pipeline.report.report_stage import page_name
from rca_pipeline.report.wording import (
    REFERENCES,
    annotator_name,
    arm_name,
    capitalised,
    listed,
    percent,
    subject,
)
from rca_pipeline.scoring.ranked import location_key
from rca_pipeline.scoring.score import outside_scores
from rca_pipeline.scoring.verdict import HEADLINES, verdict
from rca_pipeline.store.cases import read_cases
from rca_pipeline.store.database import Database
from rca_pipeline.store.labels import read_truths
from rca_pipeline.store.snapshot import Row, Snapshot, read_attempts, read_facts
from rca_pipeline.store.tables import CONFIGURATIONS, SMALL_GROUP, SYSTEMS
from rca_pipeline.study.arms import Arm
from rca_pipeline.study.study import Study

_NAMED_IN_A_NOTE = 5
_TRIED = f"""(
    SELECT dataset, configuration, list_sort(list(DISTINCT arm)) AS arms, count(*) AS attempts,
        count(*) FILTER (status IN {ANSWERS}) AS answered,
        count(*) FILTER (status = 'error') AS errors,
        count(*) FILTER (status = '{NOT_RUN}') AS not_run,
        count(DISTINCT incident) AS incidents, count(is_labelled) AS labelled,
        count(is_labelled) FILTER (status <> '{NOT_RUN}') AS scorable
    FROM attempts JOIN {CONFIGURATIONS} USING (dataset, arm)
    LEFT JOIN (SELECT DISTINCT dataset, incident, true AS is_labelled FROM truths)
    USING (dataset, incident) GROUP BY ALL ORDER BY ALL
)"""


def select(database: Database, query: str, *values: object) -> list[Row]:
    return list(database.sql(query, params=list(values)).to_arrow_table().to_pylist())


def ingested(study: Study, snapshot: Snapshot, database: Database) -> list["Results"]:
    datasets = (Results(study, database, name, snapshot.only(name)) for name in study.datasets)
    return [results for results in datasets if results.snapshot.paths(SYSTEMS)]


@dataclass(frozen=True)
class Results:
    """An arm's replicates are pooled in all of it, under the name of the first."""

    study: Study
    database: Database
    dataset: str
    snapshot: Snapshot

    def rows(self, source: str) -> list[Row]:
        """This dataset's rows of a table, a view or a query in brackets."""
        return select(self.database, f"FROM {source} WHERE dataset = ?", self.dataset)

    @cached_property
    def facts(self) -> SystemFacts:
        return read_facts(self.snapshot)

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.incident.id: case for case in read_cases(self.snapshot)}

    @cached_property
    def truths(self) -> dict[str, list[Truth]]:
        return read_truths(self.snapshot)

    @cached_property
    def standings(self) -> list[Row]:
        return self.rows("rq1_pooled")

    @cached_property
    def accuracy(self) -> dict[str, dict[str, Row]]:
        """By arm and metric."""
        by_arm: dict[str, dict[str, Row]] = defaultdict(dict)
        for row in self.rows("(FROM accuracy_pooled ORDER BY arm)"):
            by_arm[row["arm"]][row["metric"]] = row
        return dict(by_arm)

    @cached_property
    def tried(self) -> dict[str, Row]:
        """For each arm that has attempts: its replicates as `arms`, and counts of its attempts."""
        return {row["configuration"]: row for row in self.rows(_TRIED)}

    @cached_property
    def diagnoses(self) -> dict[str, tuple[Arm, Attempt]]:
        """Each incident's answer from the best arm, or from triage while labels are too few."""
        ranks = {row["arm"]: row["rank"] for row in self.standings if not row["small"]}
        fair = [arm for arm in self.arms if not arm.info.uses_labels]
        fair.sort(key=lambda arm: (ranks.get(arm.key) or math.inf, arm.workflow != "triage"))
        found: dict[str, tuple[Arm, Attempt]] = {}
        for arm in (arm for arm in fair if len(found) < len(self.cases)):
            own = read_attempts(self.snapshot.only(self.dataset, arm.key), transcripts=False)
            found = {each.incident: (arm, each) for each in own if each.status != NOT_RUN} | found
        return found

    @cached_property
    def quality(self) -> list[Row]:
        return select(self.database, "FROM annotator_quality ORDER BY annotator, reference, code")

    @cached_property
    def near_chance(self) -> dict[str, str]:
        """A warning for each annotator whose findings mean nothing."""
        return {
            row["annotator"]: f"{capitalised(annotator_name(row['annotator']))} is near chance, so "
            f"do not draw conclusions from its findings. In {row['n']:,} decisions about "
            f"{REFERENCES[row['reference']]} its κ is {row['kappa'] or 0:.2f}, where 0 is guessing "
            "and 1 is perfect."
            for row in self.quality
            if row["code"] == "all" and row["near_chance"]
        }

    @property
    def arms(self) -> list[Arm]:
        keys = (key for row in self.tried.values() for key in row["arms"])
        return sorted((self.study.arms[key] for key in keys), key=arm_name)

    @property
    def headline(self) -> str:
        return next(iter(self.scored(*HEADLINES)), "")

    @property
    def has_healthy(self) -> bool:
        return any(row["false_alarms"] is not None for row in self.standings)

    @property
    def outside_scores(self) -> dict[str, str]:
        """The title of each metric that a plugin adds, and that applies to this dataset."""
        return {metric: title for metric, title in outside_scores().items() if self.scored(metric)}

    def scored(self, *metrics: str) -> list[str]:
        """Those of `metrics` that the task and the labels allow."""
        return [name for name in metrics if any(name in row for row in self.accuracy.values())]

    def name(self, row: Row) -> str:
        return arm_name(self.study.arms[row["arm"]], row.get("replicates", 1))

    def page(self, folder: str, name: str) -> str:
        return page_name(folder, self.dataset, name)

    @cached_property
    def stray_labels(self) -> dict[str, str]:
        """By incident, a warning where its label is nothing that an arm is allowed to name."""
        return {
            name: f"The label '{truth.location}' of incident {name} is not among the entities "
            f"that may be blamed, so no arm can be right. {suggest(truth.location, candidates)} "
            "Correct the label, or list it under `candidates` in the system's facts."
            for name, truths in self.truths.items()
            for truth in truths
            if truth.location and not truth.is_healthy and name in self.cases
            if (candidates := self.cases[name].candidates)
            if location_key(truth.location) not in map(location_key, candidates)
        }

    def notes(self) -> list[str]:
        simulated = "The data is simulated, so the scores say little about real systems."
        leaks = [
            f"The data leaks: a guess from nothing but {row['clue']} gets an incident's "
            f"{subject(row['metric'])} right in {percent(row['after'])} of cases, and the constant "
            f"guess in {percent(row['before'])}."
            for row in self.rows("rq1_shortcuts")
            if verdict(row) == "ahead"
        ]
        confounds = [row["gap_confounds"] for row in self.standings if row["gap_confounds"]]
        doubts = [f"{first} That confounds their comparison." for first in confounds[:1]]
        doubts += [*self._repeated_answers(), *self._coverage()]
        return [*[simulated] * self.facts.simulated, *leaks, *self.caveats(), *doubts]

    def caveats(self) -> list[str]:
        warned = (arm for arm in self.arms if arm.info.caveat)
        return sorted({f"{arm.workflow}: {arm.info.caveat}" for arm in warned})

    def _repeated_answers(self) -> list[str]:
        claims = defaultdict(list)
        for row in self.rows("(FROM usual_answers WHERE is_constant ORDER BY arm, part DESC)"):
            part, share = row["part"].replace("_", " "), f"{row['times']} of {row['answered']}"
            claims[row["arm"]].append(f"the {part} '{row['answer'][:60]}' in {share} answers")
        return [
            f"{arm} gives the same answer to nearly everything: {listed(parts)}."
            for arm, parts in claims.items()
        ]

    def _coverage(self) -> list[str]:
        # Arrow would import pandas to convert the incidents' times.
        total = len(self.rows("(SELECT dataset FROM incidents)"))
        planned = [arm.key for dataset, arm in self.study.grid() if dataset == self.dataset]
        tried, begun = self.tried.items(), {arm.key for arm in self.arms}
        dropped = {row["arm"]: row["dropped_after"] for row in self.standings}

        def counts(key: str) -> list[str]:
            return [f"{arm} ({row[key]} of {row['attempts']})" for arm, row in tried if row[key]]

        concerned = {
            "Not run yet, or failed": [arm for arm in planned if arm not in begun],
            "Not scored yet": [
                arm for arm, row in tried if row["scorable"] and arm not in self.accuracy
            ],
            "Dropped early as clearly behind, so their scores are rough and tend to be low": [
                f"{arm} (after {count})" for arm, count in dropped.items() if count
            ],
            f"Tried on only some of the {total:,} incidents": [
                arm for arm, row in tried if row["incidents"] < total and not dropped.get(arm)
            ],
            "Incidents without a label are not scored": [
                arm for arm, row in tried if row["labelled"] < row["attempts"]
            ],
            "Attempts that could not run, as when a server is down, are not scored, and their "
            "arm is not ranked until they have": counts("not_run"),
            "Attempts that ended in an error of the arm's own count as misses": counts("errors"),
            f"Small group, under {SMALL_GROUP} original faults, so read the intervals": [
                row["arm"] for row in self.standings if row["small"]
            ],
        }
        return [f"{note}: {_some(arms, planned)}." for note, arms in concerned.items() if arms]


def _some(arms: list[str], planned: list[str]) -> str:
    if set(arms) == set(planned) and len(arms) > 1:
        return "all arms"
    rest = len(arms) - _NAMED_IN_A_NOTE
    return listed([*arms[:_NAMED_IN_A_NOTE], *([f"{rest} more"] if rest > 0 else [])])
