-- Imprints and UCE, on the worked example.
\ir begin.psql

CREATE TABLE docs (id, text) AS VALUES (1, 'a a b'), (2, 'a x'), (3, 'x y y'), (4, NULL), (5, '');
CREATE TABLE example AS
SELECT curate.to_unigram('a a b c') AS target, curate.unigram_agg(text) AS corpus,
       curate.imprint_agg(text, curate.to_unigram('a a b c')) AS imprint
FROM docs;

SELECT near(curate.uce(imprint), 2.377444, 'uce of an imprint') FROM example;
SELECT near(curate.uce(corpus, target), 2.377444, 'uce of two unigrams') FROM example;
SELECT near(curate.uce_agg(text, target), 2.377444, 'uce_agg') FROM docs, example;
SELECT is(curate.to_imprint(corpus, target), imprint, 'to_imprint equals imprint_agg') FROM example;
SELECT is(curate.total_words(imprint), 8::bigint, 'an imprint has the total of its corpus') FROM example;
SELECT is(imprint::text, '{"tokenizer": "standard", "total": 8, "target": {"a": 2, "b": 1, "c": 1}, '
                         '"counts": {"a": 3, "b": 1}}', 'the text form') FROM example;
SELECT is(imprint::jsonb::curate.imprint, imprint, 'it reads back in any order of keys') FROM example;
SELECT is(pg_column_size(curate.to_imprint(curate.to_unigram(many), target)),
          pg_column_size(curate.to_imprint(corpus, target)), 'its size does not depend on the corpus')
FROM example, (SELECT string_agg('w' || n, ' ') FROM generate_series(1, 5000) n) t (many);

SELECT near(curate.uce_delta(text, imprint), delta, format('uce_delta of %L', text))
FROM example, (VALUES ('a a b', 0.429911), ('a x', -0.070089), ('x y y', -0.584963), ('', 0)) v (text, delta);
SELECT refuses($$SELECT curate.uce_delta('b b', imprint) FROM example$$, '22003', '',
               'uce_delta of more of a word than the corpus has');
SELECT refuses($$SELECT curate.uce_delta(repeat('x ', 9), imprint) FROM example$$, '22003', '',
               'uce_delta of more words than the corpus has');
SELECT refuses($$SELECT curate.uce_delta(repeat('x ', 5), imprint) FROM example$$, '22003', '',
               'uce_delta of more other words than the corpus has');

SELECT gives($$SELECT round(s.uce::numeric, 6), round(kl::numeric, 6), target_entropy, missing_share,
                      corpus_words, target_words
               FROM example, curate.uce_stats(imprint) s$$,
             '(2.377444,0.877444,1.5,0.25,8,4)', 'uce_stats');
SELECT gives($$SELECT word, target_share, round(bits::numeric, 6), round(excess_bits::numeric, 6)
               FROM example, curate.uce_terms(imprint) ORDER BY word$$,
             '(a,0.5,0.792481,0.292481) (b,0.25,0.792481,0.292481) (c,0.25,0.792481,0.292481)',
             'uce_terms');
SELECT is(corpus_share, 0.375::float8, 'corpus_share')
FROM example, curate.uce_terms(imprint) WHERE word = 'a';
SELECT near(curate.uce(target, target), 1.5, 'a target against itself is its entropy') FROM example;
SELECT near(curate.uce(curate.to_unigram(''), target), log(2, 3)::float8,
            'an empty corpus lacks every word') FROM example;
SELECT near(curate.uce_agg('A a', curate.to_unigram('a', 'simple_casefold')), 0,
            'the target brings its tokenizer');

CREATE TABLE parts AS
SELECT id, curate.imprint_agg(text, target) AS part FROM docs, example GROUP BY id;

SELECT is((SELECT curate.sum(part) FROM parts), imprint, 'imprints sum exactly') FROM example;
SELECT is(imprint - part + part, imprint, '- and + undo each other') FROM example, parts WHERE id = 1;
SELECT near(curate.uce(curate.subtract(imprint, part)), 2.377444 + 0.429911, 'subtract moves UCE by Δ')
FROM example, parts WHERE id = 1;
SELECT is(imprint - imprint, curate.to_imprint(curate.to_unigram(''), target),
          'an imprint keeps its target') FROM example;
SELECT ok(NOT imprint = curate.add(imprint, part), '= compares counts') FROM example, parts WHERE id = 3;
SELECT refuses($$SELECT part - imprint FROM example, parts WHERE id = 1$$, '22003', '',
               'a count below zero');
SELECT refuses($$SELECT a.part - b.part FROM parts a, parts b WHERE (a.id, b.id) = (1, 3)$$, '22003', '',
               'a count of other words below zero');

SELECT refuses(format('SELECT %s FROM example, docs, curate.to_unigram(''a b c'') other', call),
               '22023', 'different targets', call)
FROM unnest(ARRAY['imprint + curate.to_imprint(corpus, other)',
                  'imprint - curate.to_imprint(corpus, other)',
                  'curate.sum(CASE id WHEN 1 THEN imprint ELSE curate.to_imprint(corpus, other) END)',
                  'curate.uce_agg(text, CASE id WHEN 1 THEN target ELSE other END)']) call;
SELECT refuses(format($$SELECT curate.%s(curate.to_unigram('a', 'simple'), target) FROM example$$, f),
               '22023', 'different tokenizers', f || ' of mixed tokenizers')
FROM unnest('{uce,to_imprint}'::text[]) f;
SELECT refuses(format($$SELECT curate.%s, curate.to_unigram('?')) FROM example$$, call),
               '22023', 'target', call || ', an empty target)')
FROM unnest(ARRAY['uce(corpus', 'to_imprint(corpus', $$uce_agg('a'$$, $$imprint_agg('a'$$]) call;
SELECT refuses(format('SELECT %L::curate.imprint', input), '22...', '', 'imprint input: ' || input)
FROM example, unnest(ARRAY['', '{}', '[1]', target::text, left(imprint::text, -1),
                           replace(imprint::text, '"a": 3', '"z": 3'),
                           replace(imprint::text, '8', '3'), replace(imprint::text, '8', '-8')]) input;

\ir end.psql
