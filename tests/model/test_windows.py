from hypothesis import given
from hypothesis import strategies as st

from care_model.pieces import MAX_PIECE_CHARACTERS, split_pieces
from care_model.records import Message
from care_model.windows import MAX_MESSAGES_A_TURN, client_turn, reply_windows, turn_distances


def dialogue(roles):
    return [Message("user" if role == "u" else "assistant", f"{role}{index}") for index, role in enumerate(roles)]


def contexts(roles, exchanges=2):
    return {turn: [one.content for one in window.context] for turn, window in reply_windows(dialogue(roles), exchanges)}


def test_a_window_holds_the_client_turn_and_k_exchanges_before_it():
    assert contexts("uauauaua")[7] == ["u2", "a3", "u4", "a5", "u6"]
    assert contexts("uauauaua", exchanges=0)[7] == ["u6"]


def test_an_opening_reply_has_no_context():
    assert contexts("aua") == {0: [], 2: ["a0", "u1"]}


def test_messages_in_a_row_are_one_turn():
    *_, (_, window) = reply_windows(dialogue("uauuaa"), 0)
    assert [one.content for one in window.context] == ["u2", "u3", "a4"]
    assert turn_distances(window.context) == [1, 1, 0]
    assert client_turn(window) == "u2\nu3"


def test_blank_messages_are_neither_replies_nor_context():
    messages = [Message("user", "hello"), Message("assistant", " \n"), Message("user", ""), Message("assistant", "hi")]
    assert [(turn, window.context) for turn, window in reply_windows(messages, 2)] == [(3, (messages[0],))]


@given(st.text("ua", max_size=60), st.integers(0, 3))
def test_windows_are_bounded_and_never_look_ahead(roles, exchanges):
    whole = contexts(roles, exchanges)
    assert list(whole) == [index for index, role in enumerate(roles) if role == "a"]
    for turn, context in whole.items():
        assert len(context) <= (2 * exchanges + 2) * MAX_MESSAGES_A_TURN
        assert contexts(roles[: turn + 1], exchanges)[turn] == context


@given(st.lists(st.sampled_from(["word", " ", ". ", "?\n", "x" * 300, "。", "\u2028", '."', "é"]), max_size=300))
def test_pieces_are_short_and_lose_nothing(parts):
    text = "".join(parts)
    pieces = split_pieces(text)
    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert max(map(len, pieces)) <= MAX_PIECE_CHARACTERS + 3


def test_pieces_end_where_sentences_do():
    assert all(piece.endswith("today.") for piece in split_pieces("I went for a rather long walk today. " * 30))
