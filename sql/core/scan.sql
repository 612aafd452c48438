-- The queries through which operations read a corpus. They name its rows s, and may use a bytea $1.

CREATE FUNCTION curate_internal.sole_step(anyelement, anyelement) RETURNS anyelement
    AS 'MODULE_PATHNAME', 'curate_sole_step'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.sole_step(anyelement, anyelement) IS
    'aggregate transition function';

CREATE AGGREGATE curate_internal.sole(anyelement) (
    SFUNC = curate_internal.sole_step, STYPE = anyelement, PARALLEL = SAFE);
COMMENT ON AGGREGATE curate_internal.sole(anyelement) IS 'the value of a group of one row';

CREATE FUNCTION curate_internal.columns_sql(job curate_internal.job, text text) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(CASE WHEN c.name = job.text_column AND c.name <> job.id_column
                           THEN $2 || ' AS ' || quote_ident(c.name)
                           WHEN c.name = job.cost_column AND $2 <> format('b.%I', job.text_column)
                           THEN format('%s AS %I',
                                       curate_internal.cost_sql(job, c.base_type, $2), c.name)
                           ELSE format('b.%I', c.name) END, ', ' ORDER BY c.place)
    FROM curate_internal.columns(job.corpus) c
$$;
COMMENT ON FUNCTION curate_internal.columns_sql(curate_internal.job, text) IS
    'the corpus''s columns from a row b of its base, with this SQL for the text, or with no text';

-- The views of a chain would each hash the text again, and let no condition go first.
CREATE FUNCTION curate_internal.joined_rows_sql(job curate_internal.job, part regclass)
    RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    text text := format('b.%I', job.text_column);
    checks text := 'true';
    last_checked integer;
BEGIN
    FOR n IN 1 .. cardinality(job.upstream) LOOP
        IF last_checked IS NULL THEN
            checks := format('%s AND curate._unchanged(%s::text, d%s.text_hash)', checks, text, n);
            last_checked := n;
        ELSE
            checks := format('%1$s AND coalesce(d%2$s.text_hash = d%3$s.text_hash,
                                                num_nulls(d%2$s.text_hash, d%3$s.text_hash) = 2)',
                             checks, last_checked, n);
        END IF;
        IF curate_internal.has_column(job.upstream[n], 'removed_lines') THEN
            text := format('curate._without_lines(%s::text, d%s.removed_lines)', text, n);
            last_checked := NULL;
        END IF;
    END LOOP;
    RETURN format('SELECT %s FROM %s b%s WHERE %s', curate_internal.columns_sql(job, text), part,
                  curate_internal.joins_sql(format('b.%I', job.id_column), job.new_keys,
                                            job.upstream), checks);
END
$$;
COMMENT ON FUNCTION curate_internal.joined_rows_sql(curate_internal.job, regclass) IS
    'SQL for the rows of a part, joined with the decisions of earlier steps';

CREATE FUNCTION curate_internal.listed_rows_sql(
    job curate_internal.job, part regclass, listing text, low text, high text)
    RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    key text := format('b.%I', job.id_column);
    row_sql text := format('curate_internal.bytes(%s), b.%I::text, %s',
                           key, job.text_column, listing);
BEGIN
    RETURN format(
        'SELECT %s FROM %s b WHERE curate_internal.listed(%s, %s)%s%s',
        curate_internal.columns_sql(job, CASE
            WHEN EXISTS (SELECT FROM unnest(job.upstream) d
                         WHERE curate_internal.has_column(d, 'removed_lines'))
            THEN format('curate_internal.edited(%s)', row_sql)
            ELSE format('b.%I', job.text_column) END),
        part, key, listing,
        (SELECT format(' AND %s BETWEEN %s AND %s', key, low, high)
         FROM curate_internal.columns(part) c
         WHERE c.name = job.id_column AND c.base_type NOT IN ('text'::regtype, 'varchar'::regtype)),
        CASE WHEN job.upstream <> '{}' THEN format(' AND curate_internal.intact(%s)', row_sql) END);
END
$$;
COMMENT ON FUNCTION curate_internal.listed_rows_sql(
    curate_internal.job, regclass, text, text, text) IS
    'SQL for the rows of a part that a listing has';

-- A query is what comes before and after "FROM rows s". Shards may have one of their own.
CREATE FUNCTION curate_internal.over_parts(job curate_internal.job, here text[], there text[])
    RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    branches text[];
    chunks text;
    part record;
    chunk bigint;
    low text;
    high text;
