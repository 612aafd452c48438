"""Resiliparse's main text of a page, with the prose that its rules would take for boilerplate.

Most of the page is prepared as a string, since visiting all its nodes from Python takes longer
than the extraction. The patterns may match in a script or an attribute too, so they add no
quote and remove no text.
"""

import re
import unicodedata
from collections.abc import Iterable
from html import unescape
from typing import Any

from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.html import HTMLTree

# Extraction takes time with the square of the depth. Browsers stop nesting at 512.
_MAX_DEPTH = 2000
_FEW_TAGS = 4 * _MAX_DEPTH

_XHTML = "http://www.w3.org/1999/xhtml"
# A script's own strings may hold "<script/>", and an end tag there would end it.
_EMPTY_ELEMENT = re.compile(r"""<(?!br\b)(?!(?<=["']<)script)(\w++)(?:\s[^<>]*+(?<=["'\s]/)|/)>""")
_ADDRESS = re.compile(
    r"""class="email" (?=[^<>]{0,300}+> (?:&lt;)?+ (?:<a\s[^<>]{0,300}+>)?+ [^<@\s]{1,64}+@)""",
    re.VERBOSE,
)
_SHORT_TEXT = re.compile(
    r""">(?=[^<]) \s*+ (?=[^<]?(?:&|[^\0-~]))
    ((?:&\#?\w++;?|[^<\s]){1,2}+) \s*+ (?=<|\Z)""",
    re.ASCII | re.VERBOSE,
)
_PADDING = "\ufdd0"  # Unicode sets it aside for a program's own use.
_PHRASE_IN_SENTENCE = re.compile(
    r"""<(?=[aA]\s|time\b) (?P<after_word> (?<=[^\W\d]<) | (?<=[^\W\d]\s<) | (?<=[^\W\d],\s<) )?+
    (?P<tag>\w++) (?P<rest> [^<]*+ (?:<(?!/?(?P=tag)\b)[^<]*+){0,8}+ ) </(?P=tag)>
    (?(after_word) | (?=[.:;]?\s*+[^\W\d]) )""",
    re.VERBOSE,
)
_ID_AND_TEXT = re.compile(
    r"""id="(?: (?<=<h[2-6]\ id=") | (?<=<section\ id=") | (?<="section"\ id=") ) ([^"<]++)
    (?=[^<>]{0,300}+> (?:[\s\d.]*+<[^<>]*+>){0,6}+ ([^<]++))""",
    re.VERBOSE,
)
_NOT_LETTERS = re.compile(r"[\W\d_]+")


def extract(html: str) -> str:
    if html.find(_XHTML, 0, 1000) >= 0:
        # The parser would leave <a/> open, and all that follows would be one link.
        html = _EMPTY_ELEMENT.sub(r"\g<0></\1>", html)
    # The class "email" is taken for a button that shares the page.
    html = _ADDRESS.sub(r"data-\g<0>", html)
    html = _SHORT_TEXT.sub(_padded, html)
    # Links count against the list that they are in, and dates, authors and tags go,
    # even from the middle of a sentence. Of an attribute that is given twice, the first holds.
    html = _PHRASE_IN_SENTENCE.sub(lambda m: f"<span rel itemprop{m['rest']}</span>", html)
    html = _ID_AND_TEXT.sub(_without_subject, html)
    tree = HTMLTree.parse(html)
    if tree.body is None:
        return ""
    if html.count("<") > _FEW_TAGS and _is_too_deep(tree.body):
        raise ValueError(f"its elements are nested more than {_MAX_DEPTH:,} deep")
    _lower_lists(tree)
    return str(extract_plain_text(tree, main_content=True)).replace(_PADDING, "")


def _padded(found: re.Match[str]) -> str:
    """The test for an icon font's glyph reads its bytes backwards, so "−" and "où" pass it too."""
    text = unescape(found[1])
    if text.isascii() or len(text.encode()) != 3 or unicodedata.category(text[0]) in ("Co", "Cf"):
        return found[0]
    return found[0].replace(found[1], found[1] + _PADDING)


def _without_subject(found: re.Match[str]) -> str:
    """An id that is made from a heading, like "related-work" or "cookie", names no boilerplate."""
    name, heading = (_NOT_LETTERS.sub("", text).lower() for text in found.groups())
    return f"data-{found[0]}" if name == heading else found[0]


def _lower_lists(tree: Any) -> None:
    """Within three levels of the body every list goes. Below them, only lists of links do."""
    level = [tree.body]
    for _ in range(3):
        level = _children(node for node in level if node.query_selector("ul") is not None)
        for items in (node for node in level if node.tag == "ul"):
            for _ in range(3):
                items.replace_with(wrapper := tree.create_element("span"))
                wrapper.append_child(items)
        level = [node for node in level if node.tag != "ul"]


def _is_too_deep(root: Any) -> bool:
    level = [root]
    return all(level := _children(level) for _ in range(_MAX_DEPTH))


def _children(parents: Iterable[Any]) -> list[Any]:
    """Reading one of the library's lists of nodes takes time with the square of its length."""
    found = []
    for parent in parents:
        child = parent.first_element_child
        while child is not None:
            found.append(child)
            child = child.next_element
    return found
