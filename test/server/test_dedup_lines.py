"""dedup_lines: what goes, what must stay, and a plain reference."""

import random
import sysconfig
from collections import Counter
from pathlib import Path

import pytest
from psycopg.errors import InvalidParameterValue

from support.data import records
from support.sources import SOURCES
from support.sql import column, create, operate, rows, use_workers, value

FOOTER = "Subscribe to our newsletter."


def clean(db, texts, **options):
    create(db, "docs", "id integer, text text", enumerate(texts))
    operate(db, "dedup_lines", "docs", "body", **options)
    return dict(rows(db, "SELECT id, text FROM body"))


def pages(template, count=6):
    """Pages with a sentence of their own for each @, and a number of their own for each %."""
    return [
        template.replace("@", f"The page p{n} says this.").replace("%", str(2001 + n))
        for n in range(count)
    ]


def limit(db):
    return value(db, "SELECT (summary->>'max_documents')::integer FROM curate.chain('body')")


def test_the_limit_counts_documents(db):
    texts = pages(f"@\n{FOOTER}\n{FOOTER}", 5)
    assert clean(db, texts) == dict(enumerate(texts))
    assert clean(db, texts, max_documents=4) == dict(enumerate(pages("@", 5)))
    with pytest.raises(InvalidParameterValue, match="max_documents must be above 0"):
        clean(db, texts, max_documents=0)


def test_the_default_limit_grows_with_the_corpus(db):
    texts = pages("@\nThe end.", 40_000)
    rare = [f"{text}\n{FOOTER}" for text in texts[:8]]
    assert clean(db, rare) == dict(enumerate(texts[:8]))
    assert limit(db) == 5
    assert clean(db, rare + texts[8:])[0] == rare[0]
    assert limit(db) == 8


def test_copies_of_a_page_count_once(db):
    texts = pages(f"@\nIt says some more too.\n{FOOTER}", 3) * 6
    assert clean(db, texts) == dict(enumerate(texts))
    assert clean(db, pages(f"@\n{FOOTER}") * 6) == dict(enumerate(pages("@") * 6))


def test_an_article_that_many_pages_print_stays(db):
    texts = pages("@\n" + "The same report is printed under each title, word for word. " * 8)
    assert clean(db, texts) == dict(enumerate(texts))


def test_one_page_copied_many_times_stays(db):
    db.execute(f"""CREATE TABLE docs AS SELECT id, E'One line of it.\\n{FOOTER}' AS text
                   FROM generate_series(1, 50000) id""")
    operate(db, "dedup_lines", "docs", "body")
    assert column(db, "SELECT DISTINCT reason FROM body_decisions") == ["kept"]


@pytest.mark.parametrize("filler", ["\n", "7\n", "```\n", "$$ a\n", "Ann\n"])
def test_a_page_of_very_many_lines_keeps_their_numbers(db, filler):
    body = "It starts here.\n" + filler * 150_000 + "It ends here."
    assert clean(db, [f"{body}\n{FOOTER}", *pages(f"@\n{FOOTER}")])[0] == body


