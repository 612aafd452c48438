-- The queries through which operations read a corpus. They name its rows s, and may use a bytea $1.

-- The value of a group of one row.
CREATE FUNCTION curate_internal.only_value_step(anyelement, anyelement) RETURNS anyelement
    AS 'MODULE_PATHNAME', 'curate_only_value_step' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE AGGREGATE curate_internal.only_value(anyelement) (
    SFUNC = curate_internal.only_value_step, STYPE = anyelement, PARALLEL = SAFE);

-- A job whose scans read some columns of the rows that have some keys, or of all if that is NULL.
CREATE FUNCTION curate_internal.narrowed(job curate_internal.job, keys regclass, reads text[])
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    job.plan.keys := keys;
    job.plan.reads := reads;
    job.plan.key_range := NULL;
    job.plan.listings := NULL;
    IF (job.plan).remote THEN
        job.plan.listings := (SELECT 'TABLE ' || curate_internal.work_table(query)::text
                              FROM curate_internal.listings_sql(job) query WHERE query IS NOT NULL);
    ELSIF keys IS NOT NULL THEN
        -- Constant bounds let indexes find new rows, which mostly lie together.
        job.plan.key_range := curate_internal.evaluate(format(
            $query$ SELECT format(' BETWEEN %%L AND %%L', (SELECT id FROM %1$s ORDER BY id LIMIT 1),
                                  (SELECT id FROM %1$s ORDER BY id DESC LIMIT 1))
                    WHERE EXISTS (TABLE %1$s) $query$, keys), NULL::text);
    END IF;
    RETURN job;
END
$$;

-- SQL for the corpus's columns from a row b of its base, some of which are computed. A cost shrinks
-- with its text.
CREATE FUNCTION curate_internal.columns_sql(job curate_internal.job, computed jsonb) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT string_agg(format('%s AS %I', CASE
        WHEN c.name = (job.plan).cost_column AND (computed ? job.text_column OR (job.plan).cost_per_byte > 0)
        THEN format('%1$s(coalesce(%2$s::numeric * octet_length(%3$s) / int4larger(octet_length(b.%4$I), 1),
                                   %5$L::numeric * octet_length(%3$s)))::%6$s',
                    CASE WHEN c.base_type = ANY ('{bigint, integer, smallint}'::regtype[]) THEN 'ceil' END,
                    value, coalesce(computed ->> job.text_column, format('b.%I', job.text_column)),
                    job.text_column, (job.plan).cost_per_byte, c.base_type)
        ELSE value END, c.name), ', ' ORDER BY c.place)
    FROM curate_internal.columns(job.corpus) c, coalesce(computed ->> c.name, format('b.%I', c.name)) value
$$;

-- SQL for the rows of a part, joined with the decisions of earlier steps. The views of a chain
-- would each hash the text again. The CASE keeps the one hash from rows that the keys leave out.
CREATE FUNCTION curate_internal.joined_rows_sql(job curate_internal.job, part regclass) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('SELECT %s FROM %s b%s%s', curate_internal.columns_sql(job, e.computed), part,
                  curate_internal.joins_sql(job.plan, job.id_column),
                  CASE WHEN (job.plan).keys IS NULL THEN ' WHERE ' || e.intact
                       ELSE ' WHERE CASE WHEN n.id IS NOT NULL THEN ' || e.intact || ' END' END)
    FROM curate_internal.apply_effects((job.plan).steps, job.text_column) e
$$;

