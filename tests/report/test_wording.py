import unicodedata

from hypothesis import given
from hypothesis import strategies as st

from care.report.wording import percent, shortened, signed, visible


@given(st.text())
def test_no_control_survives_but_tabs_and_line_ends(text):
    assert {character for character in visible(text) if unicodedata.category(character) == "Cc"} <= set("\t\r\n")


def test_the_joiners_and_marks_of_ordinary_writing_stay():
    text = "می\u200cخواهم \u200f👩\u200d⚕️"
    assert visible(text) == text


@given(st.floats(0, 1), st.sampled_from([0, 1]))
def test_only_none_is_0_and_only_all_is_100(share, digits):
    shown = percent(share, digits)
    assert (shown in ("0%", "0.0%")) == (share == 0)
    assert (shown in ("100%", "100.0%")) == (share == 1)


def test_zero_has_no_sign():
    assert [signed(-0.001), signed(-1, 0), signed(0.5)] == ["0.00", "−1", "+0.50"]


def test_a_long_id_keeps_both_ends():
    assert shortened("start" + "-" * 200 + "end", 10) == "start…--end"
