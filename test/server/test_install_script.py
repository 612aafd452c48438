"""Static checks of the installed PL/pgSQL."""

from support import plpgsql


def test_plpgsql_check_finds_nothing(db):
    assert plpgsql.faults(db) == []
