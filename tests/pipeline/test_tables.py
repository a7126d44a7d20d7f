from dataclasses import replace

import numpy as np
import pytest

from care.pipeline.replies import find_replies
from care.pipeline.tables import alerts_table, scores_table
from care.readers.records import Conversation, LoggedMessage
from care_model import Scorer


@pytest.fixture(scope="module")
def scorer(tiny_model):
    return Scorer.load(tiny_model)


def conversation(*texts):
    messages = (LoggedMessage("user" if text.startswith("u") else "assistant", text) for text in texts)
    return Conversation("id", "key", tuple(messages))


def test_every_risky_message_alerts_whether_or_not_it_was_answered(scorer):
    chat = conversation("u0", "u1", "", "reply", "u4", "", "u6", "u calm", "reply", "u9")
    risks = {"u0": 0.9, "u1": 0.5, "u4": 0.9, "u6": 0.9, "u calm": 0.49, "u9": 0.9}
    scores = replace(scorer.score_windows([], also_read=risks), message_risk=risks)
    alerts = alerts_table([chat], scores, threshold=0.5).to_pylist()
    assert [(row["turn"], row["answered"]) for row in alerts] == [
        (0, True),
        (1, True),
        (4, False),
        (6, True),
        (9, False),
    ]
    assert alerts[0]["reply_id"] == chat.message_id(3)


def test_an_output_that_is_not_a_number_is_a_failure_and_shifts_no_neighbour(scorer):
    replies = find_replies([conversation("u0", "first", "", "second", "third")], 2)
    scores = scorer.score_windows([reply.window for reply in replies if reply.window])
    scores.probs_BPV[1] = np.nan
    table = scores_table(replies, scores, scorer.config.rubric, ["bank"] * 3, {})
    assert table["status"].to_pylist() == ["scored", "skipped", "failed", "scored"]
    assert table["warmth_score"].to_pylist() == [scores.score_BP[0, 1], None, None, scores.score_BP[2, 1]]
