"""A row's cost, after earlier steps have cut its text."""

import pytest

from support.corpus import run
from support.sql import messages, operate, rows, value


@pytest.fixture
def cut(corpus):
    """The corpus, with costs that are its bytes, and the output lines."""
    corpus.execute("ALTER TABLE docs ADD bytes integer; UPDATE docs SET bytes = octet_length(text)")
    run(corpus, "greedy_lines", output="lines")
    return corpus


@pytest.mark.parametrize(
    ("call", "options"), [(["sample"], {}), (["uce_filter", "target"], {"unit": "passage"})]
)
def test_a_cost_shrinks_with_its_text(cut, call, options):
    arguments = [call[0], "lines", *call[1:], "chosen"]
    operate(cut, *arguments, cost_column="bytes", keep_cost=5000, **options)
    wrong = "SELECT FROM lines JOIN chosen_decisions USING (id) WHERE cost_in <> octet_length(text)"
    assert rows(cut, wrong) == []
    assert 4800 < value(cut, "SELECT sum(octet_length(text)) FROM chosen") <= 5050
    assert rows(cut, "SELECT * FROM curate.verify('chosen')") == [(0, 0, 0, [])]


def test_a_view_in_between_gets_a_warning(cut):
    cut.execute("CREATE VIEW mine AS TABLE lines")
    with messages(cut) as said:
        operate(cut, "sample", "mine", "chosen", cost_column="bytes", keep=0.5)
    assert said == [
        'WARNING: column "bytes" is taken as it is, though public.lines may have cut the text'
    ]
