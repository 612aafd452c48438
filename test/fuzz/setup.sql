-- What must hold of every value that is accepted, and the inputs that fuzzing starts from.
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
                            ('unigram_recv', curate._unigram_send(u)),
                            ('imprint_recv', curate._imprint_send(i))) v (target, seed);

-- Anyone may call the internal functions that decode bytes. They may refuse, but not break.
CREATE FUNCTION survives(query text, input bytea) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE query USING input;
    RETURN true;
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE !~ '^(XX|42)';
END $$;

CREATE FUNCTION check_plan(plan bytea) RETURNS boolean
RETURN (SELECT bool_and(survives(format($$SELECT curate.%s('key', NULL, E'a b\nx a\n\nc', $1)$$, f), plan))
        FROM unnest('{_tally,_candidates,_verdict}'::text[]) f);
CREATE FUNCTION check_ngrams(index bytea) RETURNS boolean
RETURN survives($$SELECT curate._shared_words('x a a b c', $1)$$, index);

INSERT INTO seeds SELECT 'ngrams_recv', lo_from_bytea(0, curate._ngram_index('a a b', 3, 2));

-- Real plans are caught on their way to the last pass of a filter.
ALTER FUNCTION curate._verdict RENAME TO real_verdict;
CREATE FUNCTION curate._verdict(key bytea, grp bytea, text text, plan bytea) RETURNS bytea
LANGUAGE sql AS $$
    INSERT INTO public.seeds VALUES ('plan_recv', lo_from_bytea(0, plan));
    SELECT curate.real_verdict(key, grp, text, plan);
$$;
CREATE TABLE docs (id, text) AS VALUES (1, E'a b\nx a\n\nc'), (2, E'x a\ny');
SELECT curate.uce_filter('docs', 'docs', 'by_line', keep => 0.5, rounds => 2),
       curate.uce_filter('docs', 'docs', 'whole', keep_units => 0.5, unit => 'document',
                         method => 'one_shot');
DROP FUNCTION curate._verdict;
ALTER FUNCTION curate.real_verdict RENAME TO _verdict;

SELECT lo_export(object, format('%s/%s/%s', :'corpus', target, object)) FROM seeds;
