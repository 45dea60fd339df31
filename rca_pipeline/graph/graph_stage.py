"""The knowledge graph of each incident: supplied by the source, or derived from its telemetry."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from itertools import chain

from rca_pipeline.alerts.periods import PERIOD_TABLES, periods, telemetry
from rca_pipeline.core.domain import HISTORY, WHOLE_DATASET, KnowledgeGraph
from rca_pipeline.graph.derive import derive_graphs
from rca_pipeline.pipeline.stage import Job, Stage
from rca_pipeline.store.snapshot import Row, edge_rows, graph_of, graph_part, node_rows
from rca_pipeline.store.store import Draft
from rca_pipeline.store.tables import EDGES, NODES, SUPPLIED_EDGES, SUPPLIED_NODES


def build(job: Job, draft: Draft) -> None:
    supplied = job.data.rows(SUPPLIED_NODES), job.data.rows(SUPPLIED_EDGES)
    if not (found := periods(job)):
        draft.add(NODES, supplied[0])
        draft.add(EDGES, supplied[1])
        return
    parts = [graph_part(row) for row in chain(*supplied) if row["period"] == WHOLE_DATASET]
    topology = graph_of(parts) if parts else None
    stale = [period for period in found if not draft.keep((period, supplied))]
    windows = [window.widened(HISTORY) for period in stale for window in period.incidents.values()]
    with telemetry(job) as database:
        graphs = iter(derive_graphs(database, windows, topology))
    for period in stale:
        own = {name: next(graphs) for name in period.incidents}
        for table, rows_of in ((NODES, node_rows), (EDGES, edge_rows)):
            rows = _shared(own, partial(rows_of, job.dataset, period.name))
            draft.add(table, rows, (period, supplied))


def _shared(
    graphs: Mapping[str, KnowledgeGraph], rows_of: Callable[[KnowledgeGraph], Iterable[Row]]
) -> Iterator[Row]:
    """Each row once, with the incidents whose graph has it."""
    holders = defaultdict(list)
    rows = {graph: [tuple(row.items()) for row in rows_of(graph)] for graph in {*graphs.values()}}
    for incident, graph in graphs.items():
        for row in rows[graph]:
            holders[row].append(incident)
    return (dict(row, incidents=incidents) for row, incidents in sorted(holders.items()))


STAGE = Stage(
    "graph",
    "evidence",
    "The knowledge graph of each incident: supplied by the source, or derived from its telemetry.",
    "dataset",
    build,
    reads=(*PERIOD_TABLES, SUPPLIED_NODES, SUPPLIED_EDGES),
    writes=(NODES, EDGES),
)
