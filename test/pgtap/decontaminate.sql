-- decontaminate.
\ir begin.psql

CREATE FUNCTION run(first integer, last integer) RETURNS text
RETURN (SELECT string_agg('w' || n, ' ') FROM generate_series(first, last) n);
CREATE TABLE bench (text, question) AS VALUES
    (run(1, 30), run(1, 9)), (run(41, 48), NULL), (run(51, 57), ''), (run(61, 80), NULL), (NULL, NULL);
CREATE TABLE docs (id, text) AS VALUES
    (1, 'before ' || run(5, 17) || ' after'),
    (2, 'before ' || run(5, 16) || ' after'),
    (3, upper(replace(run(18, 30), ' ', E',\n '))),
    (4, 'so ' || run(41, 48)),
    (5, run(41, 47) || ' x w48'),
    (6, run(51, 57)),
    (7, run(24, 30) || ' ' || run(41, 46)),
    (8, 'they ask: ' || run(1, 9) || '?'),
    (9, NULL), (10, '');

CREATE FUNCTION dropped(options text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($q$SELECT FROM curate.decontaminate('docs', 'bench', 'clean', replace => true%s)$q$, options);
    RETURN 'SELECT id FROM docs EXCEPT SELECT id FROM clean ORDER BY id';
END $$;

SELECT gives(dropped(''), '(1) (3) (4)', '13 words in a row, or a whole text of 8, in any case and spacing');
SELECT results_eq('SELECT kept, reason, matched FROM clean_decisions WHERE id <= 4 ORDER BY id',
                  $$VALUES (false, 'contaminated', run(5, 17)), (true, 'kept', NULL),
                           (false, 'contaminated', run(18, 30)), (false, 'contaminated', run(41, 48))$$,
                  'matched holds the shared words');
SELECT gives(dropped(', ngram => 12'), '(1) (2) (3) (4)', 'ngram');
SELECT gives(dropped(', min_words => 7'), '(1) (3) (4) (6)', 'min_words');
SELECT gives(dropped($$, target_columns => '{text,question}'$$), '(1) (3) (4) (8)',
             'each target column is matched on its own');
SELECT gives(dropped($$, target_columns => '{question}'$$), '(8)', 'and only those named');

CREATE TABLE german (text) AS VALUES ('die Straße ist ﬂach');
CREATE TABLE copies (id, text) AS VALUES (1, 'DIE STRASSE IST FLACH'), (2, 'dies traße ist flach');
SELECT FROM curate.decontaminate('copies', 'german', 'folded', ngram => 4, min_words => 4);
SELECT gives('SELECT id FROM folded', '(2)', 'folding is Unicode''s, and word boundaries count');

SELECT refuses(format('SELECT dropped(%L)', options), state, cause, 'decontaminate' || options)
FROM (VALUES
    (', ngram => 0', '22023', 'ngram'), (', ngram => 2000000000', '22023', 'ngram'),
    (', min_words => 0', '22023', 'min_words'), ($$, target_columns => '{}'$$, '22023', 'target_columns'),
    ($$, target_columns => '{answer}'$$, '42703', 'answer')
) v (options, state, cause);
DELETE FROM bench;
SELECT refuses($$SELECT dropped('')$$, '22023', 'target', 'an empty target');

\ir end.psql
