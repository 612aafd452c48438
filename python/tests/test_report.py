"""pg-curate report, as a real browser shows it."""

import html
import json
import random
import re
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

from support.corpus import create_corpus
from support.sql import create

MARKUP = "</p><b id=injected>bold</b> <script>document.title='ran'</script> &amp; {{ 1 }}"

# The page has no script and allows none, so a second page holds it in a frame and looks at it.
OBSERVER = """<pre id="found"></pre><script>
function look(page) {
  const all = selector => [...page.querySelectorAll(selector)];
  const last = "section:last-of-type ";
  const texts = selector => all(selector).map(node => node.textContent.trim());
  const rows = selector => all(selector + " tr:has(td)").map(
    row => [...row.cells].map(cell => cell.textContent.trim()));
  document.getElementById("found").textContent = JSON.stringify({
    title: page.title,
    text: page.body.textContent,
    foreign: all("#injected, script, [src], link").length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    scrolls: all(".wide:has(#sources)").some(node => node.scrollWidth > node.clientWidth),
    chain: rows("#chain"), sources: rows("#sources"), reasons: rows(".reasons"),
    ...Object.fromEntries(
      ("words originals matched control amounts rules leaks lines copies prices " +
       "labels replaced").split(" ").map(
        name => [name, rows("." + name)])),
    figures: all(".figures div").map(node => node.textContent.replace(/\\s+/g, " ").trim()),
    quotes: all("details[open] blockquote").map(node => node.innerText),
    captions: texts("figcaption"), headings: texts("h3"), branches: all(".branch").length,
    sourcesTop: page.querySelector("#sources")?.getBoundingClientRect().top,
    struck: texts("del"), marked: texts("mark"), warnings: texts(".warning"),
    bins: texts(last + "svg g title"),
    bars: all(last + "svg rect")
      .map(bar => [bar.getAttribute("class"), bar.getBoundingClientRect()])
      .filter(([, box]) => box.height > 0).map(([kind, box]) => [kind, box.x + box.width / 2]),
    thresholds: all(last + ".threshold").map(line => line.getBoundingClientRect().x),
  });
}
</script><iframe src="report.html" width="1000" onload="look(this.contentDocument)"></iframe>"""


@pytest.fixture
def view(command):
    """Write a report, and return what Chromium finds in it."""
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        pytest.skip("needs Chromium")

    def view(output, *options):
        command("report", output, "report.html", *options)
        Path("observer.html").write_text(OBSERVER)
        flags = [
            *("--headless", "--no-sandbox", "--disable-gpu", "--allow-file-access-from-files"),
            *("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"),
            f"--user-data-dir={Path('profile').absolute()}",
        ]
        page = Path("observer.html").absolute().as_uri()
        dump = subprocess.run(
            [browser, *flags, "--dump-dom", page], capture_output=True, check=True, timeout=120
        )
        found = re.search('<pre id="found">(.*?)</pre>', dump.stdout.decode(), re.DOTALL)
        return json.loads(html.unescape(found[1]))

    return view


@pytest.fixture
def docs(db):
    """Two sources, a copy, a quoted question, and markup in every kind of text."""
    question = f"why do plants need light and water to grow {MARKUP}"
    texts = [
        f"plants need light {'water ' * (n % 7)}\nbuy cheap shoes {n} {MARKUP}" for n in range(40)
    ]
    texts += [texts[0], f"Quiz: {question.upper()}"]
    db.execute("CREATE TABLE docs (id integer PRIMARY KEY, text text, meta jsonb)")
    db.execute("CREATE TABLE target (text text)")
    db.execute("INSERT INTO target VALUES (%s)", ["why do plants need light and water to grow"])
    for n, text in enumerate(texts):
        meta = json.dumps({"source": MARKUP if n % 3 else "web"})
        db.execute("INSERT INTO docs VALUES (%s, %s, %s)", [n, text, meta])


