-- sample.
\ir begin.psql

CREATE TABLE docs AS
SELECT id, 'two words' AS text, (ARRAY['a', 'b', NULL])[id % 3 + 1] AS topic FROM generate_series(1, 300) id;

SELECT gives($$SELECT rows_in, rows_out, words_in, words_out FROM curate.sample('docs', 'o', keep => 0.1)$$,
             '(300,30,600,60)', 'a share of the words');
SELECT gives('SELECT kept, reason, count(*) FROM o_decisions GROUP BY 1, 2 ORDER BY 1',
             '(f,not_drawn,270) (t,kept,30)', 'its decisions');
SELECT is(a.digest, b.digest, 'the default seed is 0, and a draw repeats')
FROM curate.sample('docs', 'a1', keep => 0.1) a, curate.sample('docs', 'b1', keep => 0.1, seed => 0) b;
SELECT isnt(a.digest, b.digest, 'another seed draws other rows')
FROM curate.sample('docs', 'a2', keep => 0.1) a, curate.sample('docs', 'b2', keep => 0.1, seed => 1) b;

CREATE FUNCTION drawn(options text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($q$SELECT FROM curate.sample('docs', 'o', replace => true%s)$q$, options);
    RETURN 'SELECT topic, count(*) FROM o GROUP BY 1 ORDER BY 1';
END $$;
CREATE TABLE weights (name, weight) AS VALUES ('a', 3), ('b', 1);

SELECT gives(drawn(options), want, 'sample' || options)
FROM (VALUES
    (', keep => 1', '(a,100) (b,100) (,100)'), (', keep_words => 9999', '(a,100) (b,100) (,100)'),
    (', keep_words => 1', ''), ($$, keep => 0.29, group_by => 'topic'$$, '(a,29) (b,29) (,29)'),
    ($$, keep_words => 81, group_by => 'topic', weights => 'weights'$$, '(a,30) (b,10)'),
    ($$, keep => 0.2, group_by => 'topic', weights => 'weights'$$, '(a,45) (b,15)'),
    ($$, keep_words => 400, group_by => 'topic', weights => 'weights'$$, '(a,100) (b,50)')
) v (options, want);

SELECT refuses(format('SELECT drawn(%L)', options), '22023', cause, 'sample' || options)
FROM (VALUES
    ('', 'keep'), (', keep => 0.5, keep_words => 3', 'keep'), (', keep => 2', 'keep'),
    (', keep_words => -1', 'keep_words'), ($$, keep => 0.5, weights => 'weights'$$, 'group_by')
) v (options, cause);

CREATE FUNCTION draw_by(rows text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'CREATE TABLE given (name, weight) AS VALUES ' || rows;
    RETURN drawn($q$, keep => 0.5, group_by => 'topic', weights => 'given'$q$);
END $$;
SELECT refuses(format('SELECT draw_by(%L)', rows), '22023', 'weight', 'weights ' || rows)
FROM unnest(ARRAY[$$('a', -1), ('b', 2)$$, $$('a', 0)$$, $$('a', 'NaN'::float8)$$,
                  $$('a', NULL), ('b', 1)$$]) rows;
SELECT refuses($q$SELECT draw_by($$('art', 1), ('art', 2)$$)$q$, '23505', 'art', 'a name with two weights');

SELECT FROM curate.sample('docs', 'test', keep => 0.1, group_by => 'topic') a,
            curate.sample('docs', 'train', keep => 0.1, group_by => 'topic', rest => true) b;
SELECT bag_eq('SELECT id FROM test UNION ALL SELECT id FROM train', 'SELECT id FROM docs',
              'a sample and its rest split the corpus');
SELECT gives('SELECT kept, reason, count(*), sum(words_out) FROM train_decisions GROUP BY 1, 2 ORDER BY 1',
             '(f,drawn,30,0) (t,kept,270,540)', 'the decisions of the rest');

SELECT gives(format($$SELECT words_out FROM curate.sample('docs', 'o', replace => true, keep_words => 1000,
                          group_by => 'topic', weights => 'weights', max_copies => %s)$$, most), want,
             'a short group is repeated, with max_copies ' || most)
FROM (VALUES (1, '(400)'), (3, '(850)'), (4, '(1000)')) v (most, want);
SELECT gives('SELECT topic, copies, count(*) FROM o_decisions JOIN docs USING (id) GROUP BY 1, 2 ORDER BY 1, 2',
             '(a,3,25) (a,4,75) (b,1,75) (b,2,25) (,0,100)', 'copies differ by at most one in a group');
SELECT gives('SELECT count(*) FROM o', '(200)', 'and the view has each row once');

ALTER TABLE docs ADD tokens integer DEFAULT 5;
SELECT gives(drawn(options), want, 'sample' || options)
FROM (VALUES ($$, keep_cost => 54, cost_column => 'tokens', group_by => 'topic'$$, '(a,10) (b,10) (,10)'),
             ($$, keep => 0.2, cost_column => 'tokens', group_by => 'topic'$$, '(a,20) (b,20) (,20)')) v (options, want);
SELECT gives($$SELECT summary ->> 'cost_in', summary ->> 'cost_out' FROM curate.chain('o')$$, '(1500,300)',
             'the record sums the costs');
UPDATE docs SET tokens = 6 WHERE id = 1;
SELECT gives($$SELECT * FROM curate.verify('o')$$, '(1,0,0,{})', 'verify sees a change of cost');
SELECT refuses(format('SELECT drawn(%L)', options), '22023', cause, 'sample' || options)
FROM (VALUES (', keep_cost => 5', 'cost_column'), ($$, keep_words => 5, cost_column => 'tokens'$$, 'keep_words'),
             (', keep => 1, max_copies => 0', 'max_copies'), (', keep => 3, max_copies => 2', 'keep')) v (options, cause);
SELECT refuses(format($q$UPDATE docs SET tokens = %s WHERE id = 7; SELECT drawn($$, keep => 1, cost_column => 'tokens'$$)$q$,
                      cost), '22023', 'id 7', 'a cost of ' || cost)
FROM unnest('{"NULL",0,-1}'::text[]) cost;

\ir end.psql
