import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from evo_core.data.splits import SplitSettings, folds, hold_out, positions

KEYS = st.lists(st.integers(0, 9), min_size=10, max_size=80).map(np.array)
quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)


def place(keys, **split):
    return positions(keys, SplitSettings(**split), np.random.default_rng(0))


@quick
@given(KEYS)
def test_every_class_is_learned_from_and_keeps_its_share(keys):
    part = hold_out(place(keys), 0.25)
    assert set(keys[part.train]) == set(keys)
    assert (
        np.abs(np.bincount(keys[part.validation], minlength=10) - np.bincount(keys, minlength=10) / 4).max()
        < 1
    )


@quick
@given(KEYS)
def test_folds_validate_each_row_once_and_keep_groups_whole(keys):
    parts = folds(place(keys, group="g"), 3, in_time=False)
    if parts:
        assert sorted(np.concatenate([part.validation for part in parts])) == list(range(len(keys)))
    for part in parts:
        assert not set(keys[part.train]) & set(keys[part.validation])


@quick
@given(KEYS)
def test_nothing_is_predicted_from_its_own_future(keys):
    position = place(keys, time="t")
    for part in [hold_out(position, 0.3), *folds(position, 3, in_time=True)]:
        assert keys[part.train].max(initial=-1) < keys[part.validation].min(initial=99)


def test_the_papers_split_is_in_thirds():
    assert len(hold_out(place(np.zeros(300, int), stratify=False), 1 / 3).validation) == 100


@quick
@given(KEYS, st.sampled_from(["group", "time"]), st.sampled_from([0.05, 0.2, 0.9]))
def test_two_groups_are_enough_to_hold_one_out(keys, kind, share):
    part = hold_out(place(keys, **{kind: "column"}), share)
    assert len(part.train) and bool(len(part.validation)) == (len(set(keys)) > 1)
    assert not set(keys[part.train]) & set(keys[part.validation])