def binned(page):
    counts = (re.search(r": ([\d,]+) \D+, ([\d,]+) ", title).groups() for title in page["bins"])
    return [sum(int(n.replace(",", "")) for n in side) for side in zip(*counts, strict=True)]


def sides(page):
    (threshold,) = page["thresholds"]
    return {(kind, "below" if x < threshold else "above") for kind, x in page["bars"]}


def test_a_chain(docs, db, view):
    db.execute("SELECT curate.dedup('docs', 'single')")
    db.execute("SELECT curate.decontaminate('single', 'target', 'clean')")
    db.execute(
        "SELECT curate.uce_filter('clean', 'target', '\"<i>cut\"', keep => 0.3, unit => 'line')"
    )
    page = view('"<i>cut"')

    assert (page["title"], page["foreign"], page["overflows"]) == ('"<i>cut" · pg_curate', 0, False)
    assert [row[:5] for row in page["chain"][:2]] == [
        ["1. dedup", "docs", "single", "42", "41"],
        ["2. decontaminate", "single", "clean", "41", "40"],
    ]
    query = """SELECT d.meta->>'source', count(*)::text, count(c.id)::text
               FROM docs d LEFT JOIN "<i>cut" c USING (id) GROUP BY 1"""
    assert {tuple(row[:3]) for row in page["sources"]} == set(db.execute(query))
    copied = f"plants need light \nbuy cheap shoes 0 {MARKUP}"
    assert page["originals"] == [["0", copied, "1"]]
    assert copied in page["quotes"]
    assert page["matched"] == [["why do plants need light and water to grow", "1"]]
    assert page["marked"] == ["WHY DO PLANTS NEED LIGHT AND WATER TO GROW"]
    assert page["struck"]
    assert all(re.fullmatch(rf"buy cheap shoes \d+ {re.escape(MARKUP)}", x) for x in page["struck"])
    assert {row[0] for row in page["words"][:5]} == {"why", "do", "and", "to", "grow"}
    assert sum(binned(page)) == 80
    assert page["thresholds"] == []  # It belongs to the last round's scores.
    assert page["warnings"] == []


def test_lines_fall_on_either_side_of_the_threshold_of_their_own_round(docs, db, view):
    db.execute("""
        UPDATE docs SET text = repeat('light ', id) || repeat('shoes ', 50 - id) || E'\\nwater';
        SELECT curate.uce_filter('docs', 'target', 'cut', keep => 0.3, unit => 'line',
                                 method => 'one_shot')""")
    assert sides(view("cut")) == {("removed", "below"), ("kept", "above")}


def test_uce_stands_beside_that_of_a_random_sample_of_equal_size(db, view):
    db.execute("""
        CREATE TABLE docs AS SELECT id, 'plants need light' AS text FROM generate_series(1, 100) id;
        CREATE TABLE target AS SELECT 'why do plants grow' AS text;
        SELECT curate.uce_filter('docs', 'target', 'cut', keep => 0.1, unit => 'document')""")
    page = view("cut")
    # All documents are alike, so the whole difference from the corpus is one of size.
    selected, random, whole = (row[1:] for row in page["control"])
    assert selected == random == ["30", selected[1]]
    assert whole[0] == "300" and whole[1] != selected[1]
    assert f"{selected[1]} bits against {selected[1]} for a random sample" in page["figures"][-1]


def test_a_chain_through_views_of_ones_own(docs, db, view):
    db.execute("""SELECT curate.dedup('docs', 'single');
                  CREATE VIEW own AS SELECT id AS key, text AS body FROM single WHERE id > 0;
                  SELECT curate.dedup('own', 'last', id_column => 'key', text_column => 'body');
                  CREATE VIEW top AS TABLE last""")
    page = view("top")
    assert [row[:5] for row in page["chain"]] == [
        ["1. dedup", "docs", "single", "42", "41"],
        ["view", "single", "own", "41", "40"],
        ["2. dedup", "own", "last", "40", "40"],
    ]
    assert "The figures end at last" in page["warnings"][0]


