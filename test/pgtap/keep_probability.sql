-- The prune rule as a window function.
\ir begin.psql

CREATE FUNCTION rule(losses float8[], arguments text) RETURNS float8[] LANGUAGE plpgsql AS $$
DECLARE
    result float8[];
BEGIN
    EXECUTE format('SELECT array_agg(p ORDER BY n)
                    FROM (SELECT n, curate.keep_probability(loss, %s) OVER () AS p
                          FROM unnest($1) WITH ORDINALITY u (loss, n)) t', arguments)
    INTO result USING losses;
    RETURN result;
END $$;

SELECT is(rule(losses::float8[], arguments), want::float8[], description)
FROM (VALUES
    ('{1,2,4,8,16}', '0.5', '{0.25,0.5,1,0,0}', 'the worked example, flatten by default'),
    ('{1,2,4,8,16}', $$0.5, 'head'$$, '{1,1,1,0,0}', 'the worked example, head'),
    ('{16,1,8,4,2}', '0.5', '{0,0.25,0,1,0.5}', 'unsorted losses'),
    ('{1,2,4,8,16}', '1', '{0.25,0.25,0.25,0.5,1}', 'the floor is 0.25 by default'),
    ('{1,2,4,8,16}', $$1, 'flatten', 0$$, '{0.0625,0.125,0.25,0.5,1}', 'no floor'),
    ('{1,2,4,8,16}', '0', '{1,0,0,0,0}', 'quantile 0'),
    ('{1,2,4,8,16}', '0.74', '{0.25,0.5,1,0,0}', 'the position is rounded down'),
    ('{1,2,2,2,9}', $$0.25, 'head'$$, '{1,1,1,1,0}', 'ties with the threshold stay'),
    ('{3,3,3}', '0.5', '{1,1,1}', 'equal losses'),
    ('{0,0,0}', '0.5', '{1,1,1}', 'zero losses'),
    ('{0,-0,5}', '0.5', '{1,1,0}', 'a threshold of zero'),
    ('{7}', '0.5', '{1}', 'one row'),
    ('{1,NULL,2,NULL,NULL,4}', '0.5', '{0.5,NULL,1,NULL,NULL,0}', 'NULL is skipped'),
    ('{NULL}', '0.5', '{NULL}', 'only NULL')
) v (losses, arguments, want, description);

-- In floating point 0.29 * 100 is just below 29.
SELECT is(sum(p), 30::float8, 'the position is exact')
FROM (SELECT curate.keep_probability(n, 0.29, 'head') OVER () FROM generate_series(0, 100) n) t (p);
SELECT gives($$SELECT curate.keep_probability(loss, 0.5) OVER (PARTITION BY g ORDER BY loss DESC)
               FROM (VALUES (1, 1), (1, 2), (1, 3), (2, 10), (2, 20), (2, 30)) v (g, loss) ORDER BY loss$$,
             '(0.5) (1) (0) (0.5) (1) (0)', 'each partition has its threshold, whatever the frame');

SET LOCAL work_mem = '64kB';
SELECT is(sum(p), 70000::float8, 'exact when the losses exceed work_mem')
FROM (SELECT curate.keep_probability(n * 7919 % 100003, 0.7, 'head') OVER ()
      FROM generate_series(1, 100000) n) t (p);
SELECT is(sum(p), 66667::float8, 'and when most of them tie')
FROM (SELECT curate.keep_probability(n % 3, 0.5, 'head') OVER () FROM generate_series(1, 100000) n) t (p);

SELECT refuses(format('SELECT rule(%L, %L)', losses, arguments), '22023', cause, losses || ', ' || arguments)
FROM (VALUES
    ('{1,NaN}', '0.5', 'NaN'), ('{1,Infinity}', '0.5', 'Infinity'), ('{1,-2}', '0.5', '-2'),
    ('{1}', '1.5', 'quantile'), ('{1}', '-0.1', 'quantile'), ('{1}', $$'NaN'$$, 'quantile'),
    ('{1}', $$0.5, 'tail'$$, 'tail'), ('{1}', $$0.5, 'flatten', 2$$, 'min_probability')
) v (losses, arguments, cause);

\ir end.psql
