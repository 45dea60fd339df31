from drain3.drain import Drain
from hypothesis import given, strategies as st

from rca_pipeline.alerts import templates

LINES = st.lists(st.sampled_from(["a", "b", "c", "<*>"]), min_size=4, max_size=6).map(" ".join)


@given(st.dictionaries(LINES, st.integers(1, 3), max_size=30), st.sampled_from([0.4, 0.6, 0.85]))
def test_the_index_changes_none_of_drains_results(counts, similarity):
    def results():
        mined = templates.mine(counts, similarity)
        return mined, templates.match(counts, set(mined.values()), similarity)

    indexed, found = templates._IndexedDrain, results()
    templates._IndexedDrain = lambda similarity: Drain(sim_th=similarity)
    try:
        assert found == results()
    finally:
        templates._IndexedDrain = indexed
