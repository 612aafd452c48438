-- Spans lie within the text, in order, and do not overlap.
CREATE FUNCTION check_private(t text) RETURNS boolean
RETURN (SELECT coalesce(bool_and(lower(span) >= previous_end AND upper(span) <= length(t)
                                 AND NOT isempty(span)), true)
        FROM (SELECT span, lag(upper(span), 1, 0) OVER (ORDER BY n) AS previous_end
              FROM curate.find_private(t, NULL, '{"own": "é+[0-9]?"}') WITH ORDINALITY
                  AS found (span, kind, n)) AS spans);

-- Any bytes are safe in place of JSON, and JSON stays JSON.
CREATE FUNCTION check_privatejson(t text) RETURNS boolean LANGUAGE plpgsql
AS $$
DECLARE
    found curate_internal.private_spans := curate_internal.find_private(t, t, NULL, '{"own": "é.|7"}');
BEGIN
    BEGIN
        PERFORM t::json;
    EXCEPTION WHEN data_exception THEN
        t := jsonb_build_object(t, t)::text;
        found := curate_internal.find_private(NULL, t, NULL, '{"own": "é.|7"}');
    END;
    FOR i IN REVERSE cardinality(found.meta_spans)..1 LOOP
        t := left(t, lower(found.meta_spans[i])) || found.meta_placeholders[i]
             || substr(t, upper(found.meta_spans[i]) + 1);
    END LOOP;
    RETURN t::json IS NOT NULL;
END
$$;

INSERT INTO seeds
SELECT target, lo_from_bytea(0, convert_to(seed, 'UTF8'))
FROM unnest('{private_in, privatejson_in}'::text[]) AS target, unnest(ARRAY[
    'josé@firm.co.uk, a [at] b [dot] org, a%40b.de 81.2.69.160 2a02:6b8::feed:ff',
    'Tel: +44 (0)20 7946 0958 ext. 1, (212) 555-0142, 电话 4111 1111 1111 1111 NO9386011117947',
    'password="tr0ub4dor" x://a:bcde@f.gh Bearer q7ZkR2vXb9LmT4wY password is hunter22',
    E'-----BEGIN PRIVATE KEY-----\nq7ZkR2vXb9LmT4wYq7ZkR2vXb9LmT4wYq7Zk\nAb==\n-----END',
    '{"phone": 5403926876, "a@b.de": ["\u00e9\ud83d\ude00\na\u0040b.de", "{\"tel\": 4673395}"]}'
]) AS seed;
