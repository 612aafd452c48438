"""WARC archives, Common Crawl's WET files, and pages of HTML."""

import gzip
import io
import json
import random
from collections import Counter

import pytest
from warcio.warcwriter import BufferWARCWriter

from pg_curate.files.reader import Reader
from pg_curate.files.records import Bad

pytest.importorskip("resiliparse")

TEXT = "Le café du port ouvre à l'aube, et les pêcheurs s'y retrouvent avant la marée."
PAGE = (
    "<!DOCTYPE html><html><head><script>track()</script></head><body><nav><a href=/>Home</a></nav>"
    "<article><p>{}</p></article><footer>Contact</footer></body></html>"
)
HTML = PAGE.format(TEXT)


def read(path):
    with Reader(path) as reader:
        return [entry for _, entry in reader]


def record(kind, content, **headers):
    fields = {"WARC-Type": kind, "WARC-Target-URI": "<http://a.example/>"}
    fields |= {name.replace("_", "-"): value for name, value in headers.items()}
    lines = [f"{name}: {value}" for name, value in fields.items()]
    head = "\r\n".join(["WARC/1.1", *lines, f"Content-Length: {len(content)}"])
    return head.encode() + b"\r\n\r\n" + content + b"\r\n\r\n"


def http(content, *headers, status="200 OK", kind="text/html"):
    head = "\r\n".join([f"HTTP/1.1 {status}", f"Content-Type: {kind}", *headers])
    return head.encode() + b"\r\n\r\n" + content


def response(*arguments, **options):
    return record("response", http(*arguments, **options), Content_Type="application/http")


def chunked(data):
    return b"".join(b"%x\r\n%s\r\n" % (len(part), part) for part in (data[:9], data[9:], b""))


def segments(kind, content, **headers):
    first = record(kind, content[:40], WARC_Record_ID="<a>", WARC_Segment_Number=1, **headers)
    return first, record(
        "continuation",
        content[40:],
        WARC_Segment_Origin_ID="<a>",
        WARC_Segment_Number=2,
        WARC_Segment_Total_Length=len(content),
    )


UTF8 = HTML.encode()
ARCHIVED = {
    "response": response(UTF8),
    "resource": record("resource", UTF8, Content_Type="text/html"),
    "resource of no type": record("resource", UTF8),
    "charset in the header": response(HTML.encode("cp1252"), kind="text/html; charset=ISO-8859-1"),
    "charset in the page": response(b"<meta charset=macintosh>" + HTML.encode("mac_roman")),
    "stale charset": response(UTF8, kind="text/html; charset=ISO-8859-1"),
    "utf-16": response(HTML.encode("utf-16")),
    "compressed chunks": response(
        chunked(gzip.compress(UTF8)), "Content-Encoding: gzip", "Transfer-Encoding: chunked"
    ),
    "page in segments": b"".join(segments("response", http(UTF8))),
    "text in segments": b"".join(segments("conversion", TEXT.encode())),
}


@pytest.mark.parametrize("how", ARCHIVED)
def test_an_archived_page_gives_its_main_text(write, how):
    (page,) = read(write("a.warc.gz", gzip.compress(ARCHIVED[how])))
    assert (page["text"], page["url"]) == (TEXT, "http://a.example/")


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_crawl_gives_a_row_for_each_page(command, write, table, jobs):
    crawl = [
        record("request", b"GET / HTTP/1.1\r\n\r\n"),
        record("response", http(UTF8), WARC_Date="2024-05-06T07:08:09Z"),
        response(PAGE.format("Not found, sorry.").encode(), status="404 Not Found"),
        response(b"\x89PNG", kind="image/png"),
        response(b"User-agent: *", kind="text/plain"),
        response(PAGE.format("").encode()),
    ]
    for name in "in/a.warc", "in/b.warc":
        write(name, b"".join(crawl))
    said = command("load", "docs", "in", "--column", "url", "--jobs", jobs)
    assert "3 records other than pages (1 of status 404, 1 image/png, 1 text/plain)" in said
    assert "left out 2 pages without a main text" in said
    meta = {"date": "2024-05-06T07:08:09Z", "content_type": "text/html"}
    assert table() == [(number, TEXT, meta, "http://a.example/") for number in (1, 3)]


