-- An input is a classifier's header without its checksum, and then its body. The checksum is made
-- to match, or nothing would get past it. The input is also tried as a message to a shard.
CREATE TABLE fuzzed_classifier (chunk integer, data bytea);

CREATE FUNCTION little_endian(VARIADIC numbers integer[]) RETURNS bytea
RETURN (SELECT string_agg(substr(int4send(n), 5 - byte, 1), '' ORDER BY place, byte)
        FROM unnest(numbers) WITH ORDINALITY u (n, place), generate_series(1, 4) byte);

CREATE FUNCTION section(content bytea) RETURNS bytea
RETURN content || decode(repeat('00', (64 - length(content) % 64) % 64), 'hex');

-- Each seed has 2 words and 3 labels, and keeps 2 of 5 buckets. It is folded if it has 3 dimensions.
CREATE TABLE classifier_seeds AS
SELECT 'pgcc'::bytea || little_endian(1, loss, dimensions, 3, 2, 5, 2, 1, 3, 3, length(names))
       || section(names) || section(little_endian(1, 4))
       || section(CASE WHEN loss = 1 THEN little_endian(2, 1, 3, 0) ELSE '' END)
       || decode(repeat('0000803f000000bf', CASE WHEN dimensions = 1 THEN 16 ELSE 8 END), 'hex') AS seed
FROM generate_series(0, 2) loss, unnest('{1,3}'::integer[]) dimensions,
     CAST('</s>\000w\000__label__a\000b\000c\000' AS bytea) names;
INSERT INTO seeds SELECT 'classifier_recv', lo_from_bytea(0, seed) FROM classifier_seeds;

CREATE FUNCTION classify_with(input bytea) RETURNS bigint LANGUAGE sql AS $$
    DELETE FROM public.fuzzed_classifier;
    INSERT INTO public.fuzzed_classifier
    VALUES (0, substr(input, 1, 48) || sha256(substr(input, 49))), (1, substr(input, 49));
    SELECT curate_internal.classify_text(
        E'w\tb \u00e9\u5b57 __label__x words_longer_than_sixteen_bytes ' || repeat('w x ', 150),
        curate_internal.open_classifier('public.fuzzed_classifier'), scored)
    FROM generate_series(-1, 0) scored;
    SELECT count(*) FROM curate.predict('public.fuzzed_classifier', 'w </s> w', 9);
$$;

DO $$ BEGIN ASSERT (SELECT bool_and(classify_with(seed) = 3) FROM classifier_seeds); END $$;

CREATE FUNCTION check_classifier(input bytea) RETURNS boolean
RETURN survives('SELECT public.classify_with($1)', input)
       AND survives($$SELECT curate_internal.receive_classifier(1, '\x50'::bytea || $1)$$, input);
