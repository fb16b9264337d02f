import pytest

from gated import text


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [("90", 90), ("1.5", 1.5), ("0", 0), ("90s", 90), ("15m", 900), ("1h30m", 5400), ("2d", 172800)],
)
def test_times_are_read(typed, seconds):
    assert text.seconds(typed) == seconds


@pytest.mark.parametrize("typed", ["", "soon", "-1", "nan", "inf", "1e3", "1m1h", "m", "1h30", "1,5", "1_0", "5ms"])
def test_other_text_is_no_time(typed):
    assert text.seconds(typed) is None


def test_spans_are_rounded_to_what_a_glance_needs():
    spans = [text.span(length_s) for length_s in (0.34, 41.2, 240, 3600, 5400, 36_000, 300_000)]
    assert spans == ["0.3 s", "41 s", "4 min", "1 h", "1 h 30 min", "10 h", "3 days"]


def test_plain_text_cannot_steer_a_terminal():
    assert text.plain("a\x1b[2J\nb\u202e\x9b größe") == "a[2J b größe"
