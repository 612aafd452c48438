"""dedup_lines: what goes, what must stay, and a plain reference."""

import random
import sysconfig
from collections import Counter
from pathlib import Path

import pytest
from psycopg.errors import InvalidParameterValue

from support.sources import SOURCES
from support.sql import column, create, messages, operate, rows, value

FOOTER = "Subscribe to our newsletter."


def clean(db, texts, **options):
    create(db, "docs", "id integer, text text", enumerate(texts))
    operate(db, "dedup_lines", "docs", "body", **options)
    return dict(rows(db, "SELECT id, text FROM body"))


def pages(template, count=6):
    return [template.replace("@", f"Page number {n} says this.") for n in range(count)]


def test_the_limit_counts_documents(db):
    texts = pages(f"{FOOTER}\n@\n{FOOTER}", 5)
    assert clean(db, texts) == dict(enumerate(texts))
    assert clean(db, texts, max_documents=4) == dict(enumerate(pages("@", 5)))
    with pytest.raises(InvalidParameterValue, match="max_documents must be above 0"):
        clean(db, texts, max_documents=0)


def test_a_page_of_nothing_else_is_dropped(db):
    kept = clean(db, [*pages(f"@\n{FOOTER}"), f"  {FOOTER}\r\n\n", None, "", "\n"])
    assert [kept.get(n, "dropped") for n in range(6, 10)] == ["dropped", None, "", "\n"]
    decisions = """SELECT reason, score, removed_lines::text FROM body_decisions
                   WHERE id IN (0, 6, 7) ORDER BY id"""
    assert rows(db, decisions) == [
        ("trimmed", 0.5, "{[2,3)}"),
        ("boilerplate", 1, "{[1,3)}"),
        ("kept", None, "{}"),
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("Menu\n\n@\nShare this\n\nLog in\n\n\n@\n", "@\n\n@\n"),
        ("[edit]\n@\nWrite to <name> in <b>bold</b> type.", "@"),
        ("Menu\n[quote]\nAs I said.\n[/quote]\n@", "[quote]\nAs I said.\n[/quote]\n@"),
        ("# A title\n## A subtitle\n@", "@"),
        ("• Home\n• @\n• About", "• @"),
        ("@\n这是所有网页的页脚。", "@"),
        ("@\nThis notice is long enough to have been wrapped, and so it\ngoes on.\n", "@\n"),
    ],
)
def test_boilerplate_goes(db, before, after):
    assert clean(db, pages(before)) == dict(enumerate(pages(after)))


@pytest.mark.parametrize(
    "template",
    [
        "@\n@\n\nint main(void)\n{\n    return 0;\n}\n\n@",
        "@\n```\nmake install\n```",
        "@\n| Name | Age |\n|---|---|\n| Ada | 36 |",
        "Q:\n\n@\n\nA:\n\nThanks in advance.",
        "@ Is it so?\nTrue\n@\nA. Yes\nB. No",
        "@\nSee the figure: [asy]\nunitsize 1cm\n[/asy]\n@",
        "@\n@\nThe rest was cut off.@\n[/spoiler]",
        "@\n@\n@\n\ncat <<END\nSome words.\nEND\n\n@",
        "@\n-----\n\n* * *\n\n2019",
        "@ It is wrapped, and its last word is\nhim.",
    ],
)
def test_what_is_not_boilerplate_stays(db, template):
    assert clean(db, pages(template)) == dict(enumerate(pages(template)))


@pytest.mark.parametrize("name", SOURCES)
def test_source_files_of_little_code_stay_whole(db, name):
    assert clean(db, [SOURCES[name]] * 6) == dict.fromkeys(range(6), SOURCES[name])


def test_source_files_stay_whole(db):
    texts = [p.read_text() for p in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[::3]]
    assert clean(db, texts, max_documents=1) == dict(enumerate(texts))


@pytest.mark.parametrize("work_mem", ["64kB", "16MB"])
def test_against_a_plain_count(db, work_mem):
    generator = random.Random(1)
    texts = [
        [f"Line {generator.randrange(6000)}." for _ in range(generator.randint(1, 12))] + [FOOTER]
        for _ in range(3000)
    ]
    holders = Counter(line for lines in texts for line in set(lines))
    expected = ["\n".join(line for line in lines if holders[line] <= 3) for lines in texts]
    db.execute(f"SET work_mem = '{work_mem}'")
    kept = clean(db, ["\n".join(lines) for lines in texts], max_documents=3)
    assert kept == {n: text for n, text in enumerate(expected) if text}


def test_only_new_goes_by_the_lines_that_were_common(db):
    clean(db, pages(f"@\n{FOOTER}"))
    add = "INSERT INTO docs SELECT n, %s FROM generate_series(10, 19) n"
    db.execute(add, [f"A new banner.\n{FOOTER}"])
    db.execute("SELECT curate.refresh('body', only_new => true)")
    assert column(db, "SELECT text FROM body WHERE id >= 10") == ["A new banner."] * 10

    db.execute("DROP TABLE body_lines")
    with messages(db) as said:
        assert value(db, "SELECT rows_out FROM curate.refresh('body', only_new => true)") == 6
    assert "its table of common lines is gone" in said[0]
    assert column(db, "SELECT documents FROM body_lines ORDER BY 1") == [10, 16]
