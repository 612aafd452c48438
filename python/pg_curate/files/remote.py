"""Opens s3:// and hf://, and says on one line why that failed."""

import errno
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from pg_curate.errors import CurateError

_CREDENTIALS = {
    "s3": "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE",
    "hf": "HF_TOKEN",
}
_DENIED = r"ACCESS_DENIED|ACCESS_KEY|SIGNATURE|Token|Gated|\b40[13]\b"


class Refused(CurateError):
    """The server denied access."""


def is_remote(name: object) -> bool:
    return bool(re.match(r"[A-Za-z][A-Za-z0-9+]*://", str(name)))


def split(url: str) -> tuple[str, str]:
    """Return the scheme and the path. What is refused is not repeated: it may hold a secret."""
    scheme, _, path = url.partition("://")
    if scheme not in _CREDENTIALS:
        raise CurateError(f"{scheme}:// is not supported; use s3://, hf:// or a local path")
    if re.match(r"[^/]*[:@]|.*\?[\w-]+=", path):
        raise CurateError(
            f"{scheme}:// takes no credentials or options in the address; "
            f"set {_CREDENTIALS[scheme]}"
        )
    if not re.match(r"[^/*?[]+(/|$)", path):
        raise CurateError(f"{url} must start with a whole name, as in s3://BUCKET or hf://datasets")
    return scheme, path.rstrip("/")


def open_file_system(url: str) -> tuple[Any, str]:
    """Return pyarrow's file system for an address on S3, and the path within it."""
    scheme, path = split(url)
    if scheme != "s3":
        raise CurateError(f"{scheme}:// can only be read from; use s3:// or a local path")
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
    with explained(url):
        return _s3(path.partition("/")[0], endpoint), path


@cache
def _s3(bucket: str, endpoint: str | None) -> Any:
    from pyarrow import fs  # Arrow is slow to import.

    # Amazon answers only in the bucket's own region, which need not be the user's default.
    region = None if endpoint else fs.resolve_s3_region(bucket)
    return fs.S3FileSystem(endpoint_override=endpoint, region=region, request_timeout=60)


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Turn the failure of a request into an error that names its cause, and has no secret."""
    scheme, _, path = url.partition("://")
    try:
        yield
    except OSError as error:
        if error.filename or error.errno == errno.ENOSPC:
            raise  # It is this machine's.
        said = re.sub(r"(https?://)(?:[^/\s]*@)?([^?\s]*)\S*", r"\1\2", str(error))
        if re.search("NO_SUCH_BUCKET|Bucket .* not found", said):
            said = f'there is no bucket "{path.partition("/")[0]}"'
        elif re.search(_DENIED, said.replace(path, "")):
            raise Refused(f"{url}: access was refused; check {_CREDENTIALS[scheme]}") from None
        elif isinstance(error, FileNotFoundError):
            said = "no such file"
        raise CurateError(f"{url}: {said}") from None
