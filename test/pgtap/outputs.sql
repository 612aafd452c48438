-- Managing outputs: selections, replace, refresh, verify, explain and drop_selection.
\ir begin.psql

CREATE TABLE docs (id, text) AS VALUES (1, 'a a b'), (2, 'a x'), (3, 'x y y'), (4, 'a x');
CREATE TABLE target (text) AS VALUES ('a a b c');
CREATE TABLE first_run AS SELECT * FROM curate.dedup('docs', 'once');
INSERT INTO first_run SELECT * FROM curate.uce_filter('once', 'target', 'best', keep_words => 5, unit => 'line');

SELECT gives($$SELECT output, decisions, source, operation, created_at <= clock_timestamp(),
                      extension_version = (SELECT extversion FROM pg_extension WHERE extname = 'pg_curate'),
                      icu_version ~ '^\d+\.'
               FROM curate.selections ORDER BY output::text$$,
             '(best,best_decisions,once,uce_filter,t,t,t) (once,once_decisions,docs,dedup,t,t,t)', 'selections');
SELECT ok(arguments @> '{"target": "public.target", "keep_words": 5, "unit": "line", "method": "greedy",
                         "rounds": 4, "id_column": "id", "text_column": "text"}', 'arguments have their defaults')
FROM curate.selections WHERE output = 'best'::regclass;
SELECT is((summary ->> 'digest')::uuid, digest, output || ': the summary is recorded')
FROM curate.selections JOIN first_run USING (output);
SELECT gives($$SELECT pg_curate_format, output, decisions, obj_description(decisions) IS NULL FROM best_record$$,
             '(3,best,best_decisions,t)', 'the record is a versioned table, and no comment');
CREATE TABLE bystander_decisions ();
COMMENT ON TABLE bystander_decisions IS '{"pg_curate" is not JSON';
SELECT is(count(*), 2::bigint, 'other comments are ignored') FROM curate.selections;

SELECT gives($$SELECT step, output, operation, kept, reason FROM curate.explain('best', '3')$$,
             '(1,once,dedup,t,kept) (2,best,uce_filter,f,raises_uce)', 'explain follows the chain');
SELECT gives($$SELECT kept, reason, details -> 'duplicate_of' FROM curate.explain('best', '4') WHERE step = 1$$,
             '(f,duplicate,2)', 'with the operation''s own columns');
SELECT is_empty($$SELECT FROM curate.explain('best', '99') WHERE kept IS NOT NULL$$, 'a key that no step saw');

SELECT results_eq($$SELECT * FROM curate.refresh('best')$$, 'TABLE first_run', 'refresh repeats the chain');
CREATE TABLE places AS SELECT id, ctid AS place FROM best_decisions;
SELECT FROM curate.refresh('best');
SELECT set_eq('SELECT id, ctid AS place FROM best_decisions', 'TABLE places', 'and rewrites no unchanged row');

SELECT gives($$SELECT * FROM curate.verify('once')$$, '(0,0,0,{})', 'verify of an unchanged source');
UPDATE docs SET text = 'c a b' WHERE id = 1;
DELETE FROM docs WHERE id = 3;
INSERT INTO docs VALUES (5, 'y y y y'), (6, NULL), (7, 'z');
SELECT gives($$SELECT * FROM curate.verify('once')$$, '(1,1,3,{})', 'verify of a moved source');
SELECT gives('SELECT id FROM once', '(2)', 'the view leaves changed and new rows out');
SELECT gives($$SELECT output, rows_in FROM curate.refresh('best')$$, '(once,6) (best,5)', 'refresh takes them in');
SELECT gives('SELECT id FROM best ORDER BY id', '(1) (2)', 'from the source down');
SELECT gives($$SELECT * FROM curate.verify('once')$$, '(0,0,0,{})', 'NULL text is not a change');
UPDATE docs SET text = CASE id WHEN 6 THEN 'z' END WHERE id IN (6, 7);
SELECT gives($$SELECT * FROM curate.verify('once')$$, '(2,0,0,{})', 'but text to or from NULL is');
SELECT gives('SELECT id FROM once ORDER BY id', '(1) (2) (5)', 'and the view agrees');

