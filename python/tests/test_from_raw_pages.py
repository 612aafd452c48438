"""The whole way from a crawl to an export, in which every step has something to do."""

import io
import json
import random
import re
import shlex
from collections import Counter
from pathlib import Path

import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import BufferWARCWriter

from pg_curate.files.streams import zstd
from support.classifiers import keyword_model
from support.server import ROOT
from support.sql import column, rows

pytest.importorskip("resiliparse")

ENGLISH = ["the", "of", "and", "to", "with", "that"]
GERMAN = ["der", "von", "und", "mit", "ist", "das"]
NOUNS = [a + b + c for a in ("ma", "lo", "pin", "sur", "tel") for b in "bdgkmrst" for c in "aeiou"]
QUESTION = "Which gas do green plants take from the air when they make sugar in bright sunlight?"
ADDRESS = "maria.keller@fastmail.com"

CHAIN = """
SELECT * FROM curate.classify('pages', 'languages', 'tagged', column_name => 'lang');
SELECT * FROM curate.filter('tagged', 'good', presets => '{any_language}',
                            only_where => $$source = 'web'$$);
SELECT * FROM curate.dedup('good', 'single', similarity => 0.8);
SELECT * FROM curate.redact('single', 'safe');
SELECT * FROM curate.decontaminate('safe', 'bench', 'fair');
SELECT * FROM curate.uce_filter('fair', 'bench', 'close', keep => 0.5,
                                only_where => $$lang = 'en'$$);
SELECT * FROM curate.classify('close', 'quality', 'rated', column_name => 'quality',
                              score_label => 'hq');
SELECT * FROM curate.keep_best('rated', 'best', by_column => 'quality_score', keep => 0.6,
                               max_copies => 4);
"""


def article(name, small_words=ENGLISH, merit=20, extra=""):
    """Paragraphs that pass the rules. Of 20 keywords, `merit` are the one that means quality."""
    rng = random.Random(name)
    keywords = ["river"] * merit + ["casino"] * (20 - merit)
    sentences = [
        " ".join(f"{small} {rng.choice(NOUNS)}" for small in rng.sample(small_words, 5))
        + f" {keyword} {rng.choice(NOUNS)}."
        for keyword in keywords
    ]
    return [" ".join(sentences[n : n + 4]) for n in range(0, 20, 4)] + [extra] * bool(extra)


def crawl():
    """Each page's address and paragraphs."""
    contact = f"Write to {ADDRESS} with any question about the article."
    pages = {f"en/{n}": article(n, merit=n, extra=contact) for n in range(21)}
    pages["de/0"] = article("de", GERMAN, extra=contact)
    pages["copy"] = [*pages["en/20"], "The page was last changed in the spring of that year."]
    pages["leak"] = article("leak", extra=QUESTION)
    pages["short"] = ["Welcome to the river of the day, and to nothing else at all."]
    urls = {f"https://example.org/{name}": paragraphs for name, paragraphs in pages.items()}
    return urls | {"https://spam.example/spam": article("spam", merit=0)}


@pytest.fixture(autouse=True)
def _files(write):
    for number in range(2):
        writer = BufferWARCWriter(gzip=True)
        for url, paragraphs in list(crawl().items())[number::2]:
            body = "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
            html = f"<html><body><nav><a href=/>Home</a></nav><article>{body}</article></html>"
            headers = StatusAndHeaders("200 OK", [("Content-Type", "text/html")], "HTTP/1.1")
            writer.write_record(
                writer.create_warc_record(
                    url, "response", io.BytesIO(html.encode()), http_headers=headers
                )
            )
        write(f"crawl/{number}.warc.gz", writer.get_contents())
    write("arc_easy.jsonl", [{"id": "q1", "question": QUESTION, "choices": ["air", "soil"]}])
    write("lid.176.ftz", keyword_model(en="the", de="der"))
    write("quality.bin", keyword_model(hq="river", lq="casino"))


def dropped(db, output):
    query = f"""SELECT split_part(meta ->> 'url', '/', 4) FROM {output}_decisions
                JOIN pages USING (id) WHERE NOT kept ORDER BY 1"""
    return column(db, query)


def check_export(records, db):
    """The records are the best rows, with their copies, and have nothing private."""
    assert all(ADDRESS not in json.dumps(record) for record in records)
    assert all("Write to" in record["text"] and "Home" not in record["text"] for record in records)
    copies = Counter(record["meta"]["url"] for record in records)
    ranked = rows(db, "SELECT meta ->> 'url', quality_score FROM rated ORDER BY 2 DESC")
    kept = [score for url, score in ranked if url in copies]
    assert min(kept) >= max(score for url, score in ranked if url not in copies)
    assert len(kept) == pytest.approx(0.6 * len(ranked), abs=1)
    assert (max(copies.values()), min(copies.values())) == (4, 1)


def test_every_operation_in_one_chain(command, db, write):
    command("load", "pages", "crawl/*.warc.gz", "--set", "source=web", "--jobs", 2)
    write("bench.jsonl", [{"text": f"{QUESTION} {' '.join(NOUNS[:50])}", "question": QUESTION}])
    command("load", "bench", "bench.jsonl")
    command("load-classifier", "languages", "lid.176.ftz")
    command("load-classifier", "quality", "quality.bin")
    db.execute(CHAIN)
    assert dropped(db, "good") == ["short"]
    assert dropped(db, "single") in (["copy"], ["en"])
    assert dropped(db, "fair") == ["leak"]
    assert 9 <= dropped(db, "close").count("en") <= 12
    foreign = "SELECT split_part(meta ->> 'url', '/', 4) FROM close WHERE lang <> 'en'"
    assert column(db, foreign) == ["de"]

    command("export", "best", "best.jsonl")
    check_export([json.loads(line) for line in Path("best.jsonl").read_text().splitlines()], db)
    command("report", "best", "best.html")
    assert ADDRESS not in Path("best.html").read_text()

    write("quality.bin", keyword_model(hq="casino", lq="river"))
    command("load-classifier", "quality", "quality.bin", "--replace")
    assert "quality" in command.fails("export", "best", "again.jsonl")


def test_the_tutorial(command, db):
    db.execute("DROP EXTENSION pg_curate")
    page = (ROOT / "docs/tutorial.md").read_text()
    for language, block in re.findall(r"^```(sql|sh)\n(.*?)^```", page, re.M | re.S):
        if language == "sql":
            db.execute(block)
        else:
            for line in block.splitlines():
                command(*shlex.split(line)[1:])
    assert dropped(db, "good") == ["de", "short", "spam"]
    assert dropped(db, "single") in (["copy"], ["en"])
    assert dropped(db, "fair") == ["leak"]
    lines = b"".join(zstd.decompress(path.read_bytes()) for path in Path().glob("best*.zst"))
    check_export([json.loads(line) for line in lines.splitlines()], db)
