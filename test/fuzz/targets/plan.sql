CREATE FUNCTION check_plan(plan bytea) RETURNS boolean
RETURN (SELECT bool_and(survives(format($$SELECT curate.%s('key', NULL, E'a b\nx a\n\nc', $1)$$, f), plan))
        FROM unnest('{_tally,_candidates,_verdict}'::text[]) f);

-- Real plans are caught on their way to the last pass of a filter.
ALTER FUNCTION curate._verdict RENAME TO real_verdict;
CREATE FUNCTION curate._verdict(key bytea, grp bytea, text text, plan bytea) RETURNS bytea
LANGUAGE sql AS $$
    INSERT INTO public.seeds VALUES ('plan_recv', lo_from_bytea(0, plan));
    SELECT curate.real_verdict(key, grp, text, plan);
$$;
CREATE TABLE docs (id, text) AS VALUES (1, E'a b\nx a\n\nc'), (2, E'x a\ny');
SELECT curate.uce_filter('docs', 'docs', 'by_line', keep => 0.5, rounds => 2),
       curate.uce_filter('docs', 'docs', 'whole', keep_units => 0.5, unit => 'document',
                         method => 'one_shot');
DROP FUNCTION curate._verdict;
ALTER FUNCTION curate.real_verdict RENAME TO _verdict;
