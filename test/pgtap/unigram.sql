-- The unigram type: input, output, arithmetic and accessors.
\ir begin.psql

SELECT is(curate.to_unigram('b a a')::text, '{"tokenizer": "standard", "counts": {"a": 2, "b": 1}}',
          'the text form');
SELECT is(curate.to_unigram('é b B ab a _ 1', 'simple')::text,
          '{"tokenizer": "simple", "counts": {"1": 1, "B": 1, "_": 1, "a": 1, "ab": 1, "b": 1, "é": 1}}',
          'words are in byte order');
SELECT is(curate.to_unigram('?!')::text, '{"tokenizer": "standard", "counts": {}}', 'no words');
SELECT ok(curate.to_unigram(NULL) IS NULL, 'NULL text');
SELECT is(' {"counts":{"b":1,"\u0061":2} , "tokenizer":"standard"} '::curate.unigram,
          curate.to_unigram('a b a'), 'input takes any JSON spelling');
SELECT is(u::text::curate.unigram, u, 'words that need escapes survive the text form')
FROM (SELECT curate.unigram_from_counts(w, 1) FROM unnest(ARRAY['"', '\', E'a\tb', '😀']) w) t (u);
SELECT is(curate.word_count('{"tokenizer": "simple", "counts": {"a": 9007199254740993}}', 'a'),
          9007199254740993, 'counts are exact beyond the precision of a float');

SELECT refuses(format('SELECT %L::curate.unigram', input), '22...', '', 'input: ' || fault)
FROM (VALUES
    ('', 'empty'),
    ('a b', 'not JSON'),
    ('[]', 'an array'),
    ('7', 'a scalar'),
    ('{"counts": {"a": 1}}', 'no tokenizer'),
    ('{"tokenizer": "simple"}', 'no counts'),
    ('{"tokenizer": 1, "counts": {}}', 'a number for the tokenizer'),
    ('{"tokenizer": "fancy", "counts": {}}', 'an unknown tokenizer'),
    ('{"tokenizer": "simple", "counts": []}', 'counts in an array'),
    ('{"tokenizer": "simple", "counts": {"a": -1}}', 'a negative count'),
    ('{"tokenizer": "simple", "counts": {"a": 1.5}}', 'a fraction'),
    ('{"tokenizer": "simple", "counts": {"a": "1"}}', 'a string for a count'),
    ('{"tokenizer": "simple", "counts": {"a": null}}', 'null for a count'),
    ('{"tokenizer": "simple", "counts": {"a": {"b": 1}}}', 'nested counts'),
    ('{"tokenizer": "simple", "counts": {"": 1}}', 'an empty word'),
    ('{"tokenizer": "simple", "counts": {"a": 1, "a": 2}}', 'a repeated word'),
    ('{"tokenizer": "simple", "counts": {"\u0000": 1}}', 'a zero byte'),
    ('{"tokenizer": "simple", "counts": {"\ud800": 1}}', 'a lone surrogate'),
    ('{"tokenizer": "simple", "counts": {"a": 9223372036854775808}}', 'a count past 64 bits'),
    ('{"tokenizer": "simple", "counts": {"a": 9223372036854775807, "b": 1}}', 'a total past 64 bits'),
    ('{"tokenizer": "simple", "counts": {}, "extra": 1}', 'an unknown field'),
    ('{"tokenizer": "simple", "counts": {}} x', 'trailing text')
) v (input, fault);

SELECT ok(NOT curate.to_unigram('a') = curate.to_unigram('a a'), '= compares counts');
SELECT ok(NOT curate.to_unigram('a') = curate.to_unigram('b'), '= compares words');
SELECT ok(NOT curate.to_unigram('a') = curate.to_unigram('a', 'simple'), '= compares tokenizers');

SELECT is(count(*), 2::bigint, 'values can be grouped')
FROM (SELECT DISTINCT curate.to_unigram(text) FROM unnest('{a b,b a,a}'::text[]) text) t;
SELECT is(curate.to_unigram('bb a c')::jsonb::curate.unigram, curate.to_unigram('bb a c'), 'casts to jsonb and back');
SELECT refuses($$SELECT '{"tokenizer": "simple", "counts": {"a": -1}}'::jsonb::curate.unigram$$, '22...', '',
               'a cast validates as input does');
SELECT is(curate.tokenizer(curate.to_unigram('a', 'simple')), 'simple', 'tokenizer');

SELECT is(curate.to_unigram('a b') + curate.to_unigram('b c'), curate.to_unigram('a b b c'), '+');
SELECT is(curate.to_unigram('a b b c') - curate.to_unigram('b c'), curate.to_unigram('a b'),
          '- forgets a word whose count reaches zero');
SELECT is(curate.add(curate.to_unigram('a'), curate.to_unigram('')), curate.to_unigram('a'), 'add');
SELECT is(curate.subtract(curate.to_unigram('a'), curate.to_unigram('a')), curate.to_unigram(''),
          'subtract');
SELECT refuses($$SELECT curate.to_unigram('cat') - curate.to_unigram('cat cat')$$,
               '22003', 'cat', 'a count below zero');
SELECT refuses($$SELECT curate.to_unigram('cat') - curate.to_unigram('dog')$$,
               '22003', 'dog', 'subtracting an absent word');
SELECT refuses(format($$SELECT curate.to_unigram('a') %s curate.to_unigram('a', 'simple')$$, op),
               '22023', 'different tokenizers', op || ' of mixed tokenizers')
FROM unnest('{+,-}'::text[]) op;
SELECT refuses($$SELECT u + u FROM CAST('{"tokenizer": "simple", "counts": {"a": 600000000000000000}}'
                                        AS curate.unigram) u$$, '22003', '', 'a sum past the limit of 10^18');

SELECT gives($$SELECT curate.total_words(u), curate.distinct_words(u), curate.word_count(u, 'a'),
                      curate.word_count(u, 'z'), curate.entropy(u)
               FROM curate.to_unigram('a a b c') u$$, '(4,3,2,0,1.5)', 'accessors');
SELECT gives($$SELECT curate.total_words(u), curate.distinct_words(u), curate.word_count(u, 'a')
               FROM curate.to_unigram('') u$$, '(0,0,0)', 'accessors of an empty unigram');
SELECT is(curate.entropy(curate.to_unigram('a a'))::text, '0', 'one word has no entropy');
SELECT gives($$SELECT word, count FROM curate.entries(curate.to_unigram('b a a'))$$, '(a,2) (b,1)',
             'entries');

CREATE TABLE repeats AS
SELECT u, curate.to_imprint(u, curate.to_unigram('a', n)) AS i
FROM (VALUES ('a b', 'simple'), ('b a', 'simple'), ('a c', 'simple'), ('a b', 'standard'), ('a', 'simple'), (NULL, NULL)) v (t, n),
     curate.to_unigram(t, n) u;
SELECT gives('SELECT count(DISTINCT u), count(DISTINCT i) FROM repeats', '(4,3)', 'DISTINCT in an aggregate');
SELECT is_empty(format($$SELECT FROM (SELECT %1$s AS v, dense_rank() OVER (ORDER BY %1$s) AS n FROM repeats) a,
                                     (SELECT %1$s AS v, dense_rank() OVER (ORDER BY %1$s) AS n FROM repeats) b
                         WHERE (a.v %2$s b.v) <> (a.n %2$s b.n)$$, value, op),
                format('%s %s %1$s agrees with ORDER BY', value, op))
FROM unnest('{u,i}'::text[]) value, unnest('{<,<=,=,>=,>}'::text[]) op;

\ir end.psql