def test_a_role_that_may_read_only_the_last_step(docs, db, command, monkeypatch):
    role = f"{db.info.dbname}_reader"
    db.execute(f"""SELECT curate.dedup('docs', 'single'); SELECT curate.dedup('single', 'last');
                   CREATE ROLE {role} LOGIN; GRANT SELECT ON last TO {role}""")
    monkeypatch.setenv("PGUSER", role)
    command("report", "last", "report.html")
    page = Path("report.html").read_text()
    assert "may not read single" in page
    assert "Documents kept <b>41</b>" in page


def test_a_document_of_very_many_lines(db, command):
    """At a cost that grew with the square of the lines, this would take hours."""
    db.execute("""
        CREATE TABLE docs AS SELECT 1 AS id, repeat(E'light\\nshoes\\n', 300000) AS text;
        CREATE TABLE target AS SELECT 'light water' AS text;
        SELECT curate.uce_filter('docs', 'target', 'cut', keep => 0.5, unit => 'line',
                                 rounds => 1)""")
    command("report", "cut", "report.html")
    page = Path("report.html").read_text()
    assert "<del>shoes</del>" in page
    assert len(page) < 100_000


def test_losses_fall_on_either_side_of_the_threshold(docs, db, view):
    db.execute("CREATE TABLE losses AS SELECT id, id * 0.5::float8 AS loss FROM docs WHERE id < 41")
    db.execute("SELECT curate.prune('docs', 'losses', 'kept', quantile => 0.5, method => 'head')")
    db.execute("INSERT INTO docs VALUES (99, 'new')")
    page = view("kept")

    assert binned(page) == [21, 20]
    assert "threshold 10" in page["text"]
    assert sides(page) == {("kept", "below"), ("removed", "above")}
    reasons = {row[0]: row[2] for row in page["reasons"]}
    assert reasons == {"kept": "21", "over_capacity": "20", "unscored": "1"}
    assert "0 changed, 0 missing and 1 new" in page["warnings"][0]


def test_masked_spans(docs, db, view):
    db.execute("""
        CREATE TABLE losses AS
        SELECT id, span::int4range, loss::float8
        FROM docs, (VALUES ('[0,6)', 1), ('[12,17)', 9)) spans (span, loss) WHERE id < 10;
        SELECT curate.prune('docs', 'losses', 'masked', quantile => 0.5, method => 'head')""")
    page = view("masked")
    assert set(page["marked"]) == {"light"}
    assert binned(page) == [10, 10]


def test_span_losses_are_those_that_prune_ranked(docs, db, view):
    db.execute("""
        SELECT curate.create_loss_table('docs', 'losses');
        INSERT INTO losses (run, step, id, span, loss, tokens)
        SELECT run, step, id, '[0,6)', CASE run WHEN 'r' THEN id * step ELSE 900 END, 2
        FROM docs, unnest('{r,other}'::text[]) run, generate_series(1, 4) step;
        SELECT curate.prune('docs', 'losses', 'masked', quantile => 0.25, method => 'head',
                            run => 'r', step => 3, last_steps => 2, rank_by => 'per_token')""")
    page = view("masked")
    assert binned(page) == [11, 31]
    assert sides(page) == {("kept", "below"), ("removed", "above")}


