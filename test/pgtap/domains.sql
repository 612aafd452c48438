-- route and mixture.
\ir begin.psql

CREATE TABLE domains AS
SELECT name, curate.to_unigram(text) AS words
FROM (VALUES ('pets', 'cat cat cat dog the the'), ('code', 'bug the')) v (name, text);

-- pets gives cat 0.7 * 3/6 + 0.3 * 3/8, and code 0.3 * 3/8.
SELECT gives($$SELECT name, round(uce::numeric, 6), round(margin::numeric, 6)
               FROM curate.route('cat', 'domains')$$,
             '(pets,1.112475,2.039528) (code,3.152003,)', 'pooled smoothing is the default');
SELECT results_eq($$SELECT * FROM curate.route('cat unheard', 'domains')$$,
                  $$SELECT * FROM curate.route('cat', 'domains')$$, 'it skips words that no domain has');
SELECT gives($$SELECT name, round(uce::numeric, 6) FROM curate.route('dog unheard', 'domains', 'floor')$$,
             '(code,2.000000) (pets,2.807355)', 'floor is UCE with the prompt as the target');
SELECT is_empty(format('SELECT * FROM curate.route(%L, ''domains'', %L)', prompt, smoothing),
                format('%s: no rows for %L', smoothing, prompt))
FROM unnest('{pooled,floor}'::text[]) smoothing, unnest(ARRAY['unheard', '', '?', NULL]) prompt;
SELECT refuses($$SELECT curate.route('cat', 'domains', 'laplace')$$, '22023', 'smoothing', 'unknown smoothing');

UPDATE domains SET words = curate.to_unigram('cat') WHERE name = 'code';
SELECT gives($$SELECT name FROM curate.route('cat', 'domains')$$, '(code) (pets)', 'an update is seen at once');
UPDATE domains SET words = curate.to_unigram('CAT', 'simple_casefold');
SELECT gives($$SELECT name, margin FROM curate.route('Cat', 'domains')$$, '(code,0) (pets,)',
             'the domains bring their tokenizer, and a tie falls to the name');

CREATE TABLE parts AS
SELECT name, curate.to_unigram(text) AS words
FROM (VALUES ('first', 'a a a a'), ('second', 'b'), ('useless', 'z')) v (name, text);
CREATE TABLE target (text) AS VALUES ('a a a b unheard');
SELECT gives($$SELECT name, round(weight::numeric, 4) FROM curate.mixture('parts', 'target') ORDER BY name$$,
             '(first,0.7500) (second,0.2500) (useless,0.0000)', 'the best weights');
SELECT near(m.uce, curate.uce(words, curate.to_unigram('a a a b unheard')), 'the UCE of ' || name)
FROM curate.mixture('parts', 'target') m JOIN parts USING (name);
CREATE TABLE counted AS SELECT curate.to_unigram(text) FROM target;
SELECT results_eq($$SELECT * FROM curate.mixture('parts', 'counted')$$,
                  $$SELECT * FROM curate.mixture('parts', 'target')$$, 'a unigram target');

-- The domains have 4, 1 and 1 words.
SELECT gives(format($$SELECT round(weight::numeric, 4) FROM curate.mixture('parts', 'target', %s) ORDER BY name$$,
                    arguments), want, description)
FROM (VALUES ('4', '(0.7500) (0.2500) (0.0000)', 'a supply that is enough changes nothing'),
             ('5', '(0.8000) (0.2000) (0.0000)', 'a domain gives no more than it has'),
             ('6', '(0.6667) (0.1667) (0.1667)', 'a useless domain fills what the others cannot'),
             ('6, max_copies => 1.5', '(0.7500) (0.2500) (0.0000)', 'copies add to the supply'))
     v (arguments, want, description);
SELECT refuses(format($$SELECT curate.mixture('parts', 'target', %s)$$, arguments), state, cause, arguments)
FROM (VALUES ('7', '22023', 'cannot supply 7 words'), ('0', '22023', 'words'), ($$'NaN'$$, '22023', 'words'),
             ('4, 0', '22023', 'max_copies'), ('4, NULL', '22004', 'max_copies'),
             ('NULL, 2', '22023', 'needs words')) v (arguments, state, cause);
SELECT is_empty(format('SELECT * FROM curate.mixture(%s)', arguments), 'no rows for ' || arguments)
FROM unnest(ARRAY[$$NULL, 'target'$$, $$'parts', NULL$$]) arguments;

CREATE TABLE docs AS
SELECT id, 'word' AS text, (ARRAY['first', 'second'])[id % 2 + 1] AS part FROM generate_series(1, 200) id;
CREATE TABLE best AS SELECT * FROM curate.mixture('parts', 'target');
SELECT FROM curate.sample('docs', 'mixed', keep_words => 41, group_by => 'part', weights => 'best');
SELECT gives('SELECT part, count(*) FROM mixed GROUP BY 1 ORDER BY 1', '(first,30) (second,10)',
             'sample accepts the weights');

CREATE TABLE unrelated (text) AS VALUES ('unheard');
SELECT refuses($$SELECT curate.mixture('parts', 'unrelated')$$, '22023', 'target',
               'a target that shares no word with any domain');
INSERT INTO parts VALUES ('odd', curate.to_unigram('a', 'simple'));
CREATE TABLE calls (call) AS VALUES ($$SELECT curate.route('a', %L)$$), ($$SELECT curate.mixture(%L, 'target')$$);
SELECT refuses(format(call, 'parts'), '22023', 'tokenizer', 'mixed tokenizers: ' || call) FROM calls;
SELECT refuses(format(call, 'docs'), '42703', 'name|words', 'missing columns: ' || call) FROM calls;

\ir end.psql
