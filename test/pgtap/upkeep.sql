-- Outputs whose sources are altered or dropped, and options as people write them.
\ir begin.psql

CREATE TABLE docs AS
    SELECT i AS id, 'a b c ' || i AS text, 'x' AS topic, 'y' AS lang FROM generate_series(1, 10) i;
CREATE TABLE narrow AS SELECT id, text FROM docs;
CREATE TABLE arc AS SELECT 'a b' AS text;

SELECT is((curate.sample('docs', 'some_docs', keep_words => 1.25e1)).words_out, 12::bigint,
          'a number of words may be any numeric');
SELECT is((curate.uce_filter('some_docs', 'arc', 'best', unit => 'line',
                             keep_words => (SELECT sum(words_out) - 1 FROM some_docs_decisions))).words_out,
          8::bigint, 'a sum needs no cast');
SELECT throws_ok($$SELECT curate.sample('docs', 'bad', keep_words => 'NaN')$$, '22023');
SELECT results_eq($$SELECT * FROM curate.explain('best', 3)$$,
                  $$SELECT * FROM curate.explain('best', '3')$$, 'a key needs no quotes');

ALTER TABLE docs RENAME topic TO spare;
ALTER TABLE docs RENAME lang TO topic;
ALTER TABLE docs RENAME spare TO lang;
SELECT is(count(*), 2::bigint, 'a chain is refreshed after its columns swap names')
FROM curate.refresh('best');
SELECT results_eq('SELECT DISTINCT topic, lang FROM best', $$VALUES ('y', 'x')$$,
                  'and each name has its own values');

SELECT throws_ok($$SELECT curate.dedup('narrow', 'some_docs', replace => true)$$, '2BP01',
                 'cannot change the columns of public.some_docs, which other views read');

SET LOCAL client_min_messages = warning;
DROP TABLE docs CASCADE;
SELECT lives_ok($$SELECT curate.drop_selection('best_decisions')$$, 'orphaned decisions are dropped');
SELECT hasnt_table('best_decisions');

\ir end.psql