@pytest.mark.parametrize(
    "call",
    [
        "sample({}, 'out', keep => 0.5, group_by => 'a %s')",
        "uce_filter({}, 'words', 'out', keep => 0.5, unit => 'document', group_by => 'a %s')",
        "uce_filter({}, 'words', 'out', keep_units => 0.5, unit => 'line', method => 'one_shot')",
        "uce_filter({}, 'target', 'out', keep_words => 1, unit => 'line')",
        "prune({}, 'equal', 'out', quantile => 0.5, group_by => 'a %s')",
        "decontaminate({}, 'target', 'out')",
        "dedup({}, 'out')",
    ],
)
def test_every_operation_on_an_awkward_corpus(docs, db, command, call):
    db.execute("""
        CREATE TABLE "100%" AS
        SELECT 'k' || id AS "Key", text AS "{body}", id % 2 AS "a %s" FROM docs;
        INSERT INTO "100%" VALUES ('null', NULL), ('empty', '');
        CREATE TABLE words AS SELECT curate.unigram_agg(text, 'simple_casefold') FROM target;
        CREATE TABLE equal AS SELECT "Key" AS id, 0::float8 AS loss FROM "100%" """)
    named = ", id_column => 'Key', text_column => '{body}')"
    call = call.format("'\"100%\"'").removesuffix(")") + named
    rows_in, rows_out = db.execute(f"SELECT rows_in, rows_out FROM curate.{call}").fetchone()
    command("report", "out", "report.html", "--by", "a %s")
    page = Path("report.html").read_text()
    assert re.search(rf"Documents kept <b>{rows_out}</b>\s+\S+ of {rows_in}<", page)
    assert "<script" not in page


def test_an_empty_corpus(docs, db, command):
    db.execute("TRUNCATE docs; SELECT curate.dedup('docs', 'out')")
    command("report", "out", "report.html", "--by", "meta.source")
    assert "Documents kept <b>0</b>" in Path("report.html").read_text()


def test_what_cannot_be_reported(docs, db, command):
    assert "not an operation's output" in command.fails("report", "docs", "report.html")
    db.execute("SELECT curate.uce_filter('docs', 'target', 'cut', keep => 0.5)")
    assert 'no column "nope"' in command.fails("report", "cut", "report.html", "--by", "nope")
    db.execute("DROP TABLE target")
    command("report", "cut", "report.html")
    assert "target is gone" in Path("report.html").read_text()


def test_keys_are_not_quantities_and_a_short_sample_says_so(docs, db, view):
    db.execute("UPDATE docs SET id = id + 12000")
    db.execute("SELECT curate.dedup('docs', 'single')")
    db.execute("SELECT curate.sample('single', 'some', keep_words => 1e6)")
    page = view("some")
    assert "duplicate_of 12000" in page["text"]
    assert "of the 1,000,000 words" in page["warnings"][0]


def test_a_field_that_no_row_has(docs, db, command):
    db.execute("SELECT curate.dedup('docs', 'single')")
    assert "meta.nope" in command.fails("report", "single", "r.html", "--by", "meta.nope")


def test_cleaning(db, view):
    rng = random.Random(0)

    def prose(words):
        return (
            " ".join("".join(rng.choices("abcdefgh", k=5)) for _ in range(words)).capitalize() + "."
        )

    item, footer = prose(30), f"Sign up for our {MARKUP} letter today."
    texts = [f"{prose(150)}\n{footer}" for _ in range(8)]
    texts += [texts[0].replace(" ", " CHANGED ", 1), f"{prose(200)} {item}", "short", "short spam"]
    texts += [f"spam {prose(20)}"]
    create(db, "docs", "id integer, text text", list(enumerate(texts)))
    create(db, "bench", "id text, text text", [("leaked", item), ("safe", prose(30))])
    rules = json.dumps({MARKUP[:20]: "length(text) < 20", "spam": "text ~ 'spam'"})
    db.execute("SELECT curate.filter('docs', 'good', drop_if => %s)", [rules])
    db.execute("""SELECT curate.dedup('good', 'single', similarity => 0.8);
                  SELECT curate.dedup_lines('single', 'body', max_documents => 5);
                  SELECT curate.decontaminate('body', 'bench', 'clean')""")
    page = view("clean")

    costs = ["2", "15.4%", "1", "7.7%"]
    assert page["rules"] == [[*rule, *costs] for rule in json.loads(rules).items()]
    assert page["lines"] == [[footer, "8"]]
    assert set(page["struck"]) == {footer}
    assert page["leaks"] == [["leaked", item, "1", "9"]]
    assert {"CHANGED" in mark for mark in page["marked"]} == {True, False}
    assert item.removesuffix(".") in page["marked"]
    assert "id 0, which stays" in page["text"]
    assert (page["foreign"], page["overflows"], page["warnings"]) == (0, False, [])


