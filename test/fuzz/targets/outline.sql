CREATE FUNCTION check_outline(outline bytea) RETURNS boolean
RETURN survives($$SELECT curate_internal.judge_lines(
                      $1, ARRAY(SELECT curate_internal.line_hashes($1) LIMIT 2))$$, outline);

INSERT INTO seeds
SELECT 'outline_recv', lo_from_bytea(0, curate_internal.line_outline(E'One.\n\nTwo.\n42\n\nSix.'));
