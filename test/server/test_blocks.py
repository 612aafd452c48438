"""Where a text may be cut, and which of its lines are not prose."""

import gzip
import json
import random
import sysconfig
from itertools import islice, pairwise
from pathlib import Path

import pytest

from support.data import records
from support.sources import SOURCES
from support.sql import column, rows, value

BEFORE = "The first paragraph stands by itself.\n\n"
AFTER = "So does the last paragraph, which follows.\n"


def blocks(db, text):
    query = """SELECT string_agg(line, '' ORDER BY number) FROM curate_internal.lines(%s)
               GROUP BY block ORDER BY block"""
    return column(db, query, text)


@pytest.mark.parametrize(
    "expected",
    [
        ["One thing.\n", "Another thing."],
        ["\nOne thing.\n\n \n", "Another thing.\n\n"],
        ["One thing.\r\n\r\n", "Another thing.\r\n"],
        ["It ended.\n\n", "A heading\n\nWhat it heads.\n"],
        ['He said "no."\n', '"Yes," she said.[12]\n', "That was all."],
        ["Home\nShop\nContact\n\n", "A heading\n\n" + "What it heads. " * 10],
        ["  • One\n  • Two\n", "The list is over."],
        ["Is it at /list?page=2 now? It is.\n\n", "That is all."],
        ["See [edit] and <name>.\n", "It costs $$.\n", "Shift it by << N bits.\n", "That is all."],
        ["Why?\n\nBecause it is so.\n", "That is all."],
        ["今天下雨。\n", "为什么？\n因为有云。\n", "「好。」"],
        ["यह पहला वाक्य है।\n", "यह दूसरा है।"],
        ["لماذا؟\nلأن السماء تمطر.\n", "هذا كل شيء."],
        ["Это первое.\n", "«Это второе»."],
        ["วันนี้ฝนตก\n", "พรุ่งนี้แดดออก"],
        [
            "Q:\n\nIt fails.\n\nI tried.\n\nA:\n\nRestart it.\n\nThen wait.\n\n",
            "Q: And now?\nA: No.",
        ],
    ],
)
def test_prose_is_cut_between_statements(db, expected):
    assert blocks(db, "".join(expected)) == expected


@pytest.mark.parametrize(
    ("kind", "part"),
    [
        ("fenced", "```text\nOne thing.\n\nAnother thing.\n```\n"),
        ("fenced", "````\n```\nOne thing.\n\nAnother thing.\n````\n"),
        ("fenced", "$$\nA = B.\n\nC = D.\n$$\n"),
        ("fenced", "[quote]\nOne thing.\n\n[quote]\nMore.\n[/quote]\n\nAnother.\n[/QUOTE]\n"),
        ("fenced", "So <em>one thing.\n\nAnother thing</em> is said.\n"),
        ("fenced", "So \\begin{quote} one thing.\n\nAnother thing \\end{quote} is said.\n"),
        ("fenced", "It follows that $$ A is B.\n\nAnd C is D $$ as well.\n"),
        ("fenced", ":::note\nOne thing.\n\nAnother thing.\n:::\n"),
        ("fenced", "#+BEGIN_QUOTE\nOne thing.\n\nAnother thing.\n#+END_QUOTE\n"),
        ("fenced", "-----BEGIN NOTE-----\nOne thing.\n\nAnother thing.\n-----END NOTE-----\n"),
        ("code", "cat <<END\nOne thing.\n\nAnother thing.\nEND\n"),
        ("code", "int f(void)\n{\n    return 1;\n\nDone:\n}\n"),
        ("code", "/*\nOne thing.\n\nAnother thing.\n*/\n"),
        ("table", "Name | Remark\n--- | ---\nAda | Wrote it.\nBob | Read it.\n"),
        ("table", "Ada\tWrote it.\nBob\tRead it.\n"),
        ("list", "- One thing.\n\n  More of it.\n\n- Another thing.\n"),
        ("list", "1. One thing.\nMore of it.\n2. Another thing.\n"),
        ("prose", "This sentence was written by Dr.\nSmith, and was then wrapped in\nLondon.\n"),
    ],
)
def test_a_structure_lies_in_one_block(db, kind, part):
    text = f"{BEFORE}{BEFORE}Here it is:\n\n{part}\n{AFTER}"
    assert blocks(db, text) == [BEFORE, BEFORE, f"Here it is:\n\n{part}\n", AFTER]
    kinds = column(db, "SELECT kind FROM curate_internal.lines(%s) ORDER BY number", text)
    assert set(kinds[6:-2]) - {"blank"} == {kind}


PARAGRAPHS = [f"{word} of the paragraphs stands by itself.\n\n" for word in ["One", "Each"] * 10]


@pytest.mark.parametrize(
    "start",
    ["$$ · Italian", "$$", "~~~ Welcome", "Q: Is it open?", "/* Welcome", "<!-- top", "\\[ Home"],
)
def test_a_mark_that_nothing_closes_encloses_nothing(db, start):
    assert blocks(db, f"{start}\n\n{''.join(PARAGRAPHS)}")[-18:] == PARAGRAPHS[2:]