def test_a_text_of_one_line_goes_only_if_it_is_boilerplate_elsewhere(db):
    assert len(clean(db, [FOOTER] * 9)) == 9
    assert len(clean(db, [FOOTER] * 9 + pages(f"@\n{FOOTER}"))) == 6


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
        ("Home\n\nShop\nLog in\n\n\n@\n\n@\nShare this page\n", "@\n\n@\n"),
        ("We use cookies.\nHome | News | Sport\n@", "@"),
        ("[Home] [Index] [Next]\n@", "@"),
        ("Home Recipes Videos Shop Contact\n@", "@"),
        ("Skip to content\nAbout p%\n@", "About p%\n@"),
        ("About p%\nHome » Archive » Articles\n@", "About p%\n@"),
        ("• Home\n• Shop\n• About\n@", "@"),
        ("@\nPrivacy | Terms | Cookies\nAbout | Jobs | Press", "@"),
        ("@\n© % Acme", "@"),
        ("@\n(c) 1999-% Acme, 12 High Street. All rights reserved.", "@"),
        ("@\nThis page has been viewed %0 times.", "@"),
        ("@\nThis page was last edited on 3 May %, at 10:45.", "@"),
        (f"@\n{FOOTER}\nPage % of %0", "@"),
        ("@\nCall us on 555 0100, from 9 to 5.", "@"),
        (
            "@\nLeave a Reply\nName:\nPlease fill in all of the fields.\nLog in to post it.\nSend",
            "@",
        ),
        (
            "### Instruction:\n@\n\n### Response:\n@\n\nCopied from the archive",
            "### Instruction:\n@\n\n### Response:\n@\n",
        ),
        ("Q: @\nA: @\n" + FOOTER, "Q: @\nA: @"),
        ("@ Is it so?\n@ It is 2 + 2 = 4.\n" + FOOTER, "@ Is it so?\n@ It is 2 + 2 = 4."),
        ("@\nWrite to <name> in <b>bold</b> type.", "@"),
        ("@\n这是所有网页的页脚。", "@"),
        ("@\nÂ© Acme. Tous droits rÃ©servÃ©s.", "@"),
        ("@\nA l l   r i g h t s   r e s e r v e d", "@"),
        ("@\r\n" + FOOTER + "\r\n", "@\r\n"),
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
        "Abstract\n@\nHistory\n@\nSee also\n@",
        "# A title\n## A subtitle\n@\n## Things to do next",
        "@ Is it so?\nNo.",
        "@ Which is it?\nParis is the capital of France.",
        "@\n$$ a = p% $$\nand\n$$ b = p% $$",
        "User:\n@\nAssistant:\nI am sorry, but I cannot help with that.",
        "User: @\nAssistant: I am sorry, but I cannot help with that.",
        "You are a helpful assistant who answers briefly.\n\n@\n@",
        "@\nAnswer with the name of the right category.\nSports",
        "@\n@\nSo the answer is not in the text.\n@",
        "@\nSo the answer is %.",
        "@\nHope this helps.",
        "@\nHe died in %.",
        "@\nAt the census, it had %0 people in 12 families.",
        "Name | Age | City\nAda | p% | Leeds\nBob | p% | York",
        "@\n• p% flour\n• Salt\n• Pepper\n• Olive oil",
        "@\nCategory:Births of p%\nCategory:Year of birth missing",
        "@ It is wrapped, and its last word is\nhim.",
    ],
)
def test_what_is_not_boilerplate_stays(db, template):
    assert clean(db, pages(template)) == dict(enumerate(pages(template)))


def test_a_line_is_judged_by_most_of_its_places(db):
    """A footer goes even after a question, and a heading stays even at the end of a page."""
    asking, ending = f"Why is it so?\n{FOOTER}", "It is short.\nNotes and further reading"
    texts = [*pages(f"@\nNotes and further reading\n@\n{FOOTER}"), asking, ending]
    kept = clean(db, texts)
    assert (kept[6], kept[7]) == ("Why is it so?", ending)


@pytest.mark.parametrize("mark", ["", "## "])
@pytest.mark.parametrize("ending", ["", "\nSee Also"])
@pytest.mark.parametrize("footer", ["", "\nPrivacy | Terms | Cookies\n" + FOOTER])
def test_the_sections_that_pages_of_a_manual_share_stay(db, mark, ending, footer):
    own = f"{mark}Synopsis\n@ @ @\n{mark}Description\n@ @ @ @ @ @\n"
    shared = (
        f"{mark}workspace\nRuns the command only in the workspaces that this option names.\n"
        "This value is not exported to child processes.\n"
        f"{mark}dry-run\nReports what the command would have done, and makes no change at all.\n"
        "Other commands do not honour this option."
    )
    texts = pages(own + shared + ending)
    assert clean(db, [text + footer for text in texts]) == dict(enumerate(texts))


def test_a_link_of_a_menu_stays_where_it_is_a_heading(db):
    headed = "It is a firm.\nContact\nWrite to the office."
    assert clean(db, [*pages("Home\nShop\nContact\n@"), headed])[6] == headed