BEGIN
    IF job.listings IS NOT NULL AND NOT job.remote THEN
        -- Constant bounds let an index find the rows, and workers can share a subquery's result.
        FOR chunk, low, high IN
            EXECUTE format('SELECT chunk, low::text, high::text FROM (%s) l', job.listings)
        LOOP
            branches := branches || curate_internal.listed_rows_sql(
                job, job.base,
                format('(SELECT listing || '''' FROM (%s) l WHERE chunk = %s)',
                       job.listings, chunk),
                quote_literal(low), quote_literal(high));
        END LOOP;
        RETURN format('%s FROM (%s) s %s', here[1],
                      coalesce(array_to_string(branches, ' UNION ALL '),
                               curate_internal.joined_rows_sql(job, job.base) || ' AND false'),
                      here[2]);
    END IF;

    FOR part IN SELECT p.relation, p.n,
                       CASE WHEN job.remote AND c.relkind = 'f' THEN there ELSE here END AS query
                FROM unnest(job.parts) WITH ORDINALITY p (relation, n)
                JOIN pg_catalog.pg_class c ON c.oid = p.relation ORDER BY p.n
    LOOP
        branches := branches || format(
            '%s FROM (%s) s %s', part.query[1],
            CASE WHEN job.listings IS NULL THEN curate_internal.joined_rows_sql(job, part.relation)
                 ELSE curate_internal.listed_rows_sql(
                     job, part.relation, format('l%s.listing', part.n), format('l%s.low', part.n),
                     format('l%s.high', part.n)) END,
            part.query[2]);
        chunks := concat(chunks, format(
            ' LEFT JOIN listings l%1$s ON l%1$s.part = %1$s AND l%1$s.chunk = c.chunk', part.n));
    END LOOP;
    IF job.listings IS NULL THEN
        RETURN array_to_string(branches, ' UNION ALL ');
    END IF;
    -- All shards work on their first listings at once, then on their second, and so on.
    -- Concatenation detoasts a listing, which would otherwise be done for each row.
    RETURN format(
        'WITH listings AS MATERIALIZED (
             SELECT part, chunk, low, high, listing || '''' AS listing FROM (%s) l)
         SELECT s.*
         FROM generate_series(0, (SELECT coalesce(max(chunk), 0) FROM listings)) c (chunk) %s,
              LATERAL (%s) s', job.listings, chunks, array_to_string(branches, ' UNION ALL '));
END
$$;
COMMENT ON FUNCTION curate_internal.over_parts(curate_internal.job, text[], text[]) IS
    'SQL that runs a query on each part of a corpus';

-- A function in a plain select list stays on this server. Inside an aggregate it goes to the shard.
CREATE FUNCTION curate_internal.scan(
    job curate_internal.job, features text[], condition text DEFAULT 'true',
    sparse boolean DEFAULT false)
    RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.over_parts(
        job,
        ARRAY[format('SELECT s.%I AS id%s', job.id_column,
                     string_agg(format(', %s AS %I', features[n + 1], features[n]), '' ORDER BY n)),
              format('WHERE %s', condition)],
        ARRAY[format('SELECT s.%I AS id%s', job.id_column,
                     string_agg(format(', curate_internal.sole(%s) AS %I',
                                       features[n + 1], features[n]), '' ORDER BY n)),
              format('WHERE %s GROUP BY s.%2$I
                      HAVING (count(*) = 1 OR curate_internal.refuse_key(s.%2$I, count(*)))%3$s',
                     condition, job.id_column,
                     CASE WHEN sparse THEN format(' AND curate_internal.sole(%s) IS NOT NULL',
                                                  features[2]) END)])
        -- This keeps a query around the scan from working out a feature twice.
        || ' OFFSET 0'
    FROM generate_series(1, cardinality(features), 2) n
$$;
COMMENT ON FUNCTION curate_internal.scan(curate_internal.job, text[], text, boolean) IS
    'SQL for the key and some features of each row, given as names and expressions in turn';

CREATE FUNCTION curate_internal.scan_total(
    job curate_internal.job, aggregate text, condition text DEFAULT 'true')
    RETURNS text
    LANGUAGE sql
    RETURN curate_internal.over_parts(job, ARRAY['SELECT ' || aggregate, 'WHERE ' || condition],
                                      ARRAY['SELECT ' || aggregate, 'WHERE ' || condition]);
COMMENT ON FUNCTION curate_internal.scan_total(curate_internal.job, text, text) IS
    'SQL for an aggregate over the rows, which gives a result for each part of the corpus';

CREATE FUNCTION curate_internal.metadata(job curate_internal.job) RETURNS text
    LANGUAGE sql STABLE
    RETURN pg_catalog.format(
        'SELECT %s FROM %s b%s', curate_internal.columns_sql(job, NULL), (job).base,
        curate_internal.joins_sql(pg_catalog.format('b.%I', (job).id_column), (job).new_keys,
                                  (job).upstream));
COMMENT ON FUNCTION curate_internal.metadata(curate_internal.job) IS
    'SQL for the rows without their text, with those whose text changed after an earlier step';