-- SQL for the rows of a part that the listing ln has.
CREATE FUNCTION curate_internal.listed_rows_sql(job curate_internal.job, part regclass, n bigint)
    RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        'SELECT %s FROM %s b WHERE curate_internal.listed(%s, l%s.listing)%s%s',
        curate_internal.columns_sql(job, (
            SELECT jsonb_object_agg(c.name, CASE
                WHEN c.name = job.text_column THEN format('curate_internal.edited(%s)', row_sql)
                WHEN l.n IS NULL THEN 'NULL'
                ELSE format('curate_internal.listed_value(%s, %s, NULL::%s)', row_sql, l.n, c.base_type) END)
            FROM curate_internal.columns(job.corpus) c
            LEFT JOIN curate_internal.listed_columns(job) l USING (name)
            WHERE e.computed ? c.name)),
        part, key, n,
        (SELECT format(' AND %s BETWEEN l%2$s.low AND l%2$s.high', key, n) FROM curate_internal.columns(part) c
         WHERE c.name = job.id_column AND c.base_type NOT IN ('text'::regtype, 'varchar'::regtype)),
        CASE WHEN e.intact IS NOT NULL THEN format(' AND curate_internal.intact(%s)', row_sql) END)
    FROM curate_internal.apply_effects((job.plan).steps, job.text_column) e, format('b.%I', job.id_column) key,
         format('curate_internal.bytes(%s), b.%I::text, l%s.listing', key, job.text_column, n) row_sql
$$;

