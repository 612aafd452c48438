-- dedup.
\ir begin.psql

CREATE TABLE docs (id, text) AS VALUES
    (7, 'same'), (-3, 'same'), (5, 'same'), (1, 'Same'), (2, 'same '),
    (10, 'é'), (11, normalize('é', NFD)), (20, ''), (21, ''), (30, NULL), (31, NULL);

SELECT gives($$SELECT rows_in, rows_out, uce_before, threshold FROM curate.dedup('docs', 'once')$$,
             '(11,8,,)', 'the summary');
SELECT gives('SELECT id, reason, duplicate_of FROM once_decisions WHERE NOT kept ORDER BY id',
             '(5,duplicate,-3) (7,duplicate,-3) (21,duplicate,20)',
             'the lowest key of byte-equal texts stays, and NULL equals nothing');
SELECT gives('SELECT DISTINCT reason, duplicate_of FROM once_decisions WHERE kept', '(kept,)', 'kept rows');
SELECT gives('SELECT id FROM once ORDER BY id', '(-3) (1) (2) (10) (11) (20) (30) (31)', 'the view');

CREATE TABLE named (id, text) AS VALUES ('a', 'x'), ('B', 'x'), ('10', 'y'), ('9', 'y');
SELECT FROM curate.dedup('named', 'named_once');
SELECT set_eq('SELECT id FROM named_once', ARRAY['B', '10'], 'text keys compare as bytes');
SELECT col_type_is('named_once_decisions', 'duplicate_of', 'text', 'duplicate_of has the type of the key');

CREATE TABLE long AS SELECT id, repeat('word ', 100000) || id / 2 AS text FROM generate_series(1, 3) id;
SELECT FROM curate.dedup('long', 'long_once');
SELECT gives('SELECT id FROM long_once ORDER BY id', '(1) (2)', 'long texts that differ in their last byte');

CREATE TABLE rated (id, text, rating, notes) AS VALUES
    (1, 'same', NULL, '{}'::json), (2, 'same', 1, NULL), (4, 'same', 3, NULL), (3, 'same', 3, NULL);
SELECT FROM curate.dedup('rated', 'best', prefer => 'rating');
SELECT gives('SELECT id, duplicate_of FROM best_decisions ORDER BY id', '(1,3) (2,3) (3,) (4,3)',
             'the highest preference stays, then the lowest key, and NULL comes last');

CREATE FUNCTION run(first integer, last integer) RETURNS text
RETURN (SELECT string_agg('w' || n, ' ') FROM generate_series(first, last) n);
SELECT is(curate.similarity(run(1, 14), run(3, 16)), 8 / 12::float8, 'similarity counts 5-grams');
SELECT is(curate.similarity(run(1, 5), upper(run(1, 5)) || E'!\n'), 1::float8,
          'whatever the case and punctuation');
SELECT gives($$SELECT curate.similarity(a, b) FROM (VALUES ('', ''), ('', '!'), ('a b', 'a b'), ('a b', 'A b'),
                                                           ('a', NULL)) v (a, b)$$,
             '(1) (0) (1) (0) ()', 'a text without a 5-gram is similar only to itself');

CREATE TABLE pages (id, text, rating) AS VALUES
    (1, run(1, 200), 1), (2, run(1, 200) || E'\n', 1), (3, 'Home: ' || run(1, 199), 2), (4, run(101, 300), 3),
    (10, '', 0), (11, '', 0), (12, '...', 0), (13, 'so short', 0), (14, 'So short!', 0), (15, 'so short', 0),
    (20, NULL, 0), (21, NULL, 0);
SELECT FROM curate.dedup('pages', 'single', similarity => 0.8);
SELECT gives('SELECT id, reason, duplicate_of, score > 0.9 FROM single_decisions WHERE NOT kept ORDER BY id',
             '(2,duplicate,1,t) (3,duplicate,1,t) (11,duplicate,10,t) (15,duplicate,13,t)',
             'near-duplicates go, but short texts only if they are equal');
SELECT gives('SELECT id FROM single ORDER BY id', '(1) (4) (10) (12) (13) (14) (20) (21)', 'the rest stay');
SELECT FROM curate.dedup('pages', 'single', replace => true, similarity => 0.8, prefer => 'rating');
SELECT gives('SELECT id, duplicate_of FROM single_decisions WHERE id < 10 ORDER BY id',
             '(1,3) (2,3) (3,) (4,)', 'prefer chooses among near-duplicates');
SELECT FROM curate.dedup('pages', 'single', replace => true, similarity => 1);
SELECT gives('SELECT id, score FROM single_decisions WHERE id < 10 AND NOT kept', '(2,1)', 'a similarity of 1');
CREATE TABLE nothing (id uuid, text text);
SELECT gives($$SELECT rows_in FROM curate.dedup('nothing', 'still_nothing', similarity => 0.8)$$, '(0)', 'no rows');

SELECT refuses(format($$SELECT curate.dedup('rated', 'bad', %s)$$, options), state, cause, options)
FROM (VALUES
    ('similarity => 0', '22023', 'similarity'), ('similarity => 80', '22023', 'similarity'),
    ($$similarity => 'NaN'$$, '22023', 'similarity'), ($$prefer => 'rank'$$, '42703', 'rank'),
    ($$prefer => 'notes'$$, '42804', 'no order')
) v (options, state, cause);

\ir end.psql
