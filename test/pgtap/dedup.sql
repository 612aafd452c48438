-- dedup.
\ir begin.psql

CREATE TABLE docs (id, text) AS VALUES
    (7, 'same'), (-3, 'same'), (5, 'same'), (1, 'Same'), (2, 'same '),
    (10, 'é'), (11, normalize('é', NFD)), (20, ''), (21, ''), (30, NULL), (31, NULL);

SELECT gives($$SELECT rows_in, rows_out, uce_before, threshold FROM curate.dedup('docs', 'once')$$,
             '(11,8,,)', 'the summary');
SELECT gives('SELECT id, reason, duplicate_of FROM once_decisions WHERE NOT kept ORDER BY id',
             '(5,duplicate,-3) (7,duplicate,-3) (21,duplicate,20)',
             'the lowest key of byte-equal texts stays, and NULL equals nothing');
SELECT gives('SELECT DISTINCT reason, duplicate_of FROM once_decisions WHERE kept', '(kept,)', 'kept rows');
SELECT gives('SELECT id FROM once ORDER BY id', '(-3) (1) (2) (10) (11) (20) (30) (31)', 'the view');

CREATE TABLE named (id, text) AS VALUES ('a', 'x'), ('B', 'x'), ('10', 'y'), ('9', 'y');
SELECT FROM curate.dedup('named', 'named_once');
SELECT set_eq('SELECT id FROM named_once', ARRAY['B', '10'], 'text keys compare as bytes');
SELECT col_type_is('named_once_decisions', 'duplicate_of', 'text', 'duplicate_of has the type of the key');

CREATE TABLE long AS SELECT id, repeat('word ', 100000) || id / 2 AS text FROM generate_series(1, 3) id;
SELECT FROM curate.dedup('long', 'long_once');
SELECT gives('SELECT id FROM long_once ORDER BY id', '(1) (2)', 'long texts that differ in their last byte');

\ir end.psql