-- SQL that runs a query on each part of a corpus. A query is what comes before and after "FROM rows
-- s". Shards may have one of their own. They all work on their first listings at once, then on
-- their second, and so on. Concatenation detoasts a listing, which would otherwise be done for each
-- row.
CREATE FUNCTION curate_internal.over_parts(job curate_internal.job, here text[], there text[])
    RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        CASE WHEN (job.plan).listings IS NULL THEN '%s' ELSE
            'WITH listings AS MATERIALIZED (
                 SELECT part, chunk, low, high, listing || '''' AS listing FROM (%2$s) l)
             SELECT s.*
             FROM generate_series(0, (SELECT coalesce(max(chunk), 0) FROM listings)) c (chunk) %3$s,
                  LATERAL (%1$s) s' END,
        string_agg(format('%s FROM (%s) s %s', q.query[1],
                          CASE WHEN (job.plan).listings IS NULL
                               THEN curate_internal.joined_rows_sql(job, p.relation)
                               ELSE curate_internal.listed_rows_sql(job, p.relation, p.n) END,
                          q.query[2]), ' UNION ALL ' ORDER BY p.n),
        (job.plan).listings,
        string_agg(format('LEFT JOIN listings l%1$s ON l%1$s.part = %1$s AND l%1$s.chunk = c.chunk', p.n), ' '))
    FROM unnest((job.plan).parts) WITH ORDINALITY p (relation, n)
    JOIN pg_catalog.pg_class c ON c.oid = p.relation,
    LATERAL (SELECT CASE WHEN (job.plan).remote AND c.relkind = 'f' THEN there ELSE here END) q (query)
$$;

-- SQL for the key and some features of each row, given as names and expressions in turn. If sparse,
-- shards leave out the rows whose first feature is NULL. A function in a plain select list stays on
-- this server, but inside an aggregate it goes to the shard. OFFSET and ORDER BY prevent subquery
-- pull-up, which could work out a feature twice; the second lets the key's index supply an order.
CREATE FUNCTION curate_internal.scan(
    job curate_internal.job, features text[], condition text DEFAULT 'true',
    sparse boolean DEFAULT false, by_key boolean DEFAULT false)
    RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.over_parts(
        job,
        ARRAY[format('SELECT s.%I AS id%s', job.id_column,
                     string_agg(format(', %s AS %I', features[n + 1], features[n]), '' ORDER BY n)),
              format('WHERE %s', condition)],
        ARRAY[format('SELECT s.%I AS id%s', job.id_column,
                     string_agg(format(', curate_internal.only_value(%s) AS %I',
                                       features[n + 1], features[n]), '' ORDER BY n)),
              format('WHERE %s GROUP BY s.%2$I
                      HAVING (count(*) = 1 OR curate_internal.refuse_key(s.%2$I, count(*)))%3$s',
                     condition, job.id_column,
                     CASE WHEN sparse THEN format(' AND curate_internal.only_value(%s) IS NOT NULL',
                                                  features[2]) END)])
        || CASE WHEN by_key AND NOT (job.plan).remote THEN ' ORDER BY id' ELSE curate_internal.fence(job) END
    FROM generate_series(1, cardinality(features), 2) n
$$;

-- SQL for an aggregate over the rows, which gives a result for each part of the corpus.
CREATE FUNCTION curate_internal.scan_total(
    job curate_internal.job, aggregate text, condition text DEFAULT 'true')
    RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.over_parts(job, query, query)
    FROM (SELECT ARRAY['SELECT ' || aggregate, 'WHERE ' || condition]) q (query)
$$;

-- Bytes as a JSON string. postgres_fdw sends nothing whose collation comes from no column. So this
-- returns json, which has none, and its language keeps it from being inlined.
CREATE FUNCTION curate_internal.base64(bytes bytea) RETURNS json
    LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN to_json(encode(bytes, 'base64'));
END
$$;

-- SQL for the key and one bytea of each row. A bytea would come from a shard in hex, which is half
-- as large again as base64.
CREATE FUNCTION curate_internal.scan_bytes(job curate_internal.job, bytes text, condition text)
    RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE WHEN (job.plan).remote
                THEN format('SELECT id, decode(bytes #>> ''{}'', ''base64'') FROM (%s) s',
                            curate_internal.scan(
                                job, ARRAY['bytes', format('curate_internal.base64(%s)', bytes)],
                                condition))
                ELSE curate_internal.scan(job, ARRAY['bytes', bytes], condition) END
$$;

-- SQL for the rows, for a query that leaves the text alone. It includes those whose text changed
-- after an earlier step, and has costs as they are stored.
CREATE FUNCTION curate_internal.metadata(job curate_internal.job) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    job.plan.cost_column := NULL;
    RETURN format('SELECT %s FROM %s b%s', curate_internal.columns_sql(
                      job, (curate_internal.apply_effects((job.plan).steps, job.text_column)).computed),
                  (job.plan).base, curate_internal.joins_sql(job.plan, job.id_column));
END
$$;

-- SQL for each row's key and text_hash, and its inputs_hash if other columns are read. The decisions of
-- earlier steps spare most of the hashing, and once verified most of the reading.
CREATE FUNCTION curate_internal.scan_hashes(job curate_internal.job) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE
        WHEN (job.plan).verified AND (job.plan).reads = '{}' AND last.decisions IS NOT NULL
             AND (curate_internal.text_edit(last.effects)).kind IS NULL
        THEN format('SELECT id, text_hash FROM %s WHERE kept', last.decisions)
        WHEN (job.plan).remote
        THEN curate_internal.scan(
            job, ARRAY['text_hash', format('curate.text_hash(%s)', job.text)]
                 || CASE WHEN (job.plan).reads <> '{}' THEN ARRAY['inputs_hash', inputs_hash] END)
        ELSE format('SELECT s.%I AS id, s."pg_curate hash" AS text_hash, %s AS inputs_hash
                     FROM (SELECT %s, %s AS "pg_curate hash" FROM %s b%s%s) s %s',
                    job.id_column, inputs_hash, curate_internal.columns_sql(job, e.computed), e.text_hash,
                    (job.plan).base, curate_internal.joins_sql(job.plan, job.id_column),
                    CASE WHEN NOT (job.plan).verified THEN ' WHERE ' || e.intact END,
                    curate_internal.fence(job)) END
    FROM curate_internal.apply_effects((job.plan).steps, job.text_column) e
    LEFT JOIN unnest((job.plan).steps) WITH ORDINALITY last ON last.ordinality = cardinality((job.plan).steps),
         curate_internal.hash_sql((job.plan).reads) inputs_hash
$$;

-- Refuses a corpus with a repeated key, unless an index rules that out.
CREATE FUNCTION curate_internal.check_keys(job curate_internal.job) RETURNS boolean
    LANGUAGE sql
    RETURN CASE WHEN NOT curate_internal.is_unique((job).plan.base, (job).id_column)
                THEN curate_internal.check_unique(pg_catalog.format(
                    'SELECT %I AS id FROM (%s) s', (job).id_column, curate_internal.metadata(job))) END;
