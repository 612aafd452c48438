-- Loss tables, their trajectories, and fact_capacity.
\ir begin.psql

CREATE TABLE facts ("Key" uuid, text text);
SELECT FROM curate.create_loss_table('facts', 'by_uuid', id_column => 'Key');
SELECT gives($$SELECT attname, atttypid::regtype FROM pg_attribute
               WHERE attrelid = 'by_uuid'::regclass AND attnum > 0 ORDER BY attnum$$,
             '(run,text) (step,bigint) (id,uuid) (span,int4range) (loss,"double precision") '
             '(tokens,integer) (text_hash,uuid)', 'the columns, with the key type of the corpus');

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

SELECT is(curate.fact_capacity(1000, 20)::bigint, 100::bigint, 'two bits a parameter by default');
SELECT is(curate.fact_capacity(70000000000, 35, bits_per_parameter => 1)::bigint, 2000000000::bigint,
          'a large model');
SELECT refuses(format('SELECT curate.fact_capacity(%s)', arguments), '22023', '',
               'fact_capacity(' || arguments || ')')
FROM unnest(ARRAY['1000, 0', '-1, 20', '1000, 20, -2']) arguments;
SELECT lives_ok($$SELECT curate.prune('docs', 'losses', 'o', run => 's',
                                      capacity => curate.fact_capacity(1000, 20))$$, 'prune accepts it');

\ir end.psql
