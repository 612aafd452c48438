CREATE FUNCTION check_lines(text text) RETURNS boolean
RETURN (SELECT coalesce(string_agg(line, '' ORDER BY number), '') = text
               AND coalesce(min(block), 1) = 1
               AND count(*) FILTER (WHERE kind <> 'blank')
                   = (curate_internal.judge_lines(curate_internal.line_outline(text), '{}')).lines_in
        FROM curate_internal.lines(text));

INSERT INTO seeds
SELECT 'lines_in', lo_from_bytea(0, convert_to(seed, 'UTF8'))
FROM (VALUES (E'Q: Why, Dr.\n\nA: “So.”[1]\n1. one\n  two\n• three\n42\n为什么？\n'),
             (E'So [a]\n<b c>\n\\begin{d} $$\n$$ \\end{d}</b>\n[/a]\nWhy? x = 1\ncat <<"E"\nE\n'),
             (E'```c\nint x;\n```\n/* a\n*/\nname: value\na | b\nc\td\n$$\nx = f(y)\n"""\n')) v (seed);