CREATE VIEW on_top AS SELECT id FROM best;
CREATE ROLE curate_test_reader;
GRANT SELECT ON best, best_decisions TO curate_test_reader;
SELECT refuses($$SELECT curate.dedup('docs', 'best')$$, '42P07', 'best', 'an output is not replaced unasked');
SELECT FROM curate.uce_filter('once', 'target', 'best', keep_words => 3, unit => 'line', replace => true);
SELECT gives('TABLE on_top', '(1)', 'a view on an output survives replace');
SELECT is(arguments ->> 'keep_words', '3', 'the record is replaced')
FROM curate.selections WHERE output = 'best'::regclass;
ALTER TABLE docs ADD url text;
SELECT FROM curate.refresh('best');
SELECT columns_are('best', '{id,text,url}'::name[], 'a new column of the source reaches the output');
SELECT FROM curate.dedup('docs', 'best', replace => true);
SELECT gives($$SELECT source, operation, (SELECT count(*) FROM on_top) FROM curate.selections
               WHERE output = 'best'::regclass$$, '(docs,dedup,5)', 'replace by another operation and source');
SELECT has_column('best_decisions', 'duplicate_of', 'with its own columns');
SELECT hasnt_column('best_decisions', 'removed_lines', 'and not the former ones');
SELECT ok(has_table_privilege('curate_test_reader', name, 'SELECT'), 'grants survive on ' || name)
FROM unnest('{best,best_decisions}'::text[]) name;
SELECT FROM curate.uce_filter('once', 'target', 'best', keep_words => 3, unit => 'line', replace => true);

CREATE TABLE other_shape (id, text) AS VALUES ('k', 'a');
SELECT FROM curate.dedup('docs', 'reshaped');
ALTER VIEW reshaped OWNER TO curate_test_reader;
GRANT SELECT (id) ON reshaped TO PUBLIC;
SELECT FROM curate.dedup('other_shape', 'reshaped', replace => true);
SELECT view_owner_is('reshaped', 'curate_test_reader', 'the owner survives a change of key type');
SELECT ok(has_column_privilege('public', 'reshaped', 'id', 'SELECT'), 'and so do grants on columns');
DROP TABLE other_shape CASCADE;
SELECT is(rows_in, 6::bigint, 'decisions whose view was dropped with its source can be replaced')
FROM curate.dedup('docs', 'reshaped', replace => true);
SELECT FROM curate.drop_selection('reshaped');

SELECT refuses(format($$SELECT curate.dedup('docs', %L, replace => true)$$, name), '42...', name,
               'replace never overwrites ' || name)
FROM unnest('{target,on_top,bystander,once_decisions,docs}'::text[]) name;
SELECT refuses(format($$SELECT curate.dedup(%L, 'once', replace => true)$$, name), '42P19', 'once',
               'a source that depends on the output: ' || name)
FROM unnest('{once,best}'::text[]) name;
SELECT refuses(format('SELECT curate.%s', format(call, name)), '42809', name, format(call, name))
FROM unnest('{refresh(%L),verify(%L),"explain(%L, ''1'')",drop_selection(%L)}'::text[]) call,
     unnest('{docs,on_top}'::text[]) name;

CREATE SCHEMA moved;
ALTER TABLE docs RENAME TO pages;
ALTER TABLE pages SET SCHEMA moved;
ALTER VIEW once RENAME TO single;
ALTER TABLE best_decisions RENAME TO verdicts;
SELECT gives('SELECT output, decisions, source FROM curate.selections ORDER BY output::text',
             '(best,verdicts,single) (single,once_decisions,moved.pages)', 'renamed relations are followed');
INSERT INTO moved.pages VALUES (8, 'new');
SELECT gives($$SELECT output, rows_in FROM curate.refresh('best')$$, '(single,7) (best,6)', 'by refresh');
SELECT gives($$SELECT * FROM curate.verify('best')$$, '(0,0,0,{})', 'by verify');
SELECT gives($$SELECT output FROM curate.explain('best', '8')$$, '(single) (best)', 'and by explain');
ALTER TABLE target RENAME TO benchmark;
SELECT refuses($$SELECT curate.refresh('best')$$, '42P01', 'target', 'a target is remembered by its name');

SELECT refuses($$SELECT curate.drop_selection('single')$$, '2BP01', 'single', 'an output in use is not dropped');
ALTER TABLE moved.pages RENAME text TO body;
SELECT refuses(format($$SELECT curate.%s('single')$$, f), '42703', 'column "text"', f || ' after a column is renamed')
FROM unnest('{verify,refresh}'::text[]) f;
DROP VIEW on_top;
SELECT FROM curate.drop_selection('best');
SELECT is_empty($$SELECT FROM pg_class WHERE relname IN ('best', 'verdicts', 'best_record')$$, 'drop_selection drops all parts');
SELECT gives('SELECT output FROM curate.selections', '(single)', 'and the record with them');

\ir end.psql
