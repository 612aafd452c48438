"""Run pgspot on the install script, working around the two things that it cannot parse.

pgspot crashes on SQL-standard function bodies, so it gets them in the older, quoted form. It also
cannot parse PL/pgSQL with variables of our composite types, so it only checks that those functions
pin their search_path. plpgsql_check reads their bodies, in test/server.
"""

import re
import subprocess
import sys
from pathlib import Path

from pglast import ast, parse_sql
from pglast.stream import RawStream

# PostgreSQL runs the script with this path, because the control file says schema = pg_catalog.
SEARCH_PATH = "SET search_path = pg_catalog, pg_temp"


def with_quoted_body(function: ast.CreateFunctionStmt) -> str:
    """Rewrite a SQL-standard body, whose names are bound at creation under the script's path."""
    body, function.sql_body = function.sql_body, None
    if isinstance(body, ast.ReturnStmt):
        statements = [f"SELECT {RawStream()(body.returnval)}"]
    else:
        statements = [RawStream()(statement) for statement in body[0]]
    pinned = any(option.defname == "set" for option in function.options)
    head = f"{RawStream()(function)} {'' if pinned else SEARCH_PATH}"
    return f"{head} AS $body${';'.join(statements)}$body$"


def main(script: Path) -> int:
    statements = [SEARCH_PATH]
    for parsed in parse_sql(re.sub(r"(?m)^\\echo .*", "", script.read_text(encoding="utf-8"))):
        node = parsed.stmt
        is_standard = isinstance(node, ast.CreateFunctionStmt) and node.sql_body
        statements.append(with_quoted_body(node) if is_standard else RawStream()(node))
    pgspot = [Path(sys.executable).with_name("pgspot"), "--no-plpgsql"]
    return subprocess.run(pgspot, input=";\n".join(statements), text=True).returncode


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
