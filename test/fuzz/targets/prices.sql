-- An input is a price list, a row of a sample, or a scored document. The driver reads the last two
-- from its queries. Its destination is in no schema that exists, so no run writes anything.
CREATE TABLE priced_docs (id, text, tokens) AS
VALUES (1, E'A b a.\n\nX a x.\n\nC c b.', 9), (2, E'X a.\nY y.', 4);

CREATE FUNCTION drive_prices(list bytea, sample bytea, scored bytea) RETURNS bytea
RETURN (SELECT (curate_internal.apply_prices(
                   job, coalesce(nullif(list, ''), curate_internal.fit_prices(
                       job, curate.to_unigram('a a b c'), 1, format('SELECT 1, %L::bytea', sample))),
                   format('SELECT 1, %L::bytea', scored), 'nowhere.decisions')).list
        FROM jsonb_populate_record(NULL::curate_internal.job, '{"corpus": "priced_docs",
            "id_column": "id", "options": {"keep": 0.5, "unit": "passage", "cut_cost": 2}}') job);

SELECT curate.uce_filter('priced_docs', 'priced_docs', 'priced_' || unit, keep => 0.5, unit => unit,
                         method => 'priced')
FROM unnest('{line,passage}'::text[]) unit;
CREATE TABLE price_seeds AS
SELECT list, curate_internal.price_sample('key', NULL, text, list, false, tokens) AS sample,
       curate_internal.price_scores('key', 'group', text, list, false, nullif(tokens, 4)) AS scored
FROM priced_docs, unnest('{priced_line,priced_passage}'::regclass[]) output,
     curate_internal.state(output) list;
INSERT INTO seeds
SELECT 'prices_recv', lo_from_bytea(0, seed)
FROM price_seeds, unnest(ARRAY[list, sample, scored]) seed;

CREATE FUNCTION check_prices(input bytea) RETURNS boolean
RETURN (SELECT bool_and(survives(query, input)) FROM unnest(
    ARRAY(SELECT format($$SELECT curate_internal.%s('key', NULL, E'A b.\nX a.\n\nC', $1, false,
                                                    7)$$, f)
          FROM unnest('{price_sample,price_scores,price_tally}'::text[]) f)
    || ARRAY['SELECT count(*) FROM curate_internal.listed_prices($1)',
             $$SELECT public.drive_prices('', $1, scored) FROM public.price_seeds LIMIT 1$$,
             $$SELECT public.drive_prices(list, NULL, $1) FROM public.price_seeds LIMIT 1$$]) query);
