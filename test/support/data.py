"""The real corpora and benchmarks."""

import gzip
import json
from functools import cache

CORPORA = ["dclm", "c4", "fineweb_edu", "wikipedia", "xquad", "ntrex"]
TARGETS = ["arc_challenge", "arc_easy", "hellaswag", "openbookqa", "piqa", "sciq", "winogrande"]


@cache
def records(folder, name):
    kind = "targets" if (folder / "targets" / f"{name}.jsonl.gz").exists() else "corpora"
    with gzip.open(folder / kind / f"{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]
