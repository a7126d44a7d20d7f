from collections import Counter
from dataclasses import replace

from hypothesis import given
from hypothesis import strategies as st

from care.readers.labels import Labels
from care.store.location import Location
from care.training.batches import Dealer, feed_of
from care.training.comparison import fair_test
from care.training.settings import TrainSettings
from care.training.splits import split_labels
from care_model.records import Example, Window
from care_model.seen import SeenReplies


def examples_of(sizes, name=""):
    return [
        Example(f"{name}{group}/{at}", Window((), f"{name}{group} {at} " + "words " * (8 + at), f"{name}{group}"), (0,))
        for group, size in enumerate(sizes)
        for at in range(size)
    ]


def split(by_file, seen=()):
    labels = Labels({Location(name): examples for name, examples in by_file.items()}, [])
    return split_labels(labels, TrainSettings(), SeenReplies.of(example.window for example in seen))


def groups(examples):
    return {example.window.group for example in examples}


@given(st.lists(st.integers(1, 9), min_size=1, max_size=9), st.integers(1, 9), st.integers(1, 5), st.integers(1, 4))
def test_workers_together_get_each_batch_whole_in_as_many_passes(sizes, batch_size, workers, micro_batch_size):
    examples, settings = examples_of(sizes), TrainSettings(batch_size=batch_size, micro_batch_size=micro_batch_size)
    dealer = Dealer(examples, [], settings)
    by_worker = [feed_of(dealer, settings, rank, workers)(0) for rank in range(workers)]
    for batch, *steps in zip(dealer(0), *by_worker, strict=True):
        passes = [part for step in steps for part in step.passes]
        assert [example for part in passes for example in part] == batch
        assert len({len(step.passes) for step in steps}) == 1
        assert max(map(len, passes)) <= micro_batch_size
    assert Counter(example for batch in dealer(0) for example in batch) == Counter(examples)


def test_a_taught_reply_is_dealt_on_both_routes():
    (example,) = examples_of([1])
    taught = replace(example, live_rationales=("Kind.",))
    assert Dealer([taught], [], TrainSettings())(0) == [[example, taught]]


@given(st.lists(st.integers(1, 30), min_size=1, max_size=40))
def test_a_split_loses_nothing_and_cuts_no_conversation(sizes):
    examples = examples_of(sizes)
    parts = vars(split({"/a.csv": examples})).values()
    assert sorted(example.id for part in parts for example in part) == sorted(example.id for example in examples)
    assert sum(len(groups(part)) for part in parts) == len(sizes)
    assert next(iter(parts))
    assert all(parts) == (len(examples) >= 100 and len(sizes) >= 15)


def test_one_huge_conversation_stays_in_training():
    assert "0" in groups(split({"/a.csv": examples_of([200, *[1] * 20])}).train)


def test_what_the_starting_model_learnt_is_not_held_out():
    old, new = examples_of([3] * 30, "old"), examples_of([3] * 30, "new")
    splits = split({"/a.csv": old + new}, seen=old)
    assert groups(splits.test + splits.validation) <= groups(new)
    assert fair_test([old[0], new[0]], SeenReplies.of([old[0].window])) == [new[0]]


def test_named_folders_are_kept():
    train, validation, test = (examples_of([2, 2], name) for name in "abc")
    splits = split({"/set/Train/1.csv": train, "/set/val/1.csv": validation, "/set/test/1.csv": test})
    assert (splits.train, splits.validation, splits.test) == (train, validation, test)
    assert split({"/set/test/1.csv": test}).train == test
    assert split({"/labels.csv": train, "/test/1.csv": test}).test == test
