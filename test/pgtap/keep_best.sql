-- keep_best.
\ir begin.psql

CREATE TABLE docs AS
SELECT id, 'two words' AS text, id * 0.5 AS rating, 5 AS tokens FROM generate_series(1, 100) id;

CREATE FUNCTION best(options text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($q$SELECT FROM curate.keep_best('docs', 'o', replace => true%s)$q$, options);
    RETURN 'SELECT min(id), count(*) FROM o';
END $$;

SELECT gives(best($$, by_column => 'rating'$$ || options), want, 'keep_best' || options)
FROM (VALUES
    (', keep => 1', '(1,100)'), (', keep_words => 21', '(91,10)'), (', keep_words => 1', '(,0)'),
    ($$, keep_cost => 15, cost_column => 'tokens'$$, '(98,3)'),
    ($$, keep => 0.5, only_where => 'id > 20'$$, '(1,60)'), (', keep => 0.1, max_copies => 2', '(91,10)')
) v (options, want);
SELECT gives($$SELECT summary ->> 'threshold', summary ->> 'words_out' FROM curate.chain('o')$$, '(45.5,30)',
             'the record has the lowest value that stays, and words with their copies');
SELECT gives($$SELECT count(*) FROM curate.copies('o')$$, '(5)', 'the better half is repeated');
UPDATE docs SET rating = 0 WHERE id = 100;
SELECT gives($$SELECT changed FROM curate.verify('o')$$, '(1)', 'verify sees a change of value');

SELECT refuses(format('SELECT best(%L)', options), state, cause, 'keep_best' || options)
FROM (VALUES
    ($$, by_column => 'rating'$$, '22023', 'keep'), ($$, by_column => 'rating', keep => 2$$, '22023', 'keep'),
    ($$, by_column => NULL, keep => 1$$, '22004', 'by_column'),
    ($$, by_column => 'stars', keep => 1$$, '42703', 'stars'), ($$, by_column => 'text', keep => 1$$, '42804', 'text'),
    ($$, by_column => 'rating', keep => 1, max_copies => 0$$, '22023', 'max_copies')
) v (options, state, cause);

\ir end.psql
