import pytest
from hypothesis import given
from hypothesis import strategies as st

from evo_workers.scheduling.cutting import batch_count, cut


@given(st.lists(st.floats(0, 1e12), min_size=1, max_size=40), st.integers(1, 50))
def test_spans_cover_the_items_and_none_is_empty(costs, parts):
    spans = cut(costs, parts)
    assert [item for span in spans for item in span] == list(range(len(costs)))
    assert len(spans) == min(parts, len(costs))
    assert all(spans)


@pytest.mark.parametrize(
    ("costs", "parts", "sizes"),
    [
        ([1] * 9, 3, [3, 3, 3]),
        ([1, 1, 1, 1, 4], 2, [4, 1]),
        ([100, 1, 1, 1, 1], 3, [1, 2, 2]),
        ([0, 0, 0, 0], 2, [2, 2]),
        ([1, float("nan"), 1, 1], 2, [2, 2]),
    ],
)
def test_costs_are_shared_evenly(costs, parts, sizes):
    assert [len(span) for span in cut(costs, parts)] == sizes


@pytest.mark.parametrize(
    ("workers", "idle", "open_requests", "uncut", "batches"),
    [
        (2, 2, 1, 1, 2),
        (2, 1, 1, 1, 2),
        (2, 1, 2, 1, 1),
        (2, 2, 2, 2, 1),
        (2, 1, 9, 8, 1),
        (100, 98, 3, 1, 98),
    ],
)
def test_batches_are_as_few_as_keep_all_busy(workers, idle, open_requests, uncut, batches):
    assert (
        batch_count(workers=workers, idle=idle, open_requests=open_requests, uncut_requests=uncut) == batches
    )
