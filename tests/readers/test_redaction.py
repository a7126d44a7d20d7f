import pytest

from care.readers.redaction import redact


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Write to jo.doe+x@example.org.", "Write to [EMAIL]."),
        ("a@example.org,b@example.org", "[EMAIL],[EMAIL]"),
        ("Call (415) 555-0132 or +49 30 901820.", "Call [PHONE] or [PHONE]."),
        ("I'm on 020 7946 0958", "I'm on [PHONE]"),
        ("Card 4111 1111 1111 1111, SSN 219-09-9999", "Card [CREDIT_CARD], SSN [SSN]"),
        ("From 192.0.2.17", "From [IP_ADDRESS]"),
    ],
)
def test_details_are_masked(text, expected):
    assert redact(text) == expected


@pytest.mark.parametrize(
    "text", ["Call 988, 116 123 or text 741741.", "I took 20 mg at 10:30 on 2026-01-02.", "@" + "!" * 10**5]
)
def test_other_text_is_kept(text):
    assert redact(text) == text
