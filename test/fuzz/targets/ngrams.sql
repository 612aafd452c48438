-- A new digest each time, or the indexes of an earlier input would be reused.
CREATE FUNCTION check_ngrams(benchmark bytea) RETURNS boolean
RETURN survives($$SELECT curate_internal.find_leaks('x a a b c one two three four five six', $1)$$,
                '\x02' || substr(sha256(benchmark), 1, 8) || benchmark);

INSERT INTO seeds
SELECT 'ngrams_recv', lo_from_bytea(0, substr(curate_internal.benchmark(text, 3, 2, 0.6, n::text), 10))
FROM (VALUES ('a a b', 1), ('one two three four five six seven', 2)) v (text, n);

-- Whatever a text holds, it is found in itself.
CREATE FUNCTION check_leaks(text text) RETURNS boolean
RETURN (SELECT (curate_internal.find_leaks(whole, benchmark)).matched_ids = '{1}'
        FROM concat(text, ' . one two three four five six') whole,
             LATERAL (SELECT curate_internal.benchmark(w, 13, 8, 1, '1') AS benchmark
                      FROM (VALUES (whole)) v (w)) b);

INSERT INTO seeds
VALUES ('leaks_in', lo_from_bytea(0, convert_to(E'Don’t pay 1,000 for_a soft\u00ADware ٣', 'UTF8'))),
       ('leaks_in', lo_from_bytea(0, '<p id=x title="a b">Option 1: caf&eacute;&#x27;s</p> 2. <br/>')),
       ('leaks_in', lo_from_bytea(0, convert_to(
           '\u00e9\ud83d\ude00\n\\times \varphi x²³ cafÃƒÂ© â€™ did n''t 蜜 蜂 شَهْـر' || E'co-\nld', 'UTF8')));
