CREATE FUNCTION check_sketches(bytes bytea) RETURNS boolean
RETURN survives($$SELECT curate_internal.may_share_bucket(curate_internal.sketch('a b c d e'), $1)$$,
                bytes)
       AND survives($$SELECT curate_internal.judge_sketches(
                          'SELECT n::text, $1, false, 0::bigint FROM generate_series(1, 2) n',
                          $1, 0.8, NULL::text)$$,
                    bytes);

INSERT INTO seeds VALUES ('sketches_recv', lo_from_bytea(0, curate_internal.sketch('a b c d e')));

CREATE FUNCTION check_signatures(text text) RETURNS boolean
RETURN curate_internal.sketch(text) = ALL (ARRAY[curate_internal.sketch(text, 0),
                                                curate_internal.sketch(text, 1)])
       AND curate.similarity(text, text) = 1;

INSERT INTO seeds
VALUES ('signatures_in', lo_from_bytea(0, convert_to('one twö three 四 5 six seven', 'UTF8')));
