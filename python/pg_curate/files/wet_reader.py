"""Common Crawl's WET files: WARC archives of the text of web pages."""

from functools import lru_cache
from typing import Any

from warcio.recordloader import ArcWarcRecordLoader
from warcio.statusandheaders import StatusAndHeadersParserException

from pg_curate.files.records import MAX_RECORD_CHARS, TOO_LONG, Bad, Entries, Record
from pg_curate.files.streams import MARK_INVALID

_PAGES = "holds pages as they were fetched, not their text; load the crawl's WET files instead"


def read_wet(stream: Any, encoding: str) -> Entries:
    # warcio's iterator would take a truncated archive for a whole one, and is slower.
    parse = ArcWarcRecordLoader().warc_parser.parse
    starts = filter(bytes.strip, iter(lambda: stream.readline(1000), b""))
    for number, start in enumerate(starts, 1):
        try:
            record = _fields(parse(stream, start).headers)
        except StatusAndHeadersParserException:
            yield number, Bad("expected the start of a WARC record", last=True)
            return
        kind, length = record.pop("type", None), record.pop("content_length", "")
        if kind in ("request", "response"):
            yield number, Bad(_PAGES, fatal=True)
            return
        size = int(length) if length.isdecimal() and len(length) < 19 else -1
        if size >= MAX_RECORD_CHARS:
            yield number, Bad(TOO_LONG)
            stream.seek(size, 1)
            continue
        body = stream.read(max(size, 0))
        if len(body) != size or stream.readline(1000).strip():
            yield number, Bad("the record is not as long as its header says", last=True)
            return
        if kind in ("conversion", "resource"):
            yield number, {"text": body.decode(encoding, MARK_INVALID), **record}


def _fields(headers: list[tuple[str, str]]) -> Record:
    fields: Record = {}
    for header, value in headers:
        name = _name(header)
        fields[name] = f"{fields[name]}, {value}" if name in fields else value
    return fields


@lru_cache
def _name(header: str) -> str:
    """Name WARC-Target-URI "url", WARC-Record-ID "record_id", and so on."""
    name = header.lower().removeprefix("warc-").replace("-", "_")
    return {"target_uri": "url", "text": "warc_text"}.get(name, name)
