"""The manifest of an export: its files and checksums, its columns, and how its rows were chosen."""

import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from pg_curate.errors import CurateError

FORMAT = 1
SUFFIX = ".manifest"


class Shard(msgspec.Struct, omit_defaults=True):
    name: str
    rows: int
    bytes: int
    sha256: str
    tokens: int | None = None


class Manifest(msgspec.Struct, omit_defaults=True):
    """Later releases may add fields to a format. Any other change needs a new number."""

    format: int
    pg_curate_version: str
    created_at: str
    relation: str
    rows: int
    id_column: str
    text_column: str
    columns: dict[str, str]
    shuffle_seed: int | None
    files: list[Shard]
    operations: list[dict[str, Any]]
    distinct_rows: int | None = None
    """Where `rows` counts copies, the number without them."""
    tokens: int | None = None
    masked_tokens: int | None = None
    chats: int | None = None
    """How many of the rows a chat template rendered."""
    tokenizer: dict[str, Any] | None = None
    staged_in: str | None = None
    """While the files are being moved to their places, the hidden folder that has the others."""
    replaces: list[str] | None = None
    """During that move, the files of the earlier export."""

    def names(self) -> list[str]:
        """Return the names of its files, and of any that they are replacing."""
        return [*(shard.name for shard in self.files), *(self.replaces or ())]

    def encoded(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


def path_for(data: Path) -> Path:
    """Name the manifest of an export or of one of its shards.

    The name has no ".json" in it, or tools that open the whole folder would take it for data.
    """
    name = re.sub(r"-\d{5,}-of-\d{5,}(?=\.)", "", data.name)
    return data.with_name(name.replace(".", "_") + SUFFIX)


def read(path: Path) -> Manifest:
    return parse(path.read_bytes(), str(path))


def parse(content: bytes, path: str) -> Manifest:
    try:
        fields = msgspec.json.decode(content, type=dict)
        if fields.get("format", FORMAT) != FORMAT:
            raise CurateError(f"{path} has format {fields['format']}; upgrade pg_curate to read it")
        manifest = msgspec.convert(fields, Manifest)
    except msgspec.MsgspecError as error:
        raise CurateError(f"{path} is not a manifest of pg_curate: {error}") from None
    inside = manifest.staged_in is None or re.fullmatch(
        r"\.pg-curate-[^/]+/\w+", manifest.staged_in
    )
    if not inside or any(Path(name).name != name for name in manifest.names()):
        raise CurateError(f"{path} lists a file outside its folder")
    return manifest


def beside(data: Path) -> Manifest | None:
    """Return the manifest that lists this file, if it is still there."""
    path = path_for(data)
    manifest = read(path) if path.is_file() else None
    return manifest if manifest and any(s.name == data.name for s in manifest.files) else None


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()


def files(record: Manifest, path: Path, exists: Callable[[Path], bool]) -> list[Path]:
    """Say where the files of the manifest at `path` are now."""
    staged = path.parent / (record.staged_in or "")
    return [
        (staged if record.staged_in and exists(staged / shard.name) else path.parent) / shard.name
        for shard in record.files
    ]


def checked_files(path: Path) -> list[Path]:
    """Return a manifest's files once all their checksums match."""
    record = read(path)
    if record.tokenizer is not None:
        raise CurateError(f"{path} lists token ids, not text; export to .jsonl or .parquet")
    found = files(record, path, Path.exists)
    for file, shard in zip(found, record.files, strict=True):
        if sha256(file) != shard.sha256:
            raise CurateError(f"{file} does not match its checksum in {path}")
    return found
