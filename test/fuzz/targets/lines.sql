CREATE FUNCTION check_lines(text text) RETURNS boolean
RETURN (SELECT coalesce(string_agg(line, '' ORDER BY number), '') = text
               AND coalesce(min(block), 1) = 1
               AND length(curate_internal.line_outline(text)) <= 16 * (count(*) + 1)
        FROM curate_internal.lines(text));

INSERT INTO seeds
SELECT 'lines_in', lo_from_bytea(0, convert_to(seed, 'UTF8'))
FROM (VALUES (E'Q: Why, Dr.\n\nA: “So.”[1]\n1. one\n  two\n• three\n42\n为什么？\n'),
             (E'So [a]\n<b c>\n\\begin{d} $$\n$$ \\end{d}</b>\n[/a]\nWhy? x = 1\ncat <<"E"\nE\n'),
             (E'Home | A | B\nAnn Lee\nMr. LEE. So it is.\n— Bob\n\nSo.\n— Cy\n© 2001-2020, 1,200 views'),
             (E'```c\nint x;\n```\n/* a\n*/\nname: value\na | b\nc\td\n$$\nx = f(y)\n"""\n')) v (seed);
