CREATE TABLE docs (id bigint PRIMARY KEY, text text, topic text);
INSERT INTO docs VALUES
    (1, E'plants need light\n\nclick here to subscribe\nwater is wet\n', 'science'),
    (2, 'water and light', 'science'),
    (3, E'buy now\nplants need water\nall rights reserved', 'shop'),
    (4, NULL, 'shop'),
    (5, 'water and light', 'shop'),
    (6, 'Q: What do plants need? Water, and light.', 'quiz');
CREATE TABLE arc AS SELECT 'what do plants need water and light' AS text;

-- A chain
SELECT rows_in, rows_out, digest FROM curate.dedup('docs', 'unique_docs');
SELECT rows_in, rows_out, digest FROM curate.decontaminate('unique_docs', 'arc', 'clean', ngram => 6);
SELECT words_in, words_out, round(uce_before::numeric, 6) AS before,
       round(uce_after::numeric, 6) AS after, digest
FROM curate.uce_filter('clean', 'arc', 'science', keep => 0.5, unit => 'line');
SELECT id, text FROM science ORDER BY id;
SELECT id, kept, reason, words_in, words_out, removed_lines FROM science_decisions ORDER BY id;
SELECT step, operation, kept, reason, details ->> 'matched' AS matched
FROM curate.explain('science', '6');
SELECT output, source, operation FROM curate.selections ORDER BY created_at;

-- The source moves
UPDATE docs SET text = 'light' WHERE id = 2;
INSERT INTO docs VALUES (7, 'plants', 'science');
SELECT * FROM curate.verify('unique_docs');
SELECT output, rows_in, rows_out FROM curate.refresh('science');

-- Random draws are the same everywhere
SELECT words_out, digest FROM curate.sample('docs', 'control', keep_words => 12, seed => 7);

-- Pruning
SELECT curate.create_loss_table('docs', 'losses');
INSERT INTO losses (run, step, id, loss, tokens)
    SELECT 'r1', 1, id, 2 ^ (id - 1), 4 FROM generate_series(1, 5) id;
SELECT threshold, digest FROM curate.prune('docs', 'losses', 'pruned', quantile => 0.5,
                                           method => 'flatten', min_probability => 0.25);
SELECT id, kept, score, reason, keep_probability FROM pruned_decisions ORDER BY id;

-- Errors
\set SHOW_CONTEXT never
SELECT curate.uce_filter('docs', 'arc', 'bad', keep => 2);
SELECT curate.uce_filter('docs', 'arc', 'bad', keep => 0.5, text_column => 'body');
SELECT curate.dedup('docs', 'bad', id_column => 'topic');
SELECT curate.dedup('docs', 'arc', replace => true);
SELECT curate.dedup('science', 'clean', replace => true);

SET client_min_messages = warning;
DROP TABLE docs, arc, losses, unique_docs_decisions, clean_decisions, science_decisions,
    control_decisions, pruned_decisions CASCADE;
