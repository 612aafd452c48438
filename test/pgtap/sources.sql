-- What every operation accepts as a corpus, and what it refuses.
\ir begin.psql

CREATE TABLE docs AS SELECT id, 'a b w' || id % 7 AS text, id % 2 AS topic FROM generate_series(1, 20) id;
CREATE TABLE target (text) AS VALUES ('a b w1'), ('a w2');
CREATE TABLE losses AS SELECT id, id AS loss FROM docs;

-- A call of each operation, with the placeholders corpus, output and further options.
CREATE TABLE operations (name, call) AS VALUES
    ('uce_filter', $$curate.uce_filter(%L, 'target', %L, keep => 0.5%s)$$),
    ('prune', $$curate.prune(%L, 'losses', %L, quantile => 0.5%s)$$),
    ('decontaminate', $$curate.decontaminate(%L, 'target', %L, ngram => 3, min_words => 3%s)$$),
    ('dedup', 'curate.dedup(%L, %L%s)'),
    ('sample', 'curate.sample(%L, %L, keep => 0.5%s)');
CREATE FUNCTION run(call text, corpus text, output text, options text = '') RETURNS curate.summary
LANGUAGE plpgsql AS $$
DECLARE
    result curate.summary;
BEGIN
    EXECUTE 'SELECT * FROM ' || format(call, corpus, output, options) INTO result;
    RETURN result;
END $$;

CREATE TABLE relations_before AS SELECT oid FROM pg_class;
CREATE TABLE settings_before AS SELECT name, setting FROM pg_settings;
CREATE TABLE plain AS SELECT name, call, r.* FROM operations, run(call, 'docs', name || '_plain') r;

SELECT is_empty($$SELECT relname FROM pg_class
                  WHERE oid NOT IN (TABLE relations_before) AND relkind NOT IN ('i', 't')
                    AND relname !~ '(plain(_decisions|_record)?|_before)$'$$, 'an operation leaves only its outputs');
SELECT set_eq('SELECT name, setting FROM pg_settings', 'TABLE settings_before', 'and changes no setting');
SELECT ok(rows_in = 20 AND rows_out BETWEEN 1 AND 19, name || ' drops some rows') FROM plain;
SELECT gives(format('SELECT count(*) FROM %s', output), format('(%s)', rows_out), name || ': rows_out') FROM plain;
SELECT columns_are(output::name, '{id,text,topic}'::name[], name || ': the columns of the source') FROM plain;
SELECT col_is_pk((output || '_decisions')::name, 'id', name || ': decisions have a primary key') FROM plain;

CREATE VIEW a_view AS TABLE docs;
CREATE MATERIALIZED VIEW a_matview AS TABLE docs;
CREATE TEMPORARY TABLE a_temporary AS TABLE docs;
CREATE UNLOGGED TABLE an_unlogged AS TABLE docs;
CREATE TABLE a_partitioned (LIKE docs) PARTITION BY LIST (topic);
CREATE TABLE part_0 PARTITION OF a_partitioned FOR VALUES IN (0);
CREATE TABLE part_1 (topic integer, text text, id integer);
ALTER TABLE a_partitioned ATTACH PARTITION part_1 FOR VALUES IN (1);
INSERT INTO a_partitioned TABLE docs;
CREATE TABLE a_parent AS SELECT * FROM docs WHERE topic = 0;
CREATE TABLE a_child () INHERITS (a_parent);
INSERT INTO a_child SELECT * FROM docs WHERE topic = 1;
CREATE TABLE a_varchar AS SELECT id, text::varchar(50) FROM docs;
CREATE DOMAIN key AS bigint NOT NULL CHECK (VALUE > 0);
CREATE DOMAIN body AS text NOT NULL;
CREATE TABLE a_domain AS SELECT id::key, text::body FROM docs;
CREATE TABLE a_bigint AS SELECT id::bigint, text FROM docs;
CREATE TABLE an_altered AS SELECT 1 AS gone, * FROM docs;
ALTER TABLE an_altered DROP gone;
-- These are the names of the decisions' columns and of the operations' arguments.
CREATE TABLE a_clashing AS
SELECT *, 1 AS kept, 2 AS score, 3 AS reason, 4 AS text_hash, 5 AS removed_lines, 6 AS loss, 7 AS output,
       8 AS s, 9 AS d
FROM docs;

SELECT is((run(call, source, name || '_of_' || source)).digest, digest, name || ' of ' || source)
FROM plain, unnest('{a_view,a_matview,a_temporary,an_unlogged,a_partitioned,a_parent,a_varchar,a_bigint,
                     a_domain,an_altered,a_clashing}'::text[]) source;
SELECT gives(format('SELECT count(*) FROM %s_of_a_clashing', name), format('(%s)', rows_out),
             name || ': clashing columns') FROM plain;
SELECT gives($$SELECT relpersistence FROM pg_class WHERE relname ~ '^dedup_of_a_temporary(_decisions|_record)?$'$$,
             '(t) (t) (t)', 'a temporary source has temporary outputs');
