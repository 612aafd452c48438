-- An input is an outline, or the stored common lines. The destination is in no schema that exists,
-- so a run that gets so far writes nothing.
CREATE TABLE outlined (id, text) AS
SELECT n, E'Home\nShop\nHelp\n\nPage p' || n || E'.\n42\n\n© 2020 Acme' FROM generate_series(1, 6) n;
SELECT curate.dedup_lines('outlined', 'outlined_body');

CREATE FUNCTION drive_lines(state bytea, outline bytea) RETURNS bytea
RETURN (curate_internal.remove_boilerplate(
    jsonb_populate_record(NULL::curate_internal.job, '{"corpus": "outlined", "id_column": "id"}'),
    1, state, format('SELECT id, %L::bytea FROM public.outlined UNION ALL
                      SELECT id, curate_internal.line_outline(text) FROM public.outlined', outline),
    'nowhere.decisions')).state;

CREATE FUNCTION check_outline(input bytea) RETURNS boolean
RETURN survives($$SELECT public.drive_lines('', $1)$$, input)
       AND survives($$SELECT public.drive_lines($1, '')$$, input);

INSERT INTO seeds
SELECT 'outline_recv', lo_from_bytea(0, seed)
FROM (SELECT curate_internal.line_outline(text) FROM outlined WHERE id = 1
      UNION ALL SELECT curate_internal.state('outlined_body')) s (seed);
