"""`pg-curate load` from moto's S3 on loopback, beside a plain download and a local load."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import boto3

from bench.common import (
    best_time,
    in_turns,
    megabytes,
    print_table,
    read_rows,
    start_server,
    write_jsonl,
)
from bench.speed._loading import contents, load, time_load
from bench.speed.shared import rate, require_same


@contextmanager
def start_s3() -> Iterator[Any]:
    """Point the AWS_* variables at a server in a process of its own, and yield a client."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    os.environ.update(
        AWS_ENDPOINT_URL=f"http://127.0.0.1:{address[1]}",
        AWS_ACCESS_KEY_ID="made-up-key",
        AWS_SECRET_ACCESS_KEY="made-up-secret",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_EC2_METADATA_DISABLED="true",
        no_proxy="127.0.0.1",
    )
    call = [sys.executable, "-m", "moto.server", "-H", address[0], "-p", str(address[1])]
    with subprocess.Popen(call, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            while not is_listening(address):
                if server.poll() is not None:
                    raise SystemExit("moto's server did not start")
                time.sleep(0.1)
            yield boto3.client("s3")
        finally:
            server.terminate()


def is_listening(address: tuple[str, int]) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(address) == 0


def download(s3: Any, bucket: str, file: Path) -> None:
    for item in s3.list_objects_v2(Bucket=bucket)["Contents"]:
        file.write_bytes(s3.get_object(Bucket=bucket, Key=item["Key"])["Body"].read())


def main(quick: bool) -> None:
    rows = read_rows("corpora/dclm")[: 300 if quick else None]
    size, results = megabytes(rows), []
    with (
        start_s3() as s3,
        start_server() as server,
        server.connect() as db,
        tempfile.TemporaryDirectory() as folder,
    ):
        for shards in 1, 4:
            s3.create_bucket(Bucket=(bucket := f"shards-{shards}"))
            (local := Path(folder, bucket)).mkdir()
            for shard in range(shards):
                write_jsonl(file := local / f"{shard}.jsonl", rows[shard::shards])
                s3.put_object(Bucket=bucket, Key=file.name, Body=file.read_bytes())
            db.execute("DROP TABLE IF EXISTS docs")
            load(server, [f"s3://{bucket}"])
            loaded = contents(db, "docs")
            timers = [
                partial(time_load, server, db, [f"s3://{bucket}"]),
                partial(best_time, partial(download, s3, bucket, Path(folder, "copy")), 1),
                partial(time_load, server, db, [str(local)]),
            ]
            times = in_turns(timers, 1 if quick else 3)
            require_same("S3", loaded, contents(db, "docs"))
            ratio = f"{times[0] / max(times[1:]):.2f}×"
            results.append((shards, *(rate(size, time) for time in times), ratio))

    header = ["Objects", "`load` (MB/s)", "Download (MB/s)", "Local `load` (MB/s)"]
    title = f"Loading {size:.1f} MB of text from JSON Lines on S3"
    print_table(title, [*header, "Time against the slower"], results)
