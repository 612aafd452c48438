"""Real text for the demo, from the dict-foldoc, dict-jargon, dict-devil and fortunes packages."""

import gzip
import re
from collections.abc import Iterator

from bench.common import ROOT, Row

# scripts/setup unpacks the packages here, since installing a dictionary would start a daemon.
SHARE = ROOT / "build/packages/usr/share"
DICTIONARIES = {"foldoc": "FOLDOC", "jargon": "Jargon File", "devil": "Devil's Dictionary"}
FORTUNES = ("art", "computers", "law", "linux", "literature", "science", "wisdom", "work")


def unwrap(entry: str) -> str:
    """Make each paragraph one line, and drop the braces that mark cross-references."""
    paragraphs = re.split(r"\n\s*\n", re.sub("[{}\b]", "", entry))
    return "\n".join(" ".join(paragraph.split()) for paragraph in paragraphs if paragraph.strip())


def entries() -> Iterator[Row]:
    for name, source in DICTIONARIES.items():
        with gzip.open(SHARE / f"dictd/{name}.dict.dz", "rt", encoding="utf-8") as file:
            for entry in re.split(r"\n\n(?=\S)", file.read()):
                yield {"source": source, "text": unwrap(entry)}
    for name in FORTUNES:
        text = (SHARE / "games/fortunes" / name).read_text(encoding="utf-8")
        for entry in text.split("\n%\n"):
            yield {"source": f"fortunes: {name}", "text": unwrap(entry)}


def corpus_and_target() -> tuple[list[Row], list[Row]]:
    """Set every second FOLDOC entry on networking aside as the target."""
    corpus: list[Row] = []
    networking: list[Row] = []
    for row in entries():
        (networking if "<networking" in row["text"] else corpus).append(row)
    return corpus + networking[::2], networking[1::2]
