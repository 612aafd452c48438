-- Aggregates: NULLs, windows, shared states and cached arguments.
\ir begin.psql

CREATE TABLE docs (id, text) AS VALUES (1, 'a a b'), (2, NULL), (3, 'a x'), (4, 'x y y'), (5, '');
CREATE FUNCTION target() RETURNS curate.unigram RETURN curate.to_unigram('a a b c');

SELECT is(curate.unigram_agg(text), curate.to_unigram('a a b a x x y y'), 'unigram_agg') FROM docs;
SELECT is(curate.unigram_agg(upper(text), 'simple_casefold'),
          curate.to_unigram('a a b a x x y y', 'simple_casefold'), 'with a tokenizer') FROM docs;
SELECT is(curate.sum(curate.to_unigram(text)), curate.unigram_agg(text), 'sum') FROM docs;
SELECT is(curate.unigram_agg(text), curate.to_unigram(''), 'rows without words') FROM docs WHERE id = 5;
SELECT is(curate.unigram_from_counts(word, count), curate.to_unigram('a a a b'),
          'unigram_from_counts adds repeats, and skips zeros and NULLs')
FROM (VALUES ('a', 1), ('b', 1), ('a', 2), ('z', 0), (NULL, 1), ('n', NULL)) v (word, count);
SELECT is(curate.unigram_from_counts('a', 1, 'simple'), curate.to_unigram('a', 'simple'),
          'unigram_from_counts with a tokenizer');
SELECT refuses($$SELECT curate.unigram_from_counts('a', -1)$$, '22...', 'negative|-1', 'a negative count');
SELECT refuses($$SELECT curate.unigram_from_counts('', 1)$$, '22...', 'empty', 'an empty word');
SELECT refuses($$SELECT curate.unigram_from_counts('w' || id, 400000000000000000) FROM docs$$,
               '22003', '', 'a total past the limit');
SELECT refuses(format('SELECT curate.%s FROM unnest(''{simple,standard}''::text[]) t', call),
               '22023', 'tokenizer', call || ' of mixed tokenizers')
FROM unnest(ARRAY[$$unigram_agg('a', t)$$, $$unigram_from_counts('a', 1, t)$$,
                  $$sum(curate.to_unigram('a', t))$$, $$blend(curate.to_unigram('a', t), 1)$$]) call;

CREATE TABLE calls AS SELECT unnest(ARRAY[
    'unigram_agg(text)', 'unigram_from_counts(nullif(text, ''''), id)', 'sum(curate.to_unigram(text))',
    'blend(nullif(curate.to_unigram(text), curate.to_unigram('''')), id)',
    'imprint_agg(text, target())', 'uce_agg(text, target())',
    'sum(curate.to_imprint(curate.to_unigram(text), target()))']) AS call;

SELECT gives(format('SELECT curate.%s IS NULL FROM docs WHERE false', call), '(t)',
             call || ' over no rows is NULL') FROM calls;
SELECT gives(format('SELECT curate.%s IS NULL FROM docs WHERE id = 2', call), '(t)',
             call || ' skips NULL') FROM calls;
-- A window calls the final function after every row, and then goes on with the same state.
SELECT results_eq(format('SELECT (curate.%s OVER (ORDER BY id))::text FROM docs ORDER BY id', call),
                  format('SELECT (SELECT curate.%s FROM docs WHERE id <= d.id)::text FROM docs d
                          ORDER BY id', call), call || ' as a running window') FROM calls;
SELECT results_eq(format('SELECT (curate.%s OVER (ORDER BY id ROWS 1 PRECEDING))::text FROM docs
                          ORDER BY id', call),
                  format('SELECT (SELECT curate.%s FROM docs WHERE id IN (d.id - 1, d.id))::text
                          FROM docs d ORDER BY id', call), call || ' as a moving window') FROM calls;
SELECT is(curate.uce_agg(text, t), curate.uce(curate.imprint_agg(text, t)), 'two aggregates share a state')
FROM docs, target() t;

SELECT gives($$SELECT round(log(2, curate.total_words(b)), 3),
                      round(curate.word_count(b, 'a') / 2.0 ^ 40, 6),
                      round(curate.word_count(b, 'b') / 2.0 ^ 40, 6)
               FROM (SELECT curate.blend(curate.to_unigram(text), weight)
                     FROM (VALUES ('a', 3), (repeat('a b ', 1000), 1), ('z', 0)) v (text, weight)) t (b)$$,
             '(40.000,0.875000,0.125000)', 'blend weighs its inputs whatever their size');
SELECT is(curate.blend(u, w ORDER BY w), curate.blend(u, w ORDER BY w DESC), 'blend ignores row order')
FROM (SELECT curate.to_unigram(repeat('a ', n) || 'b c'), 1.0 / n FROM generate_series(1, 50) n) t (u, w);
SELECT is(curate.blend(u, w * 1e-200), curate.blend(u, w * 1e200), 'only the ratio of weights counts')
FROM (VALUES (curate.to_unigram('a'), 1::float8), (curate.to_unigram('b'), 1)) v (u, w);
SELECT refuses(format($$SELECT curate.blend(target(), %L)$$, weight), '22023', 'weight',
               'a weight of ' || weight)
FROM unnest('{-1,NaN,Infinity}'::text[]) weight;

-- A cached argument must be noticed when it changes, though its size and call site do not.
CREATE TABLE targets AS
SELECT n, (SELECT curate.unigram_from_counts(md5(w::text), CASE w WHEN 1 THEN n * 1000 ELSE 1 END)
           FROM generate_series(1, 2000) w) AS target
FROM generate_series(1, 3) n;
CREATE FUNCTION in_a_loop() RETURNS SETOF float8 LANGUAGE plpgsql AS $$
DECLARE
    t curate.unigram;
    i curate.imprint;
BEGIN
    FOR t IN SELECT target FROM targets ORDER BY n LOOP
        RETURN NEXT (SELECT curate.uce_agg(md5('1') || ' ' || md5('1'), t));
        i := curate.to_imprint(t, t);
        RETURN NEXT curate.uce_delta(md5('1'), i)::numeric(20, 9);
    END LOOP;
END $$;
SELECT is(count(DISTINCT result), 6::bigint, 'a PL/pgSQL variable that changes') FROM in_a_loop() result;
SELECT results_eq($$SELECT curate.uce_agg(md5('1'), target) FROM generate_series(1, 2), targets
                    GROUP BY n ORDER BY n$$,
                  $$SELECT curate.uce(curate.to_unigram(md5('1') || ' ' || md5('1')), target)
                    FROM targets ORDER BY n$$, 'a stored target that differs by group');

\ir end.psql
