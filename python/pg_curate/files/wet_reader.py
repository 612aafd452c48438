"""Common Crawl's WET files: WARC archives of the text of web pages."""

from typing import Any

from warcio.archiveiterator import WARCIterator
from warcio.exceptions import ArchiveLoadFailed

from pg_curate.files.records import MAX_RECORD_CHARS, TOO_LONG, Bad, Entries, Record
from pg_curate.files.streams import MARK_INVALID

_PAGES = "holds pages as they were fetched, not their text; load the crawl's WET files instead"


def read_wet(stream: Any, encoding: str) -> Entries:
    archive = WARCIterator(stream, no_record_parse=True, block_size=1 << 16)
    number = 0
    try:
        for number, record in enumerate(archive, 1):
            if record.rec_type in ("request", "response"):
                yield number, Bad(_PAGES, fatal=True)
                return
            if (record.length or 0) >= MAX_RECORD_CHARS:
                yield number, Bad(TOO_LONG)
                continue
            body = record.raw_stream.read(record.length or 0)
            archive.read_to_end()
            stated = record.rec_headers.get_header("Content-Length", "")
            if not stated.isdigit() or len(body) != record.length or archive.err_count:
                yield number, Bad("the record is not as long as its header says", last=True)
                return
            if record.rec_type in ("conversion", "resource"):
                text = body.decode(encoding, MARK_INVALID)
                yield number, {"text": text, **_fields(record.rec_headers.headers)}
    except ArchiveLoadFailed as error:
        yield number + 1, Bad(f"invalid WARC ({str(error).strip():.100})", last=True)
    else:
        stream.read(1)  # warcio takes a truncated archive's error for the end. This raises it.


def _fields(headers: list[tuple[str, str]]) -> Record:
    """Name WARC-Target-URI "url", WARC-Record-ID "record_id", and so on."""
    fields: Record = {}
    for header, value in headers:
        name = header.lower().removeprefix("warc-").replace("-", "_")
        if name not in ("type", "content_length"):
            name = {"target_uri": "url", "text": header}.get(name, name)
            fields[name] = f"{fields[name]}, {value}" if name in fields else value
    return fields
