"""Print the seconds that dolma's Gopher tagger takes on a JSONL file."""

import json
import sys
import time
from pathlib import Path

from dolma.core.data_types import Document
from dolma.taggers.gopher import GopherTagger

rows = map(json.loads, Path(sys.argv[1]).read_bytes().splitlines())
documents = [Document(source="", version="", id="", text=row["text"]) for row in rows]
tagger = GopherTagger()
start = time.perf_counter()
for document in documents:
    tagger.predict(document)
print(time.perf_counter() - start)
