"""The main text of a web page, as resiliparse or trafilatura finds it."""

import codecs
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache

from pg_curate.files.records import Bad, Page, ReadOptions, Record, repair
from pg_curate.files.streams import MARK_INVALID

MAX_PAGE_BYTES = 20_000_000

_CHARSET = re.compile(r"""(?i)charset=["']?([\w:.-]+)""")
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")


def looks_like_html(head: bytes) -> bool:
    return bool(re.match(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html[\s>])", head))


def page(content: bytes, content_type: str, fields: Record, options: ReadOptions) -> Page | Bad:
    """Return a page's record. Without an extractor in `options`, its text is left empty."""
    url = fields.get("url", "")
    if len(content) > MAX_PAGE_BYTES:
        return Bad(f"the page has more than {MAX_PAGE_BYTES:,} bytes", url)
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not (wide or options.encoding) and len(_CONTROL.findall(content, 0, 1000)) > 20:
        return Bad("the page is binary, or compressed in a way that cannot be read", url)
    if options.extractor is None:
        return Page(text="", **fields)
    extract = _extractor(options.extractor)
    html = _decoded(content, content_type, options.encoding or ("utf-16" if wide else None))
    try:
        return Page(text=extract(html), **fields)
    except Exception as error:  # Neither library says what it may raise.
        return Bad(f"cannot extract the page's text: {error}", url)


def _decoded(content: bytes, content_type: str, encoding: str | None) -> str:
    from resiliparse.parse.encoding import detect_encoding, map_encoding_to_html5

    if encoding is None:
        # A page that was saved as UTF-8 often still names the encoding that it once had.
        if not (b"\x1b" in content and content.isascii()):  # ISO-2022-JP is valid UTF-8 too.
            with suppress(UnicodeDecodeError):
                return content.decode().removeprefix("\ufeff")
        named = _CHARSET.search(content_type)
        encoding = map_encoding_to_html5(named[1], fallback_utf8=False) if named else None
    chosen = encoding or str(detect_encoding(content, from_html_meta=True))
    return str(repair(content.decode(chosen, MARK_INVALID)))


@cache
def _extractor(name: str) -> Callable[[str], str]:
    if name == "trafilatura":
        import trafilatura

        return lambda html: trafilatura.extract(html) or ""

    from pg_curate.files.main_text import extract

    return extract