def test_passages_prices_costs_and_copies(db, table, view):
    kept, gone = (
        "Plants need light, and plants need it all day.\nWater helps plants grow in the light.",
        "Buy cheap shoes now, or buy cheap boots later.\nOur sale ends at noon today, so hurry.",
    )
    texts = [(n, "\n".join([kept] * 2 + [gone] * 2), 40) for n in range(30)]
    create(db, "docs", "id integer, text text, tokens integer", texts)
    create(db, "target", "text text", [(kept,)])
    db.execute("""
        SELECT curate.uce_filter('docs', 'target', 'cut', unit => 'passage', keep => 0.5,
                                 cost_column => 'tokens');
        SELECT curate.sample('cut', 'twice', keep => 2, max_copies => 2)""")
    page = view("twice")

    assert set(page["struck"]) == {f"{gone}\n{gone}"}
    assert any(f"{kept}\n{kept}" in quote for quote in page["quotes"])
    assert {row[0].lower() for row in page["prices"]} >= {"plants", "light"}
    assert ["Cost (tokens)", "1,200"] in [row[:2] for row in page["amounts"]]
    rows = len(table("cut"))
    assert page["copies"] == [["2", str(rows), str(2 * rows)]]


def test_pruning_is_told_in_tokens_and_spans(docs, db, view):
    db.execute("""
        CREATE TABLE losses AS
        SELECT id, id::float8 AS loss, CASE WHEN id < 21 THEN 1 ELSE 99 END AS tokens FROM docs;
        SELECT curate.prune('docs', 'losses', 'short', quantile => 0.5, method => 'head',
                            rank_by => 'sum');
        CREATE TABLE spans AS SELECT id, loss, tokens, int4range(0, 6) AS span FROM losses;
        SELECT curate.prune('docs', 'spans', 'masked', quantile => 0.5, method => 'head',
                            rank_by => 'sum')""")
    documents, _, tokens, *_ = view("short")["figures"]
    assert documents == "Documents kept 21 50.0% of 42"
    assert tokens == "Tokens kept 21 1.0% of 2,100 that were scored"
    assert view("masked")["figures"][2:] == [
        "Spans kept 21 50.0% of 42 that were scored",
        "Tokens of spans kept 21 1.0% of 2,100 that were scored",
    ]


def test_the_first_screen_says_which_step_took_which_source(db, view):
    rows = [(n, "web", f"a b c w{n % 10}") for n in range(40)]
    rows += [(n, "books", f"w{n} " * (10 if n < 42 else 5)) for n in range(40, 46)]
    create(db, "docs", "id integer, source text, text text", rows)
    db.execute("""SELECT curate.filter('docs', 'good', '{"long": "curate.count_words(text) > 9"}');
                  SELECT curate.dedup('good', 'single'); SELECT curate.redact('single', 'safe')""")
    page = view("safe")
    assert page["figures"] == [
        "Documents kept 14 30.4% of 46",
        "Words kept 60 30.0% of 200",
        "Most went at 2. dedup 60.0% of the words",
        "Most went from web 75.0% of its words",
    ]
    assert [row[5:8] for row in page["chain"]] == [
        ["200", "180", "10.0%"],
        ["180", "60", "66.7%"],
        ["60", "60", "–"],
    ]
    assert page["sources"] == [
        ["web", "40", "10", "160", "–", "75.0%", "25.0%", "66.7%"],
        ["books", "6", "4", "40", "50.0%", "–", "50.0%", "33.3%"],
    ]
    assert page["sourcesTop"] < 500


