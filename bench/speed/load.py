"""`pg-curate load` from each format, beside psql's \\copy of the same rows from CSV."""

import csv
import io
import json
import tempfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from warcio.warcwriter import WARCWriter

from bench.common import (
    Row,
    in_turns,
    megabytes,
    print_table,
    read_rows,
    start_server,
    write_jsonl,
)
from bench.speed._loading import contents, dump_for_copy, load, time_copy, time_load
from bench.speed.shared import rate, require_same


def write_files(folder: Path, rows: list[Row]) -> dict[str, list[str]]:
    """Write the rows in each format, and return the arguments that load each."""
    write_jsonl(folder / "a.jsonl", rows)
    wrapped = json.dumps({"data": rows, "version": 1}, ensure_ascii=False)
    (folder / "a.json").write_text(wrapped, encoding="utf-8")
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, folder / "a.parquet")
    pq.write_to_dataset(table, folder / "parts", partition_cols=["topic"])
    with pa.ipc.new_stream(folder / "a.arrow", table.schema) as arrow:
        arrow.write_table(table, max_chunksize=1000)
    for name, delimiter in ("a.csv", ","), ("a.tsv", "\t"):
        with (folder / name).open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter=delimiter, lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
    with (folder / "a.wet").open("wb") as archive:
        warc = WARCWriter(archive, gzip=False)
        for row in rows:
            url, text = f"https://example.org/{row['id']}", io.BytesIO(row["text"].encode())
            warc.write_record(warc.create_warc_record(url, "conversion", text))
    calls = {
        "JSON Lines": ["a.jsonl"],
        "JSON with `--records`": ["a.json", "--records", "data"],
        "Parquet": ["a.parquet"],
        "Parquet in partitions": ["parts"],
        "Arrow": ["a.arrow"],
        "CSV": ["a.csv"],
        "TSV": ["a.tsv"],
        "WET": ["a.wet"],
    }
    return {kind: [str(folder / name), *options] for kind, (name, *options) in calls.items()}


def main(quick: bool) -> None:
    rows = read_rows("corpora/dclm")[: 300 if quick else 10_000]
    size, results = megabytes(rows), []
    with start_server() as server, server.connect() as db, tempfile.TemporaryDirectory() as folder:
        dump = Path(folder, "dump.csv")

        for kind, arguments in write_files(Path(folder), rows).items():
            # The first load does the imports, and makes the rows that both sides then load.
            db.execute("DROP TABLE IF EXISTS docs, copied")
            load(server, arguments)
            dump_for_copy(server, db, dump)
            timers = [
                partial(time_load, server, db, arguments),
                partial(time_copy, server, db, dump),
            ]
            ours, theirs = in_turns(timers, 1 if quick else 3)
            require_same(kind, contents(db, "docs"), contents(db, "copied"))
            results.append((kind, rate(size, ours), rate(size, theirs), f"{ours / theirs:.2f}×"))

    header = ["Format", "`load` (MB/s)", r"`\copy` of CSV (MB/s)", r"Time against `\copy`"]
    print_table(f"Loading {size:.1f} MB of text", header, results)
