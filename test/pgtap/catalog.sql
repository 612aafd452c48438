-- What the extension installs.
\ir begin.psql

CREATE VIEW members AS
SELECT classid, objid, pg_describe_object(classid, objid, 0) AS name
FROM pg_depend
WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'pg_curate');
CREATE VIEW functions AS
SELECT p.*, name FROM members JOIN pg_proc p ON classid = 'pg_proc'::regclass AND p.oid = objid;

SELECT cmp_ok(count(*), '>', 30::bigint, 'the members are found') FROM functions;
SELECT is_empty($$SELECT name FROM members
                  WHERE name !~ '^\w+ curate_internal[.]'
                    AND NOT EXISTS (SELECT FROM pg_description WHERE (classoid, objoid) = (classid, objid))
                    AND NOT EXISTS (SELECT FROM pg_depend d
                                    WHERE (d.classid, d.objid, d.deptype) = (members.classid, members.objid, 'i'))$$,
                'every object for users has a comment');
SELECT is_empty('SELECT name FROM functions WHERE proleakproof', 'no function may pass a security barrier');
SELECT is_empty($$SELECT name FROM members WHERE name ~ '^(table|sequence|materialized view) '$$,
                'the extension owns no tables');
SELECT is_empty('SELECT name FROM functions WHERE prosecdef', 'everything runs with the caller''s rights');
SELECT is_empty($$SELECT name FROM functions WHERE pronamespace::regnamespace::text NOT IN ('curate', 'curate_internal')$$,
                'every function is in one of the two schemas');
SELECT ok(has_schema_privilege('public', 'curate', 'USAGE'), 'everyone may use the schema');
SELECT ok(NOT has_schema_privilege('public', 'curate', 'CREATE'), 'but not create in it');

SELECT is_empty($$SELECT name FROM functions WHERE (provolatile, proparallel) <> ('i', 's') AND proname IN (
                      'words', 'to_unigram', 'add', 'subtract', 'total_words', 'distinct_words', 'word_count',
                      'entropy', 'entries', 'to_imprint', 'uce', 'uce_stats', 'uce_terms', 'uce_delta',
                      'text_hash', 'fact_capacity')$$, 'functions of values are immutable and parallel safe');

-- Parallel workers and Citus ask the same of an aggregate.
SELECT ok(proparallel = 's' AND aggcombinefn <> 0
          AND (aggtranstype <> 'internal'::regtype OR (aggserialfn <> 0 AND aggdeserialfn <> 0 AND aggtransspace > 0)),
          name || ' can be computed in parts')
FROM functions JOIN pg_aggregate ON aggfnoid = oid
WHERE pronamespace = 'curate'::regnamespace AND NOT starts_with(proname, '_');

SELECT ok(typreceive <> 0 AND typsend <> 0 AND typstorage <> 'p', typname || ' has binary I/O and can be toasted')
FROM pg_type WHERE oid IN ('curate.unigram'::regtype, 'curate.imprint'::regtype);
SELECT gives($$SELECT attname FROM pg_attribute WHERE attrelid = 'curate.summary'::regclass ORDER BY attnum$$,
             '(output) (rows_in) (rows_out) (words_in) (words_out) (uce_before) (uce_after) (threshold) (digest)',
             'the columns of a summary');

SET LOCAL search_path = '';
CREATE TABLE public.found AS
SELECT u + u - u = u AS unigram, i + i - i = i AS imprint
FROM curate.to_unigram('a') u, curate.to_imprint(u, u) i;
RESET search_path;
SELECT gives('TABLE found', '(t,t)', 'the operators work on an empty search_path');

\ir end.psql
