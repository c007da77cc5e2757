import io

import pytest
from rich.cells import cell_len
from rich.console import Console

from trustsql.display.text import as_text
from trustsql.interfaces import terminal
from trustsql.results import Listing, Sparkline, Table


@pytest.fixture
def draw(monkeypatch):
    """The lines that an 80-column terminal would show for these rows."""

    def draw(rows):
        screen = io.StringIO()
        monkeypatch.setattr(terminal, "_console", lambda: Console(file=screen, width=80))
        terminal.show(Listing(records=rows), as_json=False)
        lines = screen.getvalue().splitlines()
        assert max(map(cell_len, lines)) <= 80
        return lines

    return draw


def test_a_table_that_is_too_wide_goes_down_the_page_with_no_number_broken(draw):
    rows = [
        {"name": name} | {f"long_measure_{at}": 123_456_000 + 100 * row + at for at in range(20)}
        for row, name in enumerate(["first", "日本語"])
    ]
    assert [line.split() for line in draw(rows) if line.strip()] == [
        [name, str(value)] for row in rows for name, value in row.items()
    ]


def test_long_headings_break_so_that_a_table_fits(draw):
    rows = [{f"a_rather_long_name_{at}": 1_000 * row + at for at in range(8)} for row in (1, 2)]
    assert [line.split() for line in draw(rows) if line.strip()][-2:] == [
        list(map(str, row.values())) for row in rows
    ]


@pytest.mark.parametrize("width", range(10, 90, 7))
def test_no_value_is_cut_short(draw, width):
    rows = [{"name": "n" * width, "about": "some words " * 9, "count": 10**12}] * 2
    shown = "".join(draw(rows))
    assert (shown.count("words"), shown.count(str(10**12)), "…" in shown) == (18, 2, False)


def test_long_text_wraps_and_loses_no_word(draw):
    words = [f"word{at}" for at in range(60)]
    lines = draw([{"n": at, "about": " ".join(words), "count": 10**12} for at in range(2)])
    shown = " ".join(lines).split()
    assert [word for word in shown if word.startswith("word")] == words * 2
    assert shown.count(str(10**12)) == 2


def test_one_wide_row_is_shown_down_the_page(draw):
    row = {f"column_number_{at}": at for at in range(12)}
    assert [line.split() for line in draw([row]) if line] == [[k, str(v)] for k, v in row.items()]


def test_curves_share_a_scale(draw):
    curves = [[0, 7, 3], [100, 101], [5], list(range(8)) * 9]
    lines = draw([{"curve": Sparkline(heights)} for heights in curves])
    assert [line.strip() for line in lines[2:5]] == ["▁█▄", "▁▂", "▁"]
    assert len(lines[5].strip()) == 16


def test_a_bar_stands_beside_the_figure_that_it_draws():
    rows = [{"selected": 1.0, "missed": 0.25}, {"selected": 0.5, "missed": 0.75}]
    lines = as_text([Table(rows, bar="selected")]).splitlines()
    assert [line.split() for line in lines[2:]] == [
        ["1.0000", "█" * 20, "0.2500"],
        ["0.5000", "█" * 10, "0.7500"],
    ]