def test_branches(db, view):
    db.execute("""
        CREATE TABLE a AS SELECT id, 'a' || id % 10 AS text FROM generate_series(1, 100) id;
        CREATE TABLE b AS SELECT id, 'b' || id AS text FROM generate_series(101, 400) id;
        CREATE TABLE c AS SELECT id, 'c' || id AS text FROM generate_series(401, 500) id;
        SELECT curate.dedup('a', 'a1'); SELECT curate.filter('b', 'b1', '{"late": "id > 190"}');
        CREATE VIEW two AS TABLE a1 UNION ALL TABLE b1;
        CREATE VIEW three AS TABLE two UNION ALL TABLE c;
        SELECT curate.filter('three', 'last', '{"late": "id > 450"}');
        SELECT curate.filter('b', 'b2', '{"early": "id <= 370"}');
        CREATE VIEW halves AS TABLE b1 UNION ALL TABLE b2""")
    page = view("two")
    assert (page["figures"][0], page["branches"]) == ("Documents kept 100 25.0% of 400", 1)
    assert "The figures end at a1 and b1" in page["warnings"][0]
    page = view("last")
    assert page["figures"][0] == "Documents kept 150 30.0% of 500"
    assert [row[1:5] for row in page["chain"]] == [
        ["a", "a1", "100", "10"],
        ["b", "b1", "300", "90"],
        ["a1 + b1", "three", "100", "200"],
        ["three", "last", "200", "150"],
    ]
    assert view("halves")["figures"][0] == "Documents kept 120 40.0% of 300"


def test_a_dropped_example_shows_its_measure_and_what_repeats(db, view):
    prose = " ".join(f"the word{chr(97 + n % 26)}{chr(97 + n // 26)} and" for n in range(60))
    rows = [(1, f"{prose}\n" + "Buy now\n" * 3 + "End", 0.9), (2, prose, 0.25), (3, "x", 0.0)]
    create(db, "docs", "id integer, text text, sure float8", rows)
    rules = {"echo": "(curate.quality(text)).repeated_lines > 0.3", "unsure": "sure < 0.5"}
    query = "SELECT curate.filter('docs', 'good', %s, only_where => 'id < 3')"
    db.execute(query, [json.dumps(rules | {"never": "false /* length(text)).x */"})])
    page = view("good")
    assert page["marked"] == ["Buy now"] * 3
    assert page["captions"][0].startswith("id 1 · repeated_lines 0.4")
    assert page["captions"][1].startswith("id 2 · sure 0.25")
    assert [row[:1] + row[2:4] for row in page["rules"]] == [
        ["echo", "1", "50.0%"],
        ["unsure", "1", "50.0%"],
        ["never", "0", "0%"],
    ]
    assert "Only where id < 3" in page["text"]
    assert [row[2] for row in page["reasons"] if row[0] == "out_of_scope"] == ["1"]

    db.execute("SELECT curate.filter('docs', 'long', presets => '{gopher}')")
    assert any(caption.startswith("id 3 · words 1") for caption in view("long")["captions"])


def test_labels_scores_and_the_best_rows(db, view):
    create_corpus(db, 200)
    db.execute("""
        SELECT curate.classify('docs', 'classifier', 'rated', 'grade', score_label => 'hq');
        SELECT curate.keep_best('rated', 'best', 'grade_score', keep => 0.5, max_copies => 3,
                                only_where => 'id > 20 AND text IS NOT NULL')""")
    page = view("best", "--by", "grade")
    query = """SELECT r.grade, count(*)::text, count(b.id)::text
               FROM rated r LEFT JOIN best b USING (id) WHERE r.grade IS NOT NULL GROUP BY 1"""
    grades = set(db.execute(query))
    assert len(grades) > 1
    assert {(row[0], row[1], row[3]) for row in page["labels"]} >= grades
    assert {tuple(row[:3]) for row in page["sources"]} >= grades
    assert page["headings"].count("Documents by grade_score") == 2
    query = "SELECT count(*) FROM best_decisions WHERE reason = %s"
    assert binned(page) == [db.execute(query, [r]).fetchone()[0] for r in ("kept", "ranked_low")]
    assert sides(page) == {("removed", "below"), ("kept", "above")}
    assert [row[0] for row in page["copies"]] == ["1", "2", "3"]
    assert page["warnings"] == []


