from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from care.teachers.trimming import ever_shorter
from care_model.prompt import question
from care_model.records import Exemplar, Message, Window

EXEMPLARS = [Exemplar("warmth", True, "other", "I failed.", "I am sorry.", "")]
MESSAGES = st.builds(Message, st.sampled_from(["user", "assistant"]), st.integers(1, 3000).map(lambda size: "x" * size))


def test_old_exchanges_go_first_then_exemplars_then_the_middle_of_the_client_turn():
    last = "start" + "x" * 600 + "end"
    context = tuple(map(Message, ["user", "assistant"] * 3, ["a", "b", "c", "d", last]))
    steps = list(ever_shorter(Window(context, "reply"), EXEMPLARS))
    assert [(len(window.context), len(shown)) for window, shown in steps] == [(5, 1), (3, 1), (1, 1), *[(1, 0)] * 3]
    shortest = steps[-1][0].context[0].content
    assert len(shortest) == 200 and shortest.startswith("start") and shortest.endswith("end")


@given(st.lists(MESSAGES, max_size=10))
def test_every_step_is_shorter_and_keeps_the_reply(context):
    steps = list(ever_shorter(Window(tuple(context), "reply " * 500), EXEMPLARS))
    assert all(len(question(*before)) > len(question(*after)) for before, after in pairwise(steps))
    assert {window.reply for window, _ in steps} == {"reply " * 500}
