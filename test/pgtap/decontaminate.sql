-- decontaminate.
\ir begin.psql

CREATE FUNCTION run(first integer, last integer) RETURNS text
RETURN (SELECT string_agg('w' || n, ' ') FROM generate_series(first, last) n);
CREATE TABLE bench (text, prompt) AS VALUES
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

SELECT gives(dropped(', overlap => NULL'), '(1) (3) (4)', '13 words in a row, or a whole text of 8, in any case and spacing');
SELECT results_eq('SELECT kept, reason, matched FROM clean_decisions WHERE id <= 4 ORDER BY id',
                  $$VALUES (false, 'contaminated', run(5, 17)), (true, 'kept', NULL),
                           (false, 'contaminated', run(18, 30)), (false, 'contaminated', run(41, 48))$$,
                  'matched holds the shared words');
SELECT gives(dropped(', overlap => NULL, ngram => 12'), '(1) (2) (3) (4)', 'ngram');
SELECT gives(dropped(', overlap => NULL, min_words => 7'), '(1) (3) (4) (6)', 'min_words');
SELECT gives(dropped($$, overlap => NULL, target_columns => '{text,prompt}'$$), '(1) (3) (4) (8)',
             'each target column is matched on its own');
SELECT gives(dropped($$, target_columns => '{prompt}'$$), '(8)', 'and only those named');

SELECT gives(dropped(''), '(1) (3) (4) (5) (6)', 'by default, overlap counts too, but a short text needs all its words');
SELECT gives('SELECT id, round(score::numeric, 2), matched_ids FROM clean_decisions WHERE id IN (2, 5, 9, 10) ORDER BY id',
             '(2,0.36,) (5,1.00,) (9,,) (10,0.00,)', 'score is the best overlap, and this target has no ids');
SELECT gives('SELECT matched FROM clean_decisions WHERE id = 5', format('("%s x w48")', run(41, 47)),
             'matched shows where, and a single letter is skipped');
SELECT gives(dropped(', overlap => 1'), '(1) (3) (4) (5) (6)', 'overlap');

CREATE TABLE quiz (id, name, text) AS VALUES
    (7, 'sky', E'Why isn''t the sky green at noon?\nlight scatters\nocean reflects'),
    (10, 'sum', 'A farmer sells 1,250 eggs, and doesn''t keep any'),
    (9, NULL, 'A farmer sells 1,250 eggs, and doesn''t keep any'),
    (11, 'count', 'Count 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14 aloud');
CREATE TABLE pages (id, text) AS VALUES
    (1, E'Why isn’t the sky green at noon?\nA. light scatters\nB. ocean reflects\nAnswer: A'),
    (2, E'A far\u00ADmer sells 1,250 eg\u2060gs, and doesn''t ke\u200Dep any'),
    (3, 'A _farmer_ sells 1,250 _eggs_, and doesn’t keep any'),
    (4, 'A farmer sells 1250 eggs and doesnt keep any'),
    (5, 'May 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18');
SELECT FROM curate.decontaminate('pages', 'quiz', 'fair');
SELECT gives('SELECT id, score, matched_ids FROM fair_decisions ORDER BY id',
             '(1,1,{7}) (2,1,"{10,9}") (3,1,"{10,9}") (4,1,"{10,9}") (5,0,)',
             'labels and typography hide nothing, and a calendar is no quotation');
SELECT FROM curate.decontaminate('pages', 'quiz', 'fair', replace => true, overlap => NULL, target_id_column => 'name');
SELECT gives('SELECT id, score, matched_ids FROM fair_decisions WHERE NOT kept ORDER BY id',
             '(2,,{sum}) (3,,{sum}) (4,,{sum})', 'runs alone, and another column of ids');

CREATE TABLE contracted (text) AS VALUES ('I''m sure it''s what they''d want');
CREATE TABLE letters (id, text) AS VALUES (1, 'Well, I''m sure it''s what they''d want.');
SELECT gives($$SELECT rows_out FROM curate.decontaminate('letters', 'contracted', 'unsent', overlap => NULL)$$,
             '(0)', 'apostrophes count towards min_words');

CREATE TABLE german (text) AS VALUES ('die Straße ist ﬂach');
CREATE TABLE copies (id, text) AS VALUES (1, 'DIE STRASSE IST FLACH'), (2, 'dies traße ist flach');
SELECT FROM curate.decontaminate('copies', 'german', 'folded', ngram => 4, min_words => 4);
SELECT gives('SELECT id FROM folded', '(2)', 'folding is Unicode''s, and word boundaries count');

SELECT refuses(format('SELECT dropped(%L)', options), state, cause, 'decontaminate' || options)
FROM (VALUES
    (', ngram => 0', '22023', 'ngram'), (', ngram => 2000000000', '22023', 'ngram'),
    (', min_words => 0', '22023', 'min_words'), ($$, target_columns => '{}'$$, '22023', 'target_columns'),
    ($$, target_columns => '{answer}'$$, '42703', 'answer'),
    (', overlap => 0', '22023', 'overlap'), (', overlap => 60', '22023', 'overlap'),
    ($$, overlap => 'NaN'$$, '22023', 'overlap'), ($$, target_id_column => 'key'$$, '42703', 'key')
) v (options, state, cause);
DELETE FROM bench;
SELECT refuses($$SELECT dropped('')$$, '22023', 'target', 'an empty target');

\ir end.psql
