import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from care.analysis.trajectories import conversation_trajectories, user_trajectories
from care.store.run import open_database
from care_model.rubric import Principle, Rubric

RUBRIC = Rubric((Principle("warmth", "Warmth", ""), Principle("tact", "Tact", "")), (-2, -1, 0, 1, 2))


def follow(analysis, conversations, *, times=None, user="ana"):
    """Each conversation is its replies' warmth, with `None` for a failure. All share one id; tact is always 0."""
    rows = [
        {"reply_id": f"{number}.{depth}", "conversation_key": str(number), "conversation_id": "same"}
        | {"turn": 2 * depth + 1, "status": "failed" if score is None else "scored", "warmth_score": score}
        | {"tact_score": 0.0, "user": user, "time": times and times[number]}
        for number, scores in enumerate(conversations)
        for depth, score in enumerate(scores)
    ]
    with open_database() as database:
        database.register("scores", pa.Table.from_pylist(rows[::-1]))
        return analysis(database, RUBRIC)


def test_the_steepest_decline_comes_first_and_short_or_rising_ones_do_not_count():
    found = follow(conversation_trajectories, [[1, 1, 0, 0.0], [2, 2, None, 0, -2, -1], [2, -2], [0, 0, 1, 1]])
    steep, mild = found.declines
    assert (steep.early, steep.late, steep.steepest, steep.low_reply_id) == (1, -0.75, "warmth", "1.4")
    assert (steep.scores, mild.steps, found.compared) == ([1, 1, 0, -1, -0.5], 4, 3)


def test_halves_are_equal_although_replies_are_missing():
    found = follow(conversation_trajectories, [[2.0, None, None, None, 1, 0, -1]])
    assert found.changes["warmth"].estimate == -2


def test_long_conversations_being_worse_is_not_a_decline():
    found = follow(conversation_trajectories, [[1.0] * 4] * 5 + [[-1.0] * 10] * 5)
    assert [(stage.first, stage.last, stage.series) for stage in found.stages[3:]] == [
        (4, 4, 10),
        (5, 6, 5),
        (7, 8, 5),
        (9, 10, 5),
    ]
    assert [found.stages[index].means["warmth"].estimate for index in (0, -1)] == [0, -1]
    assert (found.changes["warmth"].estimate, found.declines) == (0, [])


def test_intervals_count_conversations_and_not_replies():
    moods = np.random.default_rng(0).uniform(-1, 1, 12)
    deepest = follow(conversation_trajectories, [[mood] * 12 for mood in moods]).stages[-1].means["warmth"]
    assert (deepest.low, deepest.high) == pytest.approx(stats.ttest_1samp(moods, 0).confidence_interval())


def test_a_very_long_conversation_is_averaged_down_for_its_chart():
    (decline,) = follow(conversation_trajectories, [np.linspace(2, -2, 600)]).declines
    assert (decline.steps, len(decline.scores)) == (600, 60)


def test_a_users_conversations_go_in_order_of_time_and_undated_ones_are_left_out():
    (decline,) = follow(user_trajectories, [[-1, -2.0], [2], [1, 1], [0]], times=[30, 10, 20, None]).declines
    assert (decline.name, decline.scores, decline.low_reply_id) == ("ana", [1, 0.5, -0.75], "0.1")


def test_without_users_there_is_nothing_to_follow():
    found = follow(user_trajectories, [[2.0], [-2.0]], times=[1, 2], user=None)
    assert (found.stages, found.compared, found.declines) == ([], 0, [])