def test_a_folder_of_pages(command, write, table):
    for name in "in/dev/a.html", "in/test/b.htm":
        write(name, HTML)
    write("in/robots.txt", "User-agent: *")
    command("load", "docs", "in")
    assert table() == [(1, TEXT, {"url": "in/dev/a.html"}), (2, TEXT, {"url": "in/test/b.htm"})]
    command("load", "source", "in/dev/a.html", "--split", "file")
    assert table("source") == [(1, HTML, {})]


@pytest.fixture
def articles(command, write, table, shared_data):
    """Load the labelled pages, and return each with the text that it was given."""
    with gzip.open(shared_data / "corpora/pages.jsonl.gz") as lines:
        pages = list(map(json.loads, lines))

    def load(*options):
        path = write("a.warc", b"".join(response(page["html"].encode()) for page in pages))
        command("load", "docs", path, *options)
        return [(page, row[1]) for page, row in zip(pages, table(columns="id, text"), strict=True)]

    return load


def test_trafilaturas_text_is_its_own(articles):
    extract = pytest.importorskip("trafilatura").extract
    for page, text in articles("--extractor", "trafilatura"):
        assert text == extract(page["html"])


def test_the_default_keeps_all_that_resiliparse_does_and_adds_mostly_article(articles):
    from resiliparse.extract.html2text import extract_plain_text

    added = right = 0
    for page, text in articles():
        theirs = extract_plain_text(page["html"], main_content=True)
        rest = iter(text)
        assert all(character in rest for character in "".join(theirs.split()))
        ours, theirs, label = (Counter(each.split()) for each in (text, theirs, page["text"]))
        added += (ours - theirs).total()
        right += ((ours & label) - theirs).total()
    assert right > added / 2


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("<p>It is <span>−</span>40 degrees", "It is −40 degrees"),
        ("<p>It is <span> &minus;</span>40, or <b>&#x20AC;</b>5", "It is −40, or €5"),
        ("<p><b>不</b>是", "不是"),
        ("<p><i>x</i> ≠ <i>y</i>, <b>où</b> <b>n&eacute;</b>", "x ≠ y, où né"),
        ("<p><i>\ue001</i>Icons<i>&#xf101;</i> go<a href=#a>¶</a>", "Icons go"),
        ("<p>On <time>3 May</time>, in <a rel=tag href=/>Rome</a>.", "On 3 May, in Rome."),
        ("<p><a itemprop=author>Ann</a> wrote <a hidden>spam</a>it.", "Ann wrote it."),
        ("<p><time>3 May</time></p><p><a rel=next href=/>Next</a></p><p>Tea", "Tea"),
        ('<section id="related-work"><h2>2. Related work</h2><p>Tea', "2. Related work\n\nTea"),
        (
            '<div><p>Ask <code class="email">&lt;<a class="email" href=/>a@b.org</a>&gt;</code>.'
            '<p><a class="email" href=/>Send to a friend</a> <b>Tea</b>',
            "Ask <a@b.org>.\n\nTea",
        ),
        ('<h2 id="cookie"><code>Cookie</code></h2>', "Cookie"),
        ('<p>Tea</p><section id="cookie"><h2>We value your privacy</h2>', "Tea"),
    ],
)
def test_no_part_of_the_prose_is_taken_for_boilerplate(write, body, text):
    (page,) = read(write("a.html", f"<html><body>{body}".encode()))
    assert page["text"] == text


@pytest.mark.parametrize("empty", ['<a id="top"/>', "<title/>", '<script src="a.js" />', "<nav/>"])
def test_an_empty_element_of_xhtml_holds_nothing(write, empty):
    prose = '<p>Boil<br/>water.</p>\n<p><a href="/">Wait</a>.</p>'
    sections = "".join(f"<div><div><h2>{empty}Tea {n}</h2></div>\n{prose}</div>" for n in range(2))
    html = f"""<?xml version="1.0"?><html xmlns="http://www.w3.org/1999/xhtml"><body>
        <script>add('<script/>', "code")</script>{"<div>" * 4}{sections}{"</div>" * 4}"""
    (page,) = read(write("a.html", html.encode()))
    assert page["text"] == "\n\n".join(f"Tea {n}\n\nBoil\nwater.\n\nWait." for n in range(2))