def test_a_wrapped_text_is_cut_only_between_paragraphs(db):
    expected = [
        "We add to this part as the others need it, since there is clearly\n"
        "no end to it.\nA reference is the book.\nAnother is the paper.\n\n",
        "Let it be a field.\nThen it is a ring.\n",
    ]
    assert blocks(db, "".join(expected)) == expected


def test_lines_are_numbered_as_removed_lines_are(db):
    pieces = ["\n", "\n", "\r\n", "One.", "two", " ", "```", "{", "?", "1. ", "|", "é", "。", "Q:"]
    generator = random.Random(0)
    for _ in range(300):
        text = "".join(generator.choices(pieces, k=generator.randrange(20)))
        found = rows(db, "SELECT number, kind, block, line FROM curate_internal.lines(%s)", text)
        assert "".join(row[3] for row in found) == text
        for (_, _, earlier, _), (_, kind, block, _) in pairwise(found):
            assert block - earlier in ((0,) if kind == "blank" else (0, 1))
        if found and text.endswith("\n"):
            number, _, _, line = generator.choice(found)
            query = "SELECT curate._without_lines(%s, int4multirange(int4range(%s, %s)))"
            assert len(value(db, query, text, number, number + 1)) == len(text) - len(line)


@pytest.mark.parametrize(
    "text",
    [
        "Solve 2*j = 4 for j.\n2\nCalculate 1 + 1.\n2\n",
        "Tom has some pens. He buys 2.\nHe had 1 + 2 = 3 pens.\nSo he has three.\n#### 3",
        "Find the sum.\n\nAdd them up.\n\nIt is $\\boxed{3}$.\n\nAlternatively, count.\n",
        "Ann has hens and goats. How many are goats? Call them g.\nEach has a head.\n"
        "Each goat has four legs.\nSo g = 12 - 5\nThat is the number of goats.",
        "Work out the fare. A ride costs 2*3=<<2*3=6>>6 coins.\nShe rides once.\nShe pays 6.",
        "Find it.\n\nIt is $\\boxed{3}$.\n\nIt looks like this. [asy]\n"
        + "dot(A);\n\n" * 9
        + "[/asy]\n\nThat is all.\n\n"
        + "It has been shown. " * 60,
        "How far is it? One leg is 2 * 3 = 6 km.\n\nBoth are 6 * 2 = 12 km.\nThat is far.",
        "Find it.\nIt is $\\boxed{3}$.\nCounting gives $\\boxed{3}$ too.",
        "Read this.\nIt rained all day.\nThe day was\nA. wet\nB. dry\nAnswer: A",
        "(* Sums.\n\nThey commute. *)\n\nDefinition two := 2.\n\n"
        "Lemma same : two = 2.\nProof.\nQed.\n",
        "Object subclass: #Tally!\n\nTotal := 0.\nItems do: [:each | Total := Total + each].\n\n"
        "Transcript show: Total printString.\nTranscript cr.\n",
        "-- Fills the table.\n\nCREATE TABLE t (\n  k int\n);\n\nStatement ok.\n\n"
        "INSERT INTO t VALUES (1);\n\nStatement ok.\n\nSELECT count(*) FROM t;\n",
        'text,id\n"One thing.\n\nAnother thing.",1\n',
        "name: a job\nsummary: |\n  One thing.\n\n  Another thing.\nsteps:\n  - run: make\n",
        "#!/bin/sh\ncat <<END\nOne thing.\n\nAnother thing.\nEND\n",
        '"""One thing.\n\nAnother thing.\n"""\n\n# A remark.\n\n# Another.\nimport os\n',
    ],
)
def test_exercises_and_data_stay_whole(db, text):
    assert blocks(db, text) == [text]


@pytest.mark.parametrize("name", SOURCES)
def test_source_files_of_little_code_are_not_cut(db, name):
    assert blocks(db, SOURCES[name]) == [SOURCES[name]]


def share_cut(db, texts):
    query = """SELECT avg((SELECT max(block) > 1 FROM curate_internal.lines(text))::int)
               FROM unnest(%s::text[]) text"""
    return value(db, query, texts)


def test_source_files_are_not_cut(db):
    library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))[::3]
    root = Path(__file__).parents[2]
    ours = [*root.glob("src/**/*.[ch]"), *root.glob("sql/*/*.sql"), *root.glob("scripts/*/*.yaml")]
    assert share_cut(db, [path.read_text() for path in library + ours]) <= 0.02


def test_real_exercises_are_not_cut_but_real_prose_is(db, shared_data):
    def texts(name, **fields):
        with gzip.open(shared_data / f"{name}.jsonl.gz", "rt") as file:
            found = (row for row in map(json.loads, file) if fields.items() <= row.items())
            return [row["text"] for row in islice(found, 500)]

    assert share_cut(db, texts("corpora/pile", source="dm_mathematics")) <= 0.02
    assert share_cut(db, texts("corpora/pile", source="stackexchange")) <= 0.02
    assert share_cut(db, texts("targets/math") + texts("targets/gsm8k")) == 0
    assert share_cut(db, texts("corpora/dclm")) > 0.7
    assert share_cut(db, texts("corpora/genres", source="latex")) == 0
    for language in {row["lang"] for row in records(shared_data, "ntrex")}:
        assert share_cut(db, texts("corpora/ntrex", lang=language)) > 0.95, language
