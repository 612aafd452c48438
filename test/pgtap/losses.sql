-- Loss tables, their trajectories, what their runs know, and fact_capacity.
\ir begin.psql

CREATE TABLE facts ("Key" uuid, text text);
SELECT FROM curate.create_loss_table('facts', 'by_uuid', id_column => 'Key');
SELECT gives($$SELECT attname, atttypid::regtype FROM pg_attribute
               WHERE attrelid = 'by_uuid'::regclass AND attnum > 0 ORDER BY attnum$$,
             '(run,text) (step,bigint) (id,uuid) (span,int4range) (loss,"double precision") '
             '(tokens,integer) (text_hash,uuid) (correct,boolean)', 'the columns, with the key type of the corpus');

CREATE TABLE docs (id integer, text text);
SELECT FROM curate.create_loss_table('docs', 'losses');
SELECT refuses(format($$INSERT INTO losses (run, step, id, loss, tokens) VALUES ('r', 1, 4711, %L, 1)$$, loss),
               '23514', '4711', 'a loss of ' || loss || ', with its id')
FROM unnest('{NaN,Infinity,-Infinity,-1}'::text[]) loss;

INSERT INTO losses (run, step, id, span, loss, tokens) VALUES
    ('r', 30, 1, NULL, 1, 1), ('r', 10, 1, NULL, 5, 1), ('r', 20, 1, NULL, 3, 1), ('r', 30, 1, NULL, 1, 1),
    ('r', 10, 1, '[0,2)', 0, 1), ('s', 10, 1, NULL, 2000, 1);
SELECT gives($$SELECT run, id, span, first_loss, last_loss, mean_loss, round(slope::numeric, 6),
                      round(memorised::numeric, 6)
               FROM losses_trajectories ORDER BY run, span$$,
             '(r,1,"[0,2)",0,0,0,,1.000000) (r,1,,5,1,3,-0.200000,0.367879) (s,1,,2000,2000,2000,,0.000000)',
             'a trajectory for each run, row and span counts a repeat once, and a huge loss does not underflow');

SELECT refuses($$SELECT curate.create_loss_table('docs', 'losses')$$, '42P07', 'losses', 'a name in use');
SELECT refuses($$SELECT curate.create_loss_table('facts', 'bad')$$, '42703', 'id', 'a missing key');
SELECT refuses($$SELECT curate.create_loss_table('docs', repeat('n', 51))$$, '42622', 'long',
               'a name that _trajectories would truncate');
SELECT FROM curate.create_loss_table('docs', '"My ""%s"" losses"');
SELECT has_view('My "%s" losses_trajectories', 'an awkward name stays a name');

SET client_min_messages = error;
CREATE PUBLICATION of_losses FOR TABLE losses;
SELECT lives_ok($$DELETE FROM losses WHERE step = 20$$, 'a published loss table takes deletions');

-- Run "batches" ends on a batch of one row. Rows 4 and 5 are copies.
SELECT FROM curate.create_loss_table('docs', 'marked');
INSERT INTO marked (run, step, id, loss, tokens, text_hash, correct)
SELECT run, step, id, loss, 2, curate.text_hash(least(id, 4)::text), correct
FROM (VALUES ('batches', 1, 1, 9, false), ('batches', 1, 2, 0, true), ('batches', 2, 3, 800, false),
             ('batches', 3, 1, 0, true),
             ('ours', 1, 3, 0, true), ('ours', 5, 1, 0, true), ('ours', 5, 2, 0, true),
             ('ours', 5, 3, 800, false), ('ours', 5, 4, 0, true), ('ours', 5, 5, 0, true),
             ('theirs', 7, 0, 0, true), ('theirs', 7, 1, 800, false), ('theirs', 7, 2, 800, false),
             ('theirs', 7, 3, 0, true), ('theirs', 7, 5, 0, true),
             ('apart', 1, 0, 0, true), ('unmarked', 1, 1, 0, NULL), ('unmarked', 1, 2, 0, true))
     v (run, step, id, loss, correct);
SELECT gives($$SELECT run, step, facts, memorised, tokens, correct, first_step
               FROM curate.runs('marked') WHERE run IN ('batches', 'ours', 'unmarked')$$,
             '(batches,3,3,2,6,2,1) (ours,5,4,3,8,3,5) (unmarked,1,2,2,4,,1)',
             'a run is summed up by the latest loss of each distinct fact');
SELECT gives($$SELECT * FROM curate.compare_runs('marked', 'ours', 'theirs')$$, '(4,3,2,2,1,3,2)',
             'runs are compared on the facts that both scored last');
SELECT gives($$SELECT * FROM curate.compare_runs('marked', 'ours', 'unmarked')$$, '(2,,,,,2,2)',
             'right answers are not counted from some of the losses');
SELECT refuses($$SELECT curate.compare_runs('marked', 'ours', 'apart')$$, '22023', 'share no fact',
               'two runs that share no fact');
SELECT refuses($$SELECT curate.compare_runs('marked', 'ours', 'it''s')$$, '22023',
               'no losses of run "it''s"', 'a run that is not there');
ALTER TABLE marked DROP COLUMN correct;
SELECT gives($$SELECT * FROM curate.compare_runs('marked', 'ours', 'theirs')$$, '(4,,,,,3,2)',
             'a table of an earlier release is compared by its losses');

SELECT is(curate.fact_capacity(1000, 20)::bigint, 100::bigint, 'two bits a parameter by default');
SELECT is(curate.fact_capacity(70000000000, 35, bits_per_parameter => 1)::bigint, 2000000000::bigint,
          'a large model');
SELECT refuses(format('SELECT curate.fact_capacity(%s)', arguments), '22023', '',
               'fact_capacity(' || arguments || ')')
FROM unnest(ARRAY['1000, 0', '-1, 20', '1000, 20, -2']) arguments;
SELECT lives_ok($$SELECT curate.prune('docs', 'losses', 'o', run => 's',
                                      capacity => curate.fact_capacity(1000, 20))$$, 'prune accepts it');

\ir end.psql