@pytest.mark.parametrize("depth", range(5))
def test_lists_of_prose_stay_at_any_depth_and_menus_go(write, depth):
    body = (
        "<ul><li><a href=/>Home</a> | <li><a href=/a>About us</a></ul><ul class=menu><li>Shop</ul>"
        "<ul><li>Boil water.<ul><li>Wait.</ul></ul><p>Then:</p>"
        "<ul><li>Warm <a href=/p>the brown pot</a><li><a href=/m>Fresh milk</a> is best.</ul>"
    )
    (page,) = read(write("a.html", "<html><body>" + "<div>" * depth + body))
    assert page["text"] == (
        "  • Boil water.\n    • Wait.\n\nThen:\n\n  • Warm the brown pot\n  • Fresh milk is best."
    )


UNREADABLE = {
    "compressed in a way": response(random.Random(6).randbytes(2000), "Content-Encoding: zstd"),
    "has more than": response(gzip.compress(bytes(21_000_000), 1), "Content-Encoding: gzip"),
    "nested more than": response(b"<b>" * 9000),
    "no HTTP response": record("response", UTF8, Content_Type="application/http"),
    "segments are not in this file": segments("conversion", TEXT.encode())[0],
}


@pytest.mark.parametrize("problem", UNREADABLE)
def test_a_page_that_cannot_be_read(command, write, table, problem):
    path = write("a.warc", UNREADABLE[problem] + response(UTF8))
    assert problem in command.fails("load", "docs", path).partition("record 1: ")[2]
    command("load", "docs", path, "--skip-bad")
    assert table(columns="text") == [(TEXT,)]
    assert table("docs_rejects", "line, content") == [(1, "http://a.example/")]


def test_any_damage_gives_records_or_their_problems(write):
    rng, whole = random.Random(7), b"".join(ARCHIVED.values())
    problems = set()
    for _ in range(500):
        damaged = bytearray(whole)
        for _ in range(3):
            at = rng.randrange(len(damaged))
            damaged[at : at + rng.randrange(3)] = rng.choices(b"\r\n :-0\xff", k=rng.randrange(3))
        for entry in read(write("a.warc", bytes(damaged))):
            problems.add(entry.problem if isinstance(entry, Bad) else type(entry["text"]))
    assert {str, "the record is not as long as its header says"} <= problems


def wet(packed=True):
    writer = BufferWARCWriter(gzip=packed)
    writer.write_record(writer.create_warcinfo_record("a.wet", {"operator": "nobody"}))
    for number in range(2):
        record = writer.create_warc_record(
            f"https://example.org/{number}",
            "conversion",
            io.BytesIO(f"Café\nWARC/1.0\n\n{number}".encode()),
            warc_headers_dict={"WARC-Identified-Content-Language": "fra"},
        )
        writer.write_record(record)
    return writer.get_contents()


@pytest.mark.parametrize(
    ("name", "content"),
    [("a.warc.wet.gz", wet()), ("a.wet", wet(False)), ("a", gzip.compress(wet(False)))],
    ids=["members", "plain", "packed whole"],
)
def test_wet(command, write, table, name, content):
    command("load", "docs", write(name, content))
    assert table(columns="text, meta->>'url', meta->>'identified_content_language'") == [
        (f"Café\nWARC/1.0\n\n{n}", f"https://example.org/{n}", "fra") for n in range(2)
    ]


def test_a_cut_wet_file_never_gives_part_of_a_text(write):
    plain = wet(False)
    whole = read(write("a.wet", plain))
    ends = {
        n + 1
        for n in range(len(plain))
        if plain[n + 1 :].lstrip(b"\r\n")[:10] in (b"WARC/1.0\r\n", b"")
    }
    for size in range(1, len(plain)):
        found = read(write("a.wet", plain[:size]))
        if size not in ends or (found and isinstance(found[-1], Bad)):
            assert isinstance(found.pop(), Bad), plain[:size]
        assert found == whole[: len(found)]
    packed = gzip.compress(plain)
    for size in range(10, len(packed)):
        assert isinstance(read(write("a.wet.gz", packed[:size]))[-1], Bad)


@pytest.mark.parametrize("attribute", ['class="email" ', 'class="section" id="a" '])
def test_text_that_looks_like_attributes_loads(write, attribute):
    (page,) = read(write("a.html", "<html><body><p>" + attribute * 100_000))
    assert page["text"].count("class=") == 100_000


def test_a_page_of_many_lists_loads(write):
    (page,) = read(write("a.html", "<html><body>" + "<ul><li>tea</ul>" * 5000))
    assert page["text"].count("tea") == 5000