def test_pages_that_differ_only_in_numbers_keep_them(db):
    kept = clean(db, pages(f"The page of this number says % things.\n{FOOTER}"))
    assert kept == dict(enumerate(pages("The page of this number says % things.")))


@pytest.mark.parametrize(
    "line",
    [
        "The patient was discharged after {} days.",
        "The patient was first seen at this clinic in 200{}.",
        "The patient was discharged from ward 4 after {} days.",
        "Total length of the stay in days: {}",
        "Der Patient wurde nach {} Tagen entlassen.",
        "Page {} of the notes gives the dose.",
        "Page count: {}",
        "This sentence is long enough to have been wrapped, and so its\nnumber is {}.",
        "The stay was as calm as could be hoped for. " * 15 + "It took {} days.",
    ],
)
@pytest.mark.parametrize("footer", ["", f"\n{FOOTER}"])
def test_the_line_of_a_form_stays_however_often_its_number_comes(db, line, footer):
    own = pages("@ " * 12, 60)
    forms = [f"{text}\n{line.format(1 + n % 3)}" for n, text in enumerate(own)]
    forms = [form.replace("1 days", "1 day") for form in forms]
    assert clean(db, [form + footer for form in forms]) == dict(enumerate(forms))


def test_a_stray_number_does_not_spare_a_footer(db):
    stray = "It is another firm.\nCall us on 555 0199 at any time."
    kept = clean(db, [*pages("@\nCall us on 555 0100 at any time.", 200), stray])
    assert kept == dict(enumerate([*pages("@", 200), stray]))


def test_source_files_of_little_code_stay_whole(db):
    texts = [text.replace("\n", f" p{n}\n", 1) for text in SOURCES.values() for n in range(6)]
    assert clean(db, texts) == dict(enumerate(texts))


def test_source_files_stay_whole(db):
    texts = [p.read_text() for p in sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[::3]]
    assert clean(db, texts, max_documents=1) == dict(enumerate(texts))


@pytest.mark.parametrize(("work_mem", "workers"), [("64kB", 2), ("16MB", 0)])
def test_against_a_plain_count(db, work_mem, workers):
    generator = random.Random(1)
    footers = [f"This is footer f{generator.randrange(1000)} of ours." for _ in range(3000)]
    bodies = pages("@\n@", 3000)
    holders = Counter(footers)
    texts = [f"{body}\n{footer}" for body, footer in zip(bodies, footers, strict=True)]
    expected = [b if holders[f] > 3 else t for b, f, t in zip(bodies, footers, texts, strict=True)]
    db.execute(f"SET work_mem = '{work_mem}'")
    use_workers(db, workers)
    assert clean(db, texts + texts[:500], max_documents=3) == dict(
        enumerate(expected + expected[:500])
    )


def test_planted_boilerplate_goes_from_real_text_and_little_else(db, shared_data):
    bodies = [r["text"].strip("\n") for n in ("pile", "genres") for r in records(shared_data, n)]
    footer = "Copyright {} Example Ltd. All rights reserved.\nPrivacy | Terms | Cookies"
    texts = [
        f"Home\nNews\nContact\n{body}\n{footer.format(1990 + n % 30)}" if n % 4 == 0 else body
        for n, body in enumerate(bodies)
    ]
    kept = clean(db, texts)
    assert sum(kept[n] != body for n, body in enumerate(bodies)) <= len(bodies) / 400


def test_only_new_goes_by_the_lines_that_were_common(db):
    clean(db, pages(f"@\n{FOOTER}"))
    add = "INSERT INTO docs SELECT n, 'Page p' || n || %s FROM generate_series(10, 19) n"
    db.execute(add, [f".\nA new banner is here.\n{FOOTER}"])
    db.execute("SELECT curate.refresh('body', only_new => true)")
    assert value(db, "SELECT text FROM body WHERE id = 10") == "Page p10.\nA new banner is here."
    db.execute("SELECT curate.refresh('body')")
    assert value(db, "SELECT text FROM body WHERE id = 10") == "Page p10."
