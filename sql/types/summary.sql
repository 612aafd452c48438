-- What every operation returns. Users store it, so it can never gain or lose a column.

CREATE TYPE curate.summary AS (
    output regclass,
    rows_in bigint,
    rows_out bigint,
    words_in bigint,
    words_out bigint,
    uce_before float8,
    uce_after float8,
    threshold float8,
    digest uuid);
COMMENT ON TYPE curate.summary IS 'what an operation did';

