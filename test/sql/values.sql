-- The tokenizers
SELECT tokenizer, curate.words('The ﬁrst Straße, x_1! नमस्ते ภาษาไทยง่าย', tokenizer)
FROM unnest('{simple, standard, simple_casefold, standard_casefold}'::text[]) tokenizer;
SELECT curate.words('a', 'fancy');
SELECT curate.text_hash('');

-- unigram
SELECT curate.to_unigram('b a a') + curate.to_unigram('c') - curate.to_unigram('b') AS merged;
SELECT '{"counts": {"b": 1, "z": 0, "a": 2}, "tokenizer": "simple"}'::curate.unigram;
SELECT curate_internal.unigram_send(curate.to_unigram('b a a'));
SELECT '{"tokenizer": "simple", "counts": {"a": 1, "a": 2}}'::curate.unigram;
SELECT '{"tokenizer": "simple", "counts": {"a": 1.5}}'::curate.unigram;
SELECT curate.to_unigram('a', 'simple') + curate.to_unigram('a');
SELECT curate.to_unigram('a') - curate.to_unigram('a a');

-- imprint
CREATE TEMPORARY TABLE texts AS SELECT unnest('{a a b, a x, x y y}'::text[]) AS text;
CREATE TEMPORARY TABLE seen AS
    SELECT curate.imprint_agg(text, curate.to_unigram('a a b c')) AS imprint FROM texts;
TABLE seen;
SELECT round(curate.uce(imprint)::numeric, 6) AS uce FROM seen;
SELECT text, round(curate.uce_delta(text, imprint)::numeric, 6) AS delta FROM texts, seen;
SELECT word, target_share, corpus_share, round(bits::numeric, 6) AS bits
FROM seen, curate.uce_terms(imprint);
SELECT curate.uce_agg(text, curate.to_unigram('...')) FROM texts;

-- Scores decide ties and digests, so every platform has to give these very bits.
SELECT float8send(curate.uce_delta(text, imprint)) FROM texts, seen;
