-- prune, for rows and for spans.
\ir begin.psql

CREATE TABLE facts AS SELECT id, 'fact ' || id AS text, nullif(id % 2, 0) AS odd FROM generate_series(1, 6) id;
CREATE TABLE bare (id, loss) AS VALUES (1, 1), (2, 2), (3, 4), (4, 8), (5, 16);

SELECT gives($$SELECT rows_in, rows_out, threshold, uce_before
               FROM curate.prune('facts', 'bare', 'head', quantile => 0.5, method => 'head')$$,
             '(6,4,4,)', 'the worked example, from a relation with only id and loss');
SELECT gives('SELECT id, kept, score, reason FROM head_decisions ORDER BY id',
             '(1,t,1,kept) (2,t,2,kept) (3,t,4,kept) (4,f,8,over_capacity) (5,f,16,over_capacity) '
             '(6,t,,unscored)', 'its decisions');
SELECT FROM curate.prune('facts', 'bare', 'flat', quantile => 0.5);
SELECT gives('SELECT keep_probability, threshold FROM flat_decisions WHERE id < 6 ORDER BY id',
             '(0.25,4) (0.5,4) (1,4) (0,4) (0,4)', 'flatten is the default');

CREATE FUNCTION pruned(losses text, options text, columns text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($q$SELECT FROM curate.prune('facts', %L, 'o', replace => true, %s)$q$, losses, options);
    RETURN format('SELECT %s FROM o_decisions ORDER BY id', columns);
END $$;

SELECT gives(pruned('bare', options || $$, method => 'head'$$, 'kept'), want, options)
FROM (VALUES
    ($$quantile => 0.5, unscored => 'drop'$$, '(t) (t) (t) (f) (f) (f)'),
    ('quantile => 0', '(t) (f) (f) (f) (f) (t)'), ('quantile => 1', '(t) (t) (t) (t) (t) (t)'),
    ('capacity => 2', '(t) (t) (f) (f) (f) (t)'), ('capacity => 99', '(t) (t) (t) (t) (t) (t)'),
    ($$quantile => 0, group_by => 'odd'$$, '(t) (t) (f) (f) (f) (t)')
) v (options, want);
CREATE TABLE learned (id, loss) AS VALUES (1, 0), (2, 5);
SELECT gives(pruned('learned', 'quantile => 1, min_probability => 0', 'reason') || ' LIMIT 2',
             '(well_learned) (kept)', 'without a floor a learned row goes');
CREATE TABLE zeros AS SELECT id, 0 AS loss FROM facts;
SELECT gives(pruned('zeros', 'quantile => 0.5', 'keep_probability'), '(1) (1) (1) (1) (1) (1)', 'all zero');
CREATE TABLE strays AS TABLE bare UNION ALL SELECT n, 0 FROM generate_series(100, 120) n;
SELECT is(threshold, 4::float8, 'losses of rows outside the corpus do not move the threshold')
FROM curate.prune('facts', 'strays', 'no_strays', quantile => 0.5);

CREATE TABLE copies (id, text) AS VALUES (1, 'a'), (2, 'a'), (3, 'a'), (4, 'b'), (5, 'c');
SELECT is(threshold, 8::float8, 'capacity counts distinct texts')
FROM curate.prune('copies', 'bare', 'two_texts', capacity => 2);

SELECT FROM curate.create_loss_table('facts', 'losses');
INSERT INTO losses (run, step, id, loss, tokens, text_hash)
SELECT run, step, id, loss, tokens, curate.text_hash(text)
FROM (VALUES ('a', 1, 1, 9, 1), ('a', 2, 1, 5, 1), ('a', 3, 1, 1, 1), ('a', 3, 1, 1, 1),
             ('a', 1, 2, 8, 4), ('a', 3, 3, 6, 2), ('b', 9, 1, 7, 1)) v (run, step, id, loss, tokens)
JOIN facts USING (id);

SELECT gives(pruned('losses', options || ', quantile => 1', 'score, loss_step') || ' LIMIT 3', want, options)
FROM (VALUES
    ($$run => 'a'$$, '(1,3) (8,1) (6,3)'), ($$run => 'b'$$, '(7,9) (,) (,)'),
    ($$run => 'a', step => 2$$, '(5,2) (8,1) (,)'),
    ($$run => 'a', last_steps => 2$$, '(3,3) (8,1) (6,3)'),
    ($$run => 'a', last_steps => 9$$, '(5,3) (8,1) (6,3)'),
    ($$run => 'a', step => 2, last_steps => 2$$, '(7,2) (8,1) (,)'),
    ($$run => 'a', rank_by => 'per_token'$$, '(1,3) (2,1) (3,3)')
) v (options, want);
SELECT refuses($$SELECT curate.prune('facts', 'losses', 'bad', quantile => 0.5)$$, '22023', 'run',
               'several runs need run');
SELECT refuses($$SELECT curate.prune('facts', 'losses', 'bad', quantile => 0.5, run => 'typo')$$,
               '22023', 'typo', 'a run that has no losses');

UPDATE facts SET text = 'edited' WHERE id = 1;
SELECT gives(pruned('losses', $$run => 'a', quantile => 0$$, 'kept, reason') || ' LIMIT 3',
             '(t,stale) (f,over_capacity) (t,kept)', 'an edited text is stale, and its loss is not ranked');
SELECT gives(pruned('losses', $$run => 'a', quantile => 0, unscored => 'drop'$$, 'kept, reason') || ' LIMIT 1',
             '(f,stale)', 'stale is treated as unscored');

CREATE TABLE spans (id, span, loss) AS VALUES
    (1, int4range(0, 2), 1), (1, '[3,5)', 9), (2, '[0,1)', 8), (2, '[4,6)', 7), (3, '[0,4)', 2);
SELECT gives($$SELECT rows_out, threshold
               FROM curate.prune('facts', 'spans', 'masked', quantile => 0.25, method => 'head')$$,
             '(6,2)', 'with spans no row is dropped');
SELECT results_eq($$SELECT id, masked_spans FROM masked_decisions WHERE masked_spans <> '{}' ORDER BY id$$,
                  $$VALUES (1, '{[3,5)}'::int4multirange), (2, '{[0,1),[4,6)}')$$, 'rejected spans are masked');
SELECT set_eq('TABLE masked', 'TABLE facts', 'and the text stays as it is');
SELECT isnt(a.digest, b.digest, 'masks are part of the digest')
FROM curate.prune('facts', 'spans', 'mask_a', quantile => 0.25, method => 'head') a,
     curate.prune('facts', 'spans', 'mask_b', quantile => 0.75, method => 'head') b;

CREATE TABLE broken (id integer, loss float8);
CREATE TABLE many AS SELECT id, 'fact' AS text FROM generate_series(4710, 4712) id;
CREATE FUNCTION prune_with(bad float8) RETURNS void LANGUAGE sql AS $$
    INSERT INTO broken VALUES (4710, 1), (4711, bad), (4712, 2);
    SELECT curate.prune('many', 'broken', 'bad', quantile => 0.5);
$$;
SELECT refuses(format('SELECT prune_with(%L)', loss), '22023', '4711', 'a loss of ' || loss || ', with its id')
FROM unnest('{NaN,Infinity,-Infinity,-1}'::text[]) loss;

CREATE TABLE odd (id integer, span int4range, loss float8, tokens integer);
CREATE FUNCTION prune_odd(span int4range, tokens integer) RETURNS void LANGUAGE sql AS $$
    INSERT INTO odd VALUES (4711, span, 1, tokens);
    SELECT curate.prune('many', 'odd', 'bad', quantile => 0.5, rank_by => 'per_token');
$$;
SELECT refuses(format('SELECT prune_odd(%L, %L)', span, tokens), '22023', '4711',
               format('a span of %L with %L tokens', span, tokens))
FROM (VALUES ('empty', 1), ('[0,)', 1), ('[-1,2)', 1), (NULL, 0), (NULL, -1), (NULL, NULL)) v (span, tokens);
CREATE TABLE huge (id, step, loss) AS VALUES (1, 1, 1.7e308::float8), (1, 2, 1.7e308), (2, 1, NULL);
SELECT gives(pruned('huge', 'quantile => 1, last_steps => 2', 'score, reason') || ' LIMIT 2',
             '(1.7e+308,kept) (,unscored)', 'a mean does not overflow, and NULL is no loss');

SELECT refuses(format($$SELECT curate.prune('facts', 'bare', 'bad'%s)$$, options), state, cause,
               'prune' || options)
FROM (VALUES
    ('', '22023', 'quantile'), (', quantile => 0.5, capacity => 2', '22023', 'capacity'),
    (', quantile => 1.1', '22023', 'quantile'), (', quantile => -1', '22023', 'quantile'),
    (', capacity => 0', '22023', 'capacity'), (', quantile => 1, last_steps => 0', '22023', 'last_steps'),
    ($$, quantile => 1, method => 'tail'$$, '22023', 'method'),
    (', quantile => 1, min_probability => 2', '22023', 'min_probability'),
    ($$, quantile => 1, rank_by => 'max'$$, '22023', 'rank_by'),
    ($$, quantile => 1, unscored => 'ask'$$, '22023', 'unscored'),
    ($$, quantile => 1, rank_by => 'per_token'$$, '42703', 'tokens'),
    ($$, quantile => 1, run => 'a'$$, '42703', 'run'), (', quantile => 1, step => 1', '42703', 'step')
) v (options, state, cause);
CREATE TABLE by_name AS SELECT id::text, loss FROM bare;
SELECT refuses($$SELECT curate.prune('facts', 'by_name', 'bad', quantile => 0.5)$$, '42804', 'text',
               'losses with another type of key');
SELECT refuses($$SELECT curate.prune('facts', 'copies', 'bad', quantile => 0.5)$$, '42703', 'loss',
               'losses without a loss column');

\ir end.psql
