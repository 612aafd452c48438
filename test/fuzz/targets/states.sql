-- The state of an aggregate, as a worker sends it. Each input is combined with itself.
CREATE AGGREGATE unigram_state(text) (SFUNC = curate_internal.unigram_agg_step, STYPE = bytea);
CREATE AGGREGATE imprint_state(text, curate.unigram) (SFUNC = curate_internal.imprint_agg_step, STYPE = bytea);
CREATE AGGREGATE uce_state(text, curate.unigram) (SFUNC = curate_internal.uce_agg_step, STYPE = bytea);
INSERT INTO seeds
SELECT 'state_recv', lo_from_bytea(0, seed)
FROM (SELECT ARRAY[unigram_state(text), imprint_state(text, u), uce_state(text, u)]
      FROM texts GROUP BY text) s (states), unnest(states) seed;

CREATE AGGREGATE to_unigram(bytea) (
    SFUNC = curate_internal.unigram_combine, STYPE = bytea, FINALFUNC = curate_internal.unigram_final);
CREATE AGGREGATE to_imprint(bytea) (
    SFUNC = curate_internal.imprint_combine, STYPE = bytea, FINALFUNC = curate_internal.imprint_final);
CREATE AGGREGATE to_uce(bytea) (
    SFUNC = curate_internal.imprint_combine, STYPE = bytea, FINALFUNC = curate_internal.uce_final);
CREATE FUNCTION check_state(input bytea) RETURNS boolean
RETURN (SELECT bool_and(survives(format('SELECT public.%s($1)::text FROM generate_series(1, 2)', f), input))
        FROM unnest('{to_unigram,to_imprint,to_uce}'::text[]) f);
