-- What must hold of every value that is accepted, and the inputs that fuzzing starts from.
--
-- Each file in targets/ adds a function check_NAME, and seeds for NAME_in if it takes text, or for
-- NAME_recv if it takes a type's binary form.
CREATE EXTENSION pg_curate;

CREATE FUNCTION check_unigram(u curate.unigram) RETURNS boolean
RETURN (SELECT coalesce(sum(count), 0) = curate.total_words(u)
               AND count(*) = curate.distinct_words(u)
               AND bool_and(count > 0 AND curate.word_count(u, word) = count) IS NOT FALSE
        FROM curate.entries(u))
       AND u - u + u = u
       AND (curate.total_words(u) = 0 OR abs(curate.uce(u, u) - curate.entropy(u)) < 1e-6);

CREATE FUNCTION check_imprint(i curate.imprint) RETURNS boolean
RETURN (SELECT abs(sum(bits) - curate.uce(i)) < 1e-6 FROM curate.uce_terms(i))
       AND (SELECT kl > -1e-6 AND missing_share BETWEEN 0 AND 1 FROM curate.uce_stats(i))
       AND i - i + i = i;

CREATE TABLE texts AS
SELECT text, u, curate.to_imprint(curate.to_unigram('a a b x', tokenizer), u) AS i
FROM (VALUES ('a a b c', 'standard'),
             ('Straße, café: ﬁne words_longer_than_sixteen_bytes', 'simple_casefold'),
             (E'我们喜欢音乐\nฉันรักแมว हिन्दी', 'standard_casefold')) v (text, tokenizer),
     curate.to_unigram(text, tokenizer) u;

CREATE TABLE seeds AS
SELECT target, lo_from_bytea(0, seed) AS object
FROM texts, LATERAL (VALUES ('tokenizers', convert_to('11' || text, 'UTF8')),
                            ('unigram_in', convert_to(u::text, 'UTF8')),
                            ('imprint_in', convert_to(i::text, 'UTF8')),
                            ('unigram_recv', curate_internal.unigram_send(u)),
                            ('imprint_recv', curate_internal.imprint_send(i))) v (target, seed);

-- Anyone may call the internal functions that decode bytes. They may refuse, but not break.
CREATE FUNCTION survives(query text, input bytea) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE query USING input;
    RETURN true;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE !~ '^(XX|42)';
END $$;
