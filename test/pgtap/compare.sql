-- compare.
\ir begin.psql

-- Every word of a source is the same, so any sample of it has a known UCE.
CREATE TABLE docs AS
SELECT id, repeat('cat ', 3) AS text, 'pets' AS source FROM generate_series(81, 100) id
UNION ALL VALUES (101, 'bug bug bug bug', 'code'), (102, NULL, 'code'), (103, 'bug bug bug', 'code');
CREATE TABLE bench (text, benchmark) AS VALUES ('cat cat cat dog', 'vets'), ('bug', 'coders');

-- Seven words and one that is missing make eight, so "dog" costs 3 bits and "cat" log2(8 / 7).
SELECT gives($$SELECT name, target, round(uce::numeric, 4), words
               FROM curate.compare('docs', 'bench', 'source', 'benchmark')$$,
             '(code,coders,0.0000,7) (pets,coders,3.0000,7) (pets,vets,0.8945,7) (code,vets,3.1699,7)',
             'each source against each benchmark, best first, on the words of the smallest');
SELECT gives($$SELECT name, target, uce = curate.uce(curate.to_unigram(repeat(word, 5)),
                                                     curate.to_unigram('cat cat cat dog bug'))
               FROM curate.compare('docs', 'bench', 'source', words => 5.9)
               JOIN (VALUES ('pets', 'cat '), ('code', 'bug ')) v (name, word) USING (name) ORDER BY 1$$,
             '(code,bench,t) (pets,bench,t)', 'one pooled target, and a number of words');
SELECT gives($$SELECT name, uce IS NULL, words FROM curate.compare('docs', 'bench', 'source', words => 8)$$,
             '(pets,f,8) (code,t,7)', 'a source with too few words has no UCE');

CREATE TABLE counted AS SELECT benchmark, curate.to_unigram(text, 'simple') AS words FROM bench;
SELECT results_eq($$SELECT * FROM curate.compare('docs', 'counted', 'source', 'benchmark')$$,
                  $$SELECT * FROM curate.compare('docs', 'bench', 'source', 'benchmark')$$, 'a unigram target');
CREATE VIEW odd ("my key", "Body", "a %s'b") AS SELECT 'k' || id, upper(text), source FROM docs;
SELECT results_eq($$SELECT * FROM curate.compare('odd', 'bench', 'a %s''b', tokenizer => 'simple_casefold',
                                                 id_column => 'my key', text_column => 'Body')$$,
                  $$SELECT * FROM curate.compare('docs', 'bench', 'source')$$, 'other columns and another tokenizer');

INSERT INTO docs VALUES (104, '?', 'blank'), (105, repeat('cat ', 6), NULL);
INSERT INTO bench VALUES ('!', 'wordless'), (NULL, NULL);
SELECT gives($$SELECT name, uce IS NULL, words FROM curate.compare('docs', 'bench', 'source')$$,
             '(pets,f,6) (,f,6) (code,f,6) (blank,t,0)', 'NULL is a source, and one without words sets no size');
SELECT gives($$SELECT target, count(uce) FROM curate.compare('docs', 'bench', 'source', 'benchmark')
               GROUP BY 1 ORDER BY 1$$,
             '(coders,3) (vets,3) (wordless,0) (,0)', 'a benchmark without words has no UCE');
CREATE VIEW nothing AS SELECT * FROM docs WHERE false;
SELECT is_empty($$SELECT * FROM curate.compare('nothing', 'bench', 'source')$$, 'an empty corpus');

CREATE VIEW twice AS TABLE docs UNION ALL SELECT * FROM docs WHERE id = 90;
CREATE VIEW keyless AS TABLE docs UNION ALL VALUES (NULL::integer, 'cat', 'pets');
CREATE VIEW many AS SELECT id, 'cat' AS text FROM generate_series(1, 10001) id;
SELECT refuses(format('SELECT curate.compare(%s)', arguments), state, cause, arguments)
FROM (VALUES ($$'twice', 'bench', 'source'$$, '23505', '90'),
             ($$'keyless', 'bench', 'source'$$, '23502', 'NULL key'),
             ($$'docs', 'nothing', 'source'$$, '22023', 'target is empty'),
             ($$'docs', NULL, 'source'$$, '22004', 'target'),
             ($$'docs', 'bench', NULL$$, '22004', 'group_by'),
             ($$'docs', 'bench', 'origin'$$, '42703', 'origin'),
             ($$'docs', 'bench', 'source', 'origin'$$, '42703', 'origin'),
             ($$'docs', 'bench', 'source', words => 0$$, '22023', 'words'),
             ($$'docs', 'bench', 'source', words => 'NaN'$$, '22023', 'words'),
             ($$'docs', 'counted', 'source', tokenizer => 'standard'$$, '22023', 'tokenizer'),
             ($$'many', 'bench', 'id'$$, '54000', 'groups'),
             ($$'docs', 'many', 'source', 'id'$$, '54000', 'groups')) v (arguments, state, cause);

\ir end.psql