def test_focus_and_losses_that_changed_since(docs, db, view):
    db.execute("""
        CREATE TABLE losses AS
        SELECT id, int4range(0, 6) AS span, id::float8 AS loss, id < 10 AS correct FROM docs;
        SELECT curate.focus('docs', 'losses', 'focused');
        UPDATE losses SET loss = 0 WHERE id = 30""")
    page = view("focused")
    query = "SELECT count(*) FROM curate.fact_decisions('focused') WHERE reason = 'chosen'"
    (chosen,) = db.execute(query).fetchone()
    assert 0 < chosen < 42
    assert binned(page) == [chosen, 42 - chosen]
    assert set(page["marked"]) == {"plants"}
    assert "earlier state of" in page["warnings"][0]


def test_a_full_disk_leaves_the_earlier_page(docs, db, command):
    db.execute("SELECT curate.dedup('docs', 'single')")
    Path("report.html").write_text("earlier")
    process = command.start(
        *("report", "single", "report.html"),
        stderr=subprocess.PIPE,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert b"report.html: File too large" in process.communicate()[1]
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"report.html": "earlier"}


def test_an_operation_that_the_report_has_never_heard_of(docs, db, command):
    db.execute("""
        CREATE FUNCTION curate_internal.halve_describe(job curate_internal.job)
            RETURNS curate_internal.description LANGUAGE plpgsql AS $$
        DECLARE
            description curate_internal.description;
        BEGIN
            description.effects := ARRAY[
                curate_internal.new_effect('drops_rows'),
                curate_internal.new_effect('adds_column', '{colour}', 'hue'),
                curate_internal.new_effect('removes_lines', '{struck}')];
            RETURN description;
        END $$;
        CREATE FUNCTION curate_internal.halve_judge(
            job curate_internal.job, outcome curate_internal.outcome, destination text)
            RETURNS curate_internal.outcome LANGUAGE plpgsql AS $$
        BEGIN
            outcome.decisions := curate_internal.create_table_as(destination, $q$
                SELECT id, id < 21 AS kept, id::float8 AS score,
                       CASE WHEN id < 21 THEN 'kept' ELSE 'late' END AS reason,
                       curate.text_hash(text), ARRAY['own'] AS rules, 'plain' AS colour,
                       '{[2,3)}'::int4multirange AS struck, 'no ranges' AS masked_spans
                FROM public.docs$q$);
            outcome.summary := '{"pages_in": 8, "pages_out": 2, "mood": "fine"}';
            RETURN outcome;
        END $$;
        SELECT curate_internal.run('halve', 'docs', 'half', 'id', 'text', false, NULL, '{}')""")
    command("report", "half", "report.html")
    page = Path("report.html").read_text()
    for part in (
        "Pages kept <b>2<",
        "<del>buy cheap shoes",
        "Documents by hue",
        "What each rule costs",
        "colour <bdi>plain",
        "fine",
    ):
        assert part in page
    assert "exported 21 rows" in command("export", "half", "a.jsonl")


def test_the_sources_of_a_long_chain_fit_the_page(db, view):
    db.execute("""CREATE TABLE s0 AS SELECT n AS id, 'page ' || n AS text, 'web' || n % 2 AS source
                  FROM generate_series(1, 200) n""")
    for n in range(8):
        db.execute("SELECT curate.sample(%s, %s, keep => 0.8)", [f"s{n}", f"s{n + 1}"])
    page = view("s8")
    assert (len(page["sources"][0]), page["scrolls"], page["overflows"]) == (14, False, False)
