"""WARC archives: of web pages as they were fetched, or of their text, as Common Crawl's WET."""

import io
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from warcio.archiveiterator import WARCIterator
from warcio.exceptions import ArchiveLoadFailed
from warcio.recordloader import ArcWarcRecord
from warcio.statusandheaders import StatusAndHeadersParser

from pg_curate.console import counted
from pg_curate.files import pages
from pg_curate.files.records import MAX_RECORD_CHARS, TOO_LONG, Bad, Entries, ReadOptions, Record
from pg_curate.files.streams import MARK_INVALID

_DOCUMENTS = ("response", "resource", "conversion", "continuation")
_HTML = ("text/html", "application/xhtml+xml")
_MAX_LINE_BYTES = 1 << 20
_HTTP = StatusAndHeadersParser([], verify=False)

_Block = tuple[Record, bytes]
"""A record's headers and its content."""


class _Archive(WARCIterator):  # type: ignore[misc]
    # warcio prints this about a wrong length, and goes on. `err_count` tells of it.
    INC_RECORD = ""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        super().__init__(stream, no_record_parse=True)
        self.reader = _Unpacked(stream)


class _Unpacked:
    """Stands in for warcio's buffer, which is slow, and takes a cut archive for a whole one."""

    decompressor = None

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream

    def read(self, size: int) -> bytes:
        try:
            return self._stream.read(size)
        except EOFError as error:
            raise OSError(error) from None

    def readline(self) -> bytes:
        try:
            return self._stream.readline(_MAX_LINE_BYTES)
        except EOFError as error:
            raise OSError(error) from None

    def rem_length(self) -> int:
        return 0

    def close_decompressor(self) -> None:
        pass


def read_warc(stream: io.BufferedIOBase, options: ReadOptions, notes: list[str]) -> Entries:
    others: Counter[str] = Counter()
    for number, block in _joined(_blocks(stream)):
        entry = block if isinstance(block, Bad) else _document(*block, options)
        if isinstance(entry, str):
            others[entry] += 1
        else:
            yield number, entry
    if others:
        kinds = ", ".join(f"{count:,} {kind:.40}" for kind, count in others.most_common(5))
        notes.append(f"left out {counted(others.total(), 'record')} other than pages ({kinds})")


def _blocks(stream: io.BufferedIOBase) -> Iterator[tuple[int, _Block | Bad]]:
    archive = _Archive(stream)
    number = 0
    try:
        for number, record in enumerate(archive, 1):
            fields = _fields(record.rec_headers.headers)
            sized = fields.pop("content_length", "").isdecimal()
            wanted = record.rec_type in _DOCUMENTS
            fits = sized and record.length < MAX_RECORD_CHARS
            content = record.raw_stream.read() if wanted and fits else b""
            if sized:
                archive.read_to_end()
            if not sized or archive.err_count or record.raw_stream.tell() != record.length:
                yield number, Bad("the record is not as long as its header says", last=True)
                return
            if wanted:
                yield number, (fields, content) if fits else Bad(TOO_LONG, fields.get("url", ""))
    except ArchiveLoadFailed:
        yield number + 1, Bad("expected the start of a WARC record", last=True)


def _joined(blocks: Iterator[tuple[int, _Block | Bad]]) -> Iterator[tuple[int, _Block | Bad]]:
    """Put together the records that were written in segments."""
    begun: dict[str, tuple[int, Record, list[bytes]]] = {}
    for number, block in blocks:
        if isinstance(block, Bad) or "segment_number" not in block[0]:
            yield number, block
            continue
        fields, content = block
        origin = fields.get("segment_origin_id") or fields.get("record_id", "")
        start, first, parts = begun.setdefault(origin, (number, fields, []))
        parts.append(content)
        if fields.get("segment_total_length") == str(sum(map(len, parts))):
            del begun[origin], first["segment_number"]
            yield start, (first, b"".join(parts))
    for start, first, _ in begun.values():
        yield start, Bad("some of the record's segments are not in this file", first.get("url", ""))


def _document(fields: Record, content: bytes, options: ReadOptions) -> Record | Bad | str:
    """Return a record's row, or else what kind of thing it holds."""
    kind, declared = fields.pop("type"), fields.get("content_type", "")
    if kind == "continuation":
        return Bad("the record continues one that is not in this file", fields.get("url", ""))
    http = None
    if kind == "response" and content.startswith(b"HTTP/"):
        http = _HTTP.parse(stream := io.BytesIO(content))
        if http.get_statuscode() != "200":
            return f"of status {http.get_statuscode()}"
        declared = fields["content_type"] = http.get_header("Content-Type", "")
    elif kind == "response" and declared.startswith("application/http"):
        return Bad("the record holds no HTTP response", fields.get("url", ""))
    # Servers often name the wrong type, so a crawler's own finding comes first.
    found = kind != "conversion" and fields.get("identified_payload_type")
    media = (found or declared).partition(";")[0].strip().lower()
    if http and media in (*_HTML, ""):
        payload = ArcWarcRecord("warc", kind, None, stream, http, None, None).content_stream()
        content = payload.read(pages.MAX_PAGE_BYTES + 1)
    if media in _HTML or (not media and pages.looks_like_html(content)):
        return pages.page(content, declared, fields, options)
    # wget stores its log as a resource, and a response of plain text is mostly a robots.txt.
    logged = fields.get("url", "").startswith("metadata:")
    if kind == "conversion" or (kind == "resource" and media in ("text/plain", "") and not logged):
        return {"text": content.decode(options.encoding or "utf-8", MARK_INVALID), **fields}
    return media or "of no type"


def _fields(headers: list[tuple[str, Any]]) -> Record:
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
