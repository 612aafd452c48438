"""Loading from s3:// and hf://, whose servers the tests start on loopback."""

import pytest

from pg_curate import CurateError
from pg_curate.files import remote


def test_opens_a_bucket(s3):
    s3.put("a/b.txt", b"one")
    system, path = remote.open_file_system(f"{s3.url}/a/b.txt")
    assert system.open_input_stream(path).read() == b"one"
    with pytest.raises(CurateError, match='no bucket "absent"'), remote.explained("s3://absent/a"):
        system.open_output_stream("absent/a").close()
