-- Listings stand in for a chain's decisions where these are not at hand. See src/job/listing.c.

CREATE FUNCTION curate_internal.listing_step(internal, bytea, uuid[], int4multirange[])
    RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_listing_step'
    LANGUAGE c IMMUTABLE;
COMMENT ON FUNCTION curate_internal.listing_step(internal, bytea, uuid[], int4multirange[]) IS
    'aggregate transition function';

CREATE FUNCTION curate_internal.listing_final(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_listing_final'
    LANGUAGE c IMMUTABLE STRICT;
COMMENT ON FUNCTION curate_internal.listing_final(internal) IS 'aggregate final function';

CREATE AGGREGATE curate_internal.listing(key bytea, hashes uuid[], edits int4multirange[]) (
    SFUNC = curate_internal.listing_step, STYPE = internal, SSPACE = 16777216,
    FINALFUNC = curate_internal.listing_final, FINALFUNC_MODIFY = READ_WRITE);
COMMENT ON AGGREGATE curate_internal.listing(bytea, uuid[], int4multirange[]) IS
    'some rows, and what each step of a chain did to them';

CREATE FUNCTION curate_internal.listed(key anyelement, listing bytea) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_listed'
    LANGUAGE c IMMUTABLE STRICT LEAKPROOF PARALLEL SAFE SUPPORT curate_internal.unchanged_support;
COMMENT ON FUNCTION curate_internal.listed(anyelement, bytea) IS 'does a listing have this key?';

CREATE FUNCTION curate_internal.intact(key bytea, text text, listing bytea) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_intact'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100 SUPPORT curate_internal.unchanged_support;
COMMENT ON FUNCTION curate_internal.intact(bytea, text, bytea) IS
    'is this the text that a listing''s steps judged?';

CREATE FUNCTION curate_internal.edited(key bytea, text text, listing bytea) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_edited'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100;
COMMENT ON FUNCTION curate_internal.edited(bytea, text, bytea) IS
    'a text as a listing''s steps leave it';

CREATE FUNCTION curate_internal.joins_sql(key text, keys regclass, upstream regclass[]) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat(' JOIN ' || keys::text || ' n ON n.id = ' || key,
                  string_agg(format(' JOIN %1$s d%2$s ON d%2$s.id = %3$s AND d%2$s.kept', d, n, key),
                             '' ORDER BY n))
    FROM unnest(upstream) WITH ORDINALITY u (d, n)
$$;
COMMENT ON FUNCTION curate_internal.joins_sql(text, regclass, regclass[]) IS
    'SQL that narrows rows to some keys, and to those that the steps d1, d2 and so on kept';

CREATE FUNCTION curate_internal.rows_per_listing() RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN 500000;
COMMENT ON FUNCTION curate_internal.rows_per_listing() IS
    'the most rows in a listing, which keeps it to some megabytes';

-- Each listing has a range of keys. Text may sort otherwise on a shard, so it gets no bounds.
CREATE FUNCTION curate_internal.listings_sql(job curate_internal.job) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        'SELECT part, place / %s AS chunk, %s,
                curate_internal.listing(curate_internal.bytes(id), hashes, edits)
         FROM (SELECT b.part, b.id,
                      row_number() OVER (PARTITION BY b.part ORDER BY b.id) - 1 AS place,
                      ARRAY[%s]::uuid[] AS hashes, ARRAY[%s]::int4multirange[] AS edits
               FROM (%s) b %s) b
         GROUP BY 1, 2',
        curate_internal.rows_per_listing(),
        (SELECT CASE WHEN c.base_type = 'uuid'::regtype
                     THEN 'min(id::text COLLATE "C")::uuid AS low,
                           max(id::text COLLATE "C")::uuid AS high'
                     WHEN c.base_type IN ('text'::regtype, 'varchar'::regtype)
                     THEN 'NULL AS low, NULL AS high'
                     ELSE 'min(id) AS low, max(id) AS high' END
         FROM curate_internal.columns(job.base) c WHERE c.name = job.id_column),
        string_agg(format('d%s.text_hash', n), ', ' ORDER BY n),
        string_agg(CASE WHEN curate_internal.has_column(d, 'removed_lines')
                        THEN format('d%s.removed_lines', n) ELSE 'NULL' END, ', ' ORDER BY n),
        CASE WHEN job.remote
             THEN (SELECT string_agg(format('SELECT %s AS part, %I AS id FROM %s',
                                            p.n, job.id_column, p.part), ' UNION ALL ')
                   FROM unnest(job.parts) WITH ORDINALITY p (part, n))
             ELSE format('SELECT 1 AS part, id FROM %s', job.new_keys) END,
        curate_internal.joins_sql('b.id', CASE WHEN job.remote THEN job.new_keys END, job.upstream))
    FROM unnest(job.upstream) WITH ORDINALITY u (d, n)
$$;
COMMENT ON FUNCTION curate_internal.listings_sql(curate_internal.job) IS
    'SQL for the listings of the rows that a job reads';

CREATE FUNCTION curate_internal.with_listings(job curate_internal.job, name text)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET enable_nestloop = off
AS $$
BEGIN
    -- On one server this only looks the new keys up in the indexes of earlier decisions.
    PERFORM set_config('enable_nestloop', (NOT job.remote)::text, true);
    IF job.new_keys IS NOT NULL OR (job.remote AND job.upstream <> '{}') THEN
        job.listings := format('TABLE %s', curate_internal.work_table(
            job, name, curate_internal.listings_sql(job)));
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.with_listings(curate_internal.job, text) IS
    'makes the listings that a job''s scans need, if any';

