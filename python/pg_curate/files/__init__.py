"""Reading and writing files of records. Nothing here touches a database."""

from pg_curate.files.paths import expand
from pg_curate.files.reader import read_records

__all__ = ["expand", "read_records"]
