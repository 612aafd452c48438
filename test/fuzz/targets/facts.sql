-- Spans lie within the text, in order, and neither overlap nor cross a line.
CREATE FUNCTION check_facts(t text) RETURNS boolean
RETURN (SELECT coalesce(bool_and(lower(span) >= previous_end AND upper(span) <= length(t)
                                 AND substr(t, lower(span) + 1, upper(span) - lower(span)) !~ '\n'
                                 AND NOT isempty(span)), true)
        FROM (SELECT span, lag(upper(span), 1, 0) OVER (ORDER BY n) AS previous_end
              FROM unnest(curate.find_facts(t)) WITH ORDINALITY AS found (span, n)) AS spans);

INSERT INTO seeds
SELECT 'facts_in', lo_from_bytea(0, convert_to(seed, 'UTF8'))
FROM unnest(ARRAY[E'Ada Ek (1 May 1901 – 1980) was a well-known poet of St. Åsa''s.\nI met J. de Wit.',
                  '他生于1978年。Он жил в Москве, ٢٠ عاما']) AS seed;

CREATE FUNCTION check_packed(facts bytea) RETURNS boolean
RETURN survives($$SELECT count(*) FROM curate_internal.unpack_facts($1, 'Åse met 他 in 1952')$$, facts);

INSERT INTO seeds
VALUES ('packed_recv', lo_from_bytea(0, '\x01000302003ff0000000000000080100014000000000000000'));
