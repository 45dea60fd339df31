"""A stage for each of the four research questions. Polars is loaded only when one is built."""

from rca_pipeline.pipeline.stage import Job, Stage
from rca_pipeline.store import tables
from rca_pipeline.store.store import Draft


def _accuracy(job: Job, draft: Draft) -> None:
    from rca_pipeline.scoring import early_stopping, head_to_head, paired, standings

    with job.data.connect() as database:
        hits, tools = paired.hits_in(database), standings.tool_use(database)
        dropped = early_stopping.dropped_arms(job.study, database)
        arms = standings.standings(job.study, database, hits, tools)
        leaks = list(standings.shortcuts(database))
    for row in arms:
        row["dropped_after"] = dropped.get((row["dataset"], row["arm"]))
    pairs = paired.arm_pairs(job.study.arms.values()).remove(factor="modalities")
    models = head_to_head.model_table(job.study, hits, dropped)
    for table, rows in zip(
        tables.OF_RQ1, (arms, paired.effects(hits, pairs), models, tools, leaks), strict=True
    ):
        draft.add(table, rows)


def _modalities(job: Job, draft: Draft) -> None:
    from rca_pipeline.scoring.paired import arm_pairs, effects, hits_in

    pairs = arm_pairs(job.study.arms.values()).filter(factor="modalities")
    with job.data.connect() as database:
        draft.add(tables.RQ2, effects(hits_in(database), pairs))


def _prevalence(job: Job, draft: Draft) -> None:
    from rca_pipeline.scoring.failures import co_occurrence, failures_in, prevalence

    with job.data.connect() as database:
        failures = failures_in(database)
    draft.add(tables.RQ3, prevalence(failures))
    draft.add(tables.RQ3_PAIRS, co_occurrence(failures))


def _risks(job: Job, draft: Draft) -> None:
    from rca_pipeline.scoring.failures import failures_in, risks
    from rca_pipeline.scoring.paired import hits_in

    with job.data.connect() as database:
        hits = hits_in(database, pool_replicates=False)
        draft.add(tables.RQ4, risks(failures_in(database), hits))


RQ1_STAGE = Stage(
    "rq1",
    "scoring",
    "How accurate are the agents? Outcomes, costs, tool use and paired comparisons.",
    "study",
    _accuracy,
    reads=(
        tables.INCIDENTS,
        tables.TRUTHS,
        tables.ALERTS,
        tables.ATTEMPTS,
        tables.SCORES,
        tables.ACCURACY,
    ),
    writes=tables.OF_RQ1,
    inputs=lambda job: {"the prices": job.study.prices, "early stopping": job.study.early_stopping},
)
RQ2_STAGE = Stage(
    "rq2",
    "scoring",
    "Which modality matters? The paired change in accuracy when each is left out.",
    "study",
    _modalities,
    reads=(tables.INCIDENTS, tables.ATTEMPTS, tables.SCORES),
    writes=(tables.RQ2,),
)
RQ3_STAGE = Stage(
    "rq3",
    "scoring",
    "Which reasoning failures appear? Prevalence and co-occurrence.",
    "study",
    _prevalence,
    reads=(tables.INCIDENTS, tables.ATTEMPTS, tables.ASSESSMENTS, tables.FINDINGS),
    writes=(tables.RQ3, tables.RQ3_PAIRS),
)
RQ4_STAGE = Stage(
    "rq4",
    "scoring",
    "Do failures cost correctness? The risk of a hit with and without each.",
    "study",
    _risks,
    reads=(tables.INCIDENTS, tables.ATTEMPTS, tables.SCORES, tables.ASSESSMENTS, tables.FINDINGS),
    writes=(tables.RQ4,),
)
