"""`pg-curate load` of a WARC archive, beside its extractor alone: on that file, and in memory."""

import io
import tempfile
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import trafilatura
from fastwarc.warc import ArchiveIterator, WarcRecordType
from resiliparse.extract.html2text import extract_plain_text
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from bench.common import best_time, in_turns, print_table, read_rows, start_server
from bench.speed._loading import load, time_load
from bench.speed.shared import rate, require_same
from pg_curate.files import main_text

Extractor = Callable[[str], str | None]

# Each has its extractor, and how many copies of the pages take it a second or two.
EXTRACTORS: dict[str, tuple[Extractor, int]] = {
    "resiliparse": (partial(extract_plain_text, main_content=True), 12),
    "trafilatura": (trafilatura.extract, 2),
}


def write_archive(path: Path, pages: list[bytes]) -> None:
    with path.open("wb") as file:
        archive = WARCWriter(file, gzip=path.suffix == ".gz")
        for number, page in enumerate(pages):
            http = StatusAndHeaders("200 OK", [("Content-Type", "text/html")], "HTTP/1.1")
            url, content = f"https://example.org/{number}", io.BytesIO(page)
            record = archive.create_warc_record(url, "response", content, http_headers=http)
            archive.write_record(record)


def extract_all(extract: Extractor, pages: Iterable[bytes]) -> list[str | None]:
    return [extract(page.decode()) for page in pages]


def extract_archive(extract: Extractor, path: str) -> list[str | None]:
    """FastWARC is the reader that comes with Resiliparse."""
    with open(path, "rb") as file:
        records = ArchiveIterator(file, record_types=WarcRecordType.response)
        return extract_all(extract, (record.reader.read() for record in records))


def main(quick: bool) -> None:
    distinct = [row["html"].encode() for row in read_rows("corpora/pages")]
    results = []
    with start_server() as server, server.connect() as db, tempfile.TemporaryDirectory() as folder:
        for name, (extract, copies) in EXTRACTORS.items():
            pages = distinct[:3] if quick else distinct * copies
            size = sum(map(len, pages)) / 1e6
            for kind, ending in ("WARC", ""), ("WARC, gzip", ".gz"):
                call = [f"{folder}/a.warc{ending}", "--extractor", name]
                write_archive(Path(call[0]), pages)
                alone = partial(extract_archive, extract, call[0])
                in_memory = partial(extract_all, extract, pages)
                db.execute("DROP TABLE IF EXISTS docs")
                load(server, call)
                texts = [text for (text,) in db.execute("SELECT text FROM docs ORDER BY id")]
                ours = main_text.extract if name == "resiliparse" else extract
                require_same(name, texts, extract_archive(ours, call[0]))
                timers = [partial(time_load, server, db, call)]
                timers += [partial(best_time, control, 1) for control in (alone, in_memory)]
                times = in_turns(timers, 1 if quick or name == "trafilatura" else 3)
                ratios = (f"{times[0] / time:.2f}×" for time in times[1:])
                results.append((name, kind, *(rate(size, time) for time in times), *ratios))

    header = ["Extractor", "File", "`load` (MB/s)", "Alone, same file (MB/s)"]
    header += ["Alone, in memory (MB/s)", "Time against same file", "Time against in memory"]
    print_table("Loading pages, in MB of HTML", header, results)