CREATE TABLE no_rows AS TABLE docs WITH NO DATA;
SELECT is((run(call, 'no_rows', name || '_empty')).rows_out, 0::bigint, name || ' of no rows') FROM plain;

CREATE SCHEMA "Odd %s ""schema""";
CREATE TABLE "Odd %s ""schema"""."My 'docs' %I; --" ("The ""Key""", "100% Text's", "Group \ $1") AS TABLE docs;
SELECT is((run(call, $$"Odd %s ""schema"""."My 'docs' %I; --"$$, format('%I.%I', 'Odd %s "schema"', name || $$ '%L".$$),
               $$, id_column => 'The "Key"', text_column => '100% Text''s'$$)).digest,
          digest, name || ' with awkward names') FROM plain;
SELECT gives(format('SELECT digest FROM curate.refresh(%L)', format('%I.%I', 'Odd %s "schema"', name || $$ '%L".$$)),
             format('(%s)', digest), name || ' is refreshed with them') FROM plain;
SELECT is((run(call, $$"Odd %s ""schema"""."My 'docs' %I; --"$$, name || '_odd_groups',
               $$, id_column => 'The "Key"', text_column => '100% Text''s', group_by => 'Group \ $1'$$)).digest,
          (run(call, 'docs', name || '_groups', $$, group_by => 'topic'$$)).digest, name || ' groups by one')
FROM plain WHERE name IN ('uce_filter', 'prune', 'sample');

CREATE TABLE spelled (id, text, amount, zero, padded, day, tags) AS VALUES
    (1, 'a', 1.0, '0'::float8, 'x'::bpchar, date '2026-01-01', '{1}'::integer[]),
    (2, 'a', 1.00, '-0', 'x ', '2026-01-01', '{1}');
SELECT is((run(replace(call, 'keep => 0.5', 'keep_words => 1'), 'spelled', name || '_by_' || grp,
               format(', group_by => %L', grp))).rows_out, 1::bigint, name || ': equal values are one group: ' || grp)
FROM operations, unnest('{amount,zero,padded,day,tags}'::text[]) grp WHERE name IN ('uce_filter', 'sample');

CREATE TABLE by_text AS SELECT 'key ''' || id AS id, text, id AS loss FROM docs;
CREATE TABLE by_uuid AS SELECT md5(id::text)::uuid AS id, text, id AS loss FROM docs;
CREATE TABLE by_bigint AS SELECT id - 9223372036854775807 AS id, text, id AS loss FROM docs;
CREATE TABLE by_integer AS SELECT id, text, id AS loss FROM docs;
CREATE TABLE keyed AS
SELECT name, type, r.*
FROM operations, unnest('{text,uuid,bigint,integer}'::text[]) type,
     run(replace(call, 'losses', 'by_' || type), 'by_' || type, name || '_' || type) r;
SELECT col_type_is((output || '_decisions')::name, 'id', type, name || ': a key of type ' || type) FROM keyed;
SELECT gives(format('SELECT count(*) FROM %s d, curate.explain(%L, d.id::text) e WHERE e.kept AND d.kept',
                    output || '_decisions', output), format('(%s)', rows_out),
             name || ': explain finds a key of type ' || type) FROM keyed;

CREATE TABLE repeated AS TABLE docs UNION ALL VALUES (13, 'another', 0);
CREATE TABLE null_key AS TABLE docs UNION ALL VALUES (NULL::integer, 'another', 0);
CREATE TABLE float_key AS SELECT id::float8, text FROM docs;
CREATE TABLE json_text AS SELECT id, to_jsonb(text) AS text FROM docs;
CREATE SEQUENCE a_sequence;
SELECT refuses('SELECT ' || format(call, corpus, output, options), state, cause, name || ' refuses ' || fault)
FROM operations, (VALUES
    ('repeated', 'bad', '', '23505', '13', 'a repeated key'),
    ('null_key', 'bad', '', '23502', 'null', 'a NULL key'),
    ('float_key', 'bad', '', '42804', 'double precision', 'a key of another type'),
    ('json_text', 'bad', '', '42804', 'jsonb', 'text of another type'),
    ('docs', 'bad', $$, id_column => 'key'$$, '42703', 'key', 'a missing key column'),
    ('docs', 'bad', $$, text_column => 'body'$$, '42703', 'body', 'a missing text column'),
    ('a_sequence', 'bad', '', '42809', 'a_sequence', 'a sequence'),
    (NULL, 'bad', '', '42809', 'NULL', 'a NULL corpus'),
    ('docs', NULL, '', '42602', 'NULL', 'a NULL output'),
    ('docs', 'nowhere.bad', '', '3F000', 'nowhere', 'a missing schema'),
    ('docs', repeat('é', 27), '', '42622', 'long', 'a name that _decisions would truncate')
) v (corpus, output, options, state, cause, fault);
SELECT refuses('SELECT ' || format(call, 'docs', 'bad', $$, group_by => 'genre'$$), '42703', 'genre',
               name || ' refuses a missing group column')
FROM operations WHERE name IN ('uce_filter', 'prune', 'sample');
SELECT lives_ok($$SELECT curate.dedup('docs', repeat('n', 53))$$, 'the longest name that fits');

\ir end.psql
