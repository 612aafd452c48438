CREATE FUNCTION check_plan(plan bytea) RETURNS boolean
RETURN (SELECT bool_and(survives(format($$SELECT curate_internal.%s('key', NULL, E'a b\nx a\n\nc', $1)$$, f), plan))
        FROM unnest('{tally,candidates,verdict}'::text[]) f);

-- Real plans are caught on their way to the last pass of a filter.
ALTER FUNCTION curate_internal.verdict RENAME TO real_verdict;
CREATE FUNCTION curate_internal.verdict(key bytea, grp bytea, text text, plan bytea) RETURNS bytea
LANGUAGE sql AS $$
    INSERT INTO public.seeds VALUES ('plan_recv', lo_from_bytea(0, plan));
    SELECT curate_internal.real_verdict(key, grp, text, plan);
$$;
CREATE TABLE docs (id, text) AS VALUES (1, E'a b\nx a\n\nc'), (2, E'x a\ny');
SELECT curate.uce_filter('docs', 'docs', 'by_line', keep => 0.5, unit => 'line', rounds => 2),
       curate.uce_filter('docs', 'docs', 'whole', keep_units => 0.5, unit => 'document',
                         method => 'one_shot');
DROP FUNCTION curate_internal.verdict;
ALTER FUNCTION curate_internal.real_verdict RENAME TO verdict;
