-- uce_filter on corpora small enough to work out by hand.
\ir begin.psql

CREATE TABLE docs (id, text) AS VALUES (1, 'a a b'), (2, 'a x'), (3, 'x y y');
CREATE TABLE target (text) AS VALUES ('a a'), (NULL), ('b c');

SELECT gives($$SELECT output, rows_in, rows_out, words_in, words_out, round(uce_before::numeric, 6),
                      round(uce_after::numeric, 6), threshold IS NOT NULL, digest IS NOT NULL
               FROM curate.uce_filter('docs', 'target', 'paper', keep_units => 0.5,
                                      unit => 'document', method => 'one_shot')$$,
             '(paper,3,2,8,5,2.377444,1.792481,t,t)', 'the summary of the worked example');
SELECT gives($$SELECT id, kept, round(score::numeric, 6), reason, words_in, words_out
               FROM paper_decisions ORDER BY id$$,
             '(1,t,0.429911,kept,3,3) (2,t,-0.070089,kept,2,2) (3,f,-0.584963,raises_uce,3,0)',
             'its decisions');
SELECT gives('TABLE paper ORDER BY id', '(1,"a a b") (2,"a x")', 'its view');

CREATE FUNCTION filtered(corpus text, options text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($q$SELECT FROM curate.uce_filter(%L, 'target', %L, replace => true, %s)$q$,
                   corpus, corpus || '_out', options);
    RETURN format('SELECT id FROM %I ORDER BY id', corpus || '_out');
END $$;

SELECT gives(filtered('docs', options || CASE WHEN options ~ 'method' THEN '' ELSE $$, method => 'greedy'$$ END), want, options)
FROM (VALUES
    ($$keep_units => 0.99, method => 'one_shot'$$, '(1) (2)'),
    ($$keep_units => 1, method => 'one_shot'$$, '(1) (2) (3)'),
    ($$keep_units => 0.01, method => 'one_shot'$$, '(1)'),
    ($$keep_words => 5, method => 'one_shot'$$, '(1) (2)'),
    ($$keep_words => 4, method => 'one_shot'$$, '(1)'),
    ('keep_words => 2', ''), ('keep_words => 100', '(1) (2) (3)'),
    ('keep => 0.625', '(1) (2)'), ('keep => 0.624', '(1)'), ('keep => 1', '(1) (2) (3)'),
    ('keep => 0.625, rounds => 1', '(1) (2)'), ('keep => 0.625, rounds => 64', '(1) (2)')
) v (options, want);

CREATE TABLE equal AS SELECT id, 'a x' AS text FROM generate_series(10, 1, -1) id;
SELECT gives(filtered('equal', options), '(1) (2) (3)', 'on a tie the later key goes first: ' || options)
FROM unnest(ARRAY['keep => 0.3', $$keep => 0.3, unit => 'line'$$, 'keep => 0.3, rounds => 4',
                  $$keep_units => 0.3, method => 'one_shot'$$]) options;
SELECT gives(filtered('equal', $$keep_units => 0.9, method => 'one_shot'$$) || ' DESC LIMIT 1', '(9)',
             'the number of units removed is exact');
CREATE TABLE repeated (id, text) AS VALUES (1, E'a x.\na x!\na x?'), (2, E'a x\na x');
SELECT FROM filtered('repeated', $$keep_words => 4, unit => 'line'$$);
SELECT is(text, E'a x.\na x!', 'and then the later line') FROM repeated_out;

CREATE TABLE lines (id, text) AS VALUES
    (1, E'x x\na b\r\n\n--\nc  a é\ny y\n'), (2, E'a b\nz z z\na c'), (3, E'x\n\ny'),
    (4, NULL), (5, ''), (6, E'?!\n'), (7, 'a b c');
SELECT gives($$SELECT rows_in, rows_out, words_in, words_out
               FROM curate.uce_filter('lines', 'target', 'cut', keep_words => 12, unit => 'line')$$,
             '(7,3,21,12)', 'lines as the unit');
CREATE FUNCTION chosen(options text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM filtered('docs', 'keep => 0.7' || options);
    RETURN (SELECT concat_ws(' ', arguments ->> 'unit', arguments ->> 'method') FROM curate.chain('docs_out'));
END $$;
SELECT is(chosen(options), want, 'the unit and method that go with keep' || options)
FROM (VALUES ('', 'document priced'), (', rounds => 2', 'document greedy'),
             ($$, unit => 'line'$$, 'line greedy'), ($$, unit => 'passage', rounds => 2$$, 'passage priced')
) v (options, want);
SELECT results_eq('TABLE cut ORDER BY id',
                  $$VALUES (1, E'a b\r\n\n--\nc  a é\n'), (2, E'a b\na c'), (7, 'a b c')$$,
                  'kept lines are as in the source, and lines without words stay only between them');
SELECT gives('SELECT id, kept, reason, words_in, words_out FROM cut_decisions ORDER BY id',
             '(1,t,trimmed,9,5) (2,t,trimmed,7,4) (3,f,raises_uce,2,0) (4,f,no_words,0,0) '
             '(5,f,no_words,0,0) (6,f,no_words,0,0) (7,t,kept,3,3)', 'every row has a decision');
SELECT is(removed_lines, '{[2,3)}', 'lines count from 1') FROM cut_decisions WHERE id = 2;
SELECT is(count(*), 7::bigint, 'text_hash names the text of the source')
FROM cut_decisions JOIN lines USING (id) WHERE text_hash IS NOT DISTINCT FROM curate.text_hash(text);

CREATE TABLE braces (id, text) AS VALUES (1, E'{\n "a": 1\n}'), (2, E'\n\na b\n--\n');
SELECT results_eq(replace(filtered('braces', 'keep => 1, ' || options), 'SELECT id', 'SELECT *'),
                  'TABLE braces ORDER BY id', 'a document that loses no words stays as it is: ' || options)
FROM unnest(ARRAY[$$unit => 'line'$$, $$unit => 'line', method => 'one_shot'$$,
                  $$unit => 'line', method => 'priced'$$, $$unit => 'passage'$$]) options;

CREATE TABLE essay (id, text) AS VALUES
    (1, E'\nA b c a.\n\nA a b c.\n\n* * *\n\nY y x y.\n\nX y x.\n'), (2, 'X x y y.');
SELECT FROM filtered('essay', $$keep => 0.5, unit => 'passage', cut_cost => 0,
                                tokenizer => 'standard_casefold'$$);
SELECT is(text, E'\nA b c a.\n\nA a b c.\n\n* * *\n\n', 'lines without words go with the passage that they end')
FROM essay_out;

CREATE TABLE grouped (id, topic, text) AS VALUES
    (1, 'near', 'a b'), (2, 'near', 'a c'), (3, 'far', 'x a'), (4, 'far', 'x y'),
    (5, NULL, 'y y'), (6, NULL, 'a y');
SELECT gives(filtered('grouped', options || $$, group_by => 'topic'$$), '(1) (3) (6)',
             'each group has the budget to itself, NULL too: ' || options)
FROM unnest(ARRAY['keep => 0.5, rounds => 1', $$keep_words => 2, method => 'one_shot'$$,
                  $$keep_units => 0.5, method => 'one_shot'$$]) options;

CREATE TABLE counted AS SELECT curate.to_unigram(upper(text), 'simple_casefold') AS words FROM target;
SELECT near(uce_before, 2.377444, 'a unigram target is summed, and brings its tokenizer')
FROM curate.uce_filter('docs', 'counted', 'by_unigram', keep => 0.5);
CREATE TABLE shouted AS SELECT upper(text) AS text FROM target;
SELECT near(uce_before, 2.377444, 'the tokenizer option')
FROM curate.uce_filter('docs', 'shouted', 'folded', keep => 0.5, tokenizer => 'standard_casefold');
CREATE TABLE nothing (id integer, text text);
SELECT gives($$SELECT rows_in, rows_out FROM curate.uce_filter('nothing', 'target', 'none', keep => 0.5)$$,
             '(0,0)', 'an empty corpus');

SELECT refuses(format($$SELECT curate.uce_filter('docs', 'target', 'bad'%s)$$, options),
               '22023', cause, 'uce_filter' || options)
FROM (VALUES
    ('', 'keep'), (', keep => 0.5, keep_words => 3', 'keep'),
    (', keep => -0.1', 'keep'), (', keep => 1.1', 'keep'), ($$, keep => 'NaN'$$, 'keep'),
    (', keep_words => -1', 'keep_words'), (', keep_units => 0.5', 'one_shot'),
    ($$, keep_units => 2, method => 'one_shot'$$, 'keep_units'),
    ($$, keep => 0.5, unit => 'word'$$, 'unit'), ($$, keep => 0.5, method => 'best'$$, 'method'),
    (', keep => 0.5, rounds => 0', 'rounds'), (', keep => 0.5, rounds => 1000000', 'rounds'),
    ($$, keep => 0.5, tokenizer => 'fancy'$$, 'fancy'),
    ($$, keep_units => 0.5, method => 'priced'$$, 'one_shot'),
    ($$, keep => 0.5, unit => 'passage', method => 'greedy'$$, 'priced'),
    ($$, keep => 0.5, unit => 'passage', cut_cost => -1$$, 'cut_cost'),
    ($$, keep => 0.5, unit => 'passage', cut_cost => 'NaN'$$, 'cut_cost'),
    ($$, keep => 0.5, whole_column => 'id'$$, 'passage'),
    ($$, keep => 0.5, rounds => 4, cost_column => 'id'$$, 'priced'),
    ($$, keep_cost => 5, unit => 'passage'$$, 'cost_column'),
    ($$, keep_cost => 0, unit => 'passage', cost_column => 'id'$$, 'keep_cost'),
    ($$, keep_words => 5, unit => 'passage', cost_column => 'id'$$, 'keep_words')
) v (options, cause);
SELECT refuses($$SELECT curate.uce_filter('docs', 'counted', 'bad', keep => 0.5, tokenizer => 'simple')$$,
               '22023', 'tokenizer', 'a tokenizer that contradicts the target');
CREATE TABLE wordless (text) AS VALUES ('?'), (NULL);
SELECT refuses(format($$SELECT curate.uce_filter('docs', %L, 'bad', keep => 0.5)$$, name),
               '22023', 'target', 'an empty target: ' || name)
FROM unnest('{nothing,wordless}'::text[]) name;
CREATE TABLE questions (question) AS VALUES ('a');
SELECT refuses($$SELECT curate.uce_filter('docs', 'questions', 'bad', keep => 0.5)$$,
               '42703', 'questions', 'a target without text');
SELECT refuses(format($$SELECT curate.uce_filter('docs', 'target', 'bad', keep => 0.5,
                                                 unit => 'passage', %s => 'text')$$, option),
               '42804', 'text', 'a column of the wrong type: ' || option)
FROM unnest('{whole_column,cost_column}'::text[]) option;
CREATE TABLE foreign_words (text) AS VALUES ('le la les');
SELECT refuses($$SELECT curate.uce_filter('docs', 'foreign_words', 'bad', keep => 0.5, unit => 'passage')$$,
               '22023', 'no word of the target', 'a corpus that prices cannot rank');
SELECT refuses($$SELECT curate.prices('paper')$$, '42809', 'no prices', 'the prices of another method');

\ir end.psql
