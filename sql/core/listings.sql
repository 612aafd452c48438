-- Kept keys, edits and added columns, packed for shards, which lack a chain's decisions.
-- See src/job/listing.c.

CREATE FUNCTION curate_internal.listing_step(internal, bytea, uuid[], bytea[], text[])
    RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_add_to_listing' LANGUAGE c IMMUTABLE;
CREATE FUNCTION curate_internal.listing_final(internal) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_listing_final' LANGUAGE c IMMUTABLE STRICT;
CREATE AGGREGATE curate_internal.listing(key bytea, hashes uuid[], edits bytea[], added text[]) (
    SFUNC = curate_internal.listing_step, STYPE = internal, SSPACE = 16777216,
    FINALFUNC = curate_internal.listing_final, FINALFUNC_MODIFY = READ_WRITE);

-- Does a listing have this key?
CREATE FUNCTION curate_internal.listed(key anyelement, listing bytea) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_listed'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE SUPPORT curate_internal.unchanged_support;

-- Is this the text that a listing's steps judged?
CREATE FUNCTION curate_internal.intact(key bytea, text text, listing bytea) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_intact'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100 SUPPORT curate_internal.unchanged_support;

-- A text as a listing's steps leave it.
CREATE FUNCTION curate_internal.edited(key bytea, text text, listing bytea) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_edited'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100;

-- The nth added value of a row. The text lends it a column's collation, without which postgres_fdw
-- would send no function of it.
CREATE FUNCTION curate_internal.listed_value(
    key bytea, text text, listing bytea, n integer, example anyelement)
    RETURNS anyelement AS 'MODULE_PATHNAME', 'curate_listed_value' LANGUAGE c IMMUTABLE PARALLEL SAFE;

-- The most rows in a listing, which keeps it to some megabytes.
CREATE FUNCTION curate_internal.rows_per_listing() RETURNS integer
    LANGUAGE sql IMMUTABLE
    RETURN 500000;

-- The columns that scans use and that only the decisions can give, with their SQL.
CREATE FUNCTION curate_internal.listed_columns(job curate_internal.job)
    RETURNS TABLE (n bigint, name text, value text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT row_number() OVER (ORDER BY c.key), c.key, c.value
    FROM jsonb_each_text((curate_internal.apply_effects((job.plan).steps, job.text_column)).computed) c
    WHERE c.key = ANY ((job.plan).reads) AND c.key <> job.text_column
$$;

-- SQL for the listings that a job's shards need, or NULL. Each has a range of keys. Text may sort
-- otherwise on a shard, so it gets no bounds.
CREATE FUNCTION curate_internal.listings_sql(job curate_internal.job) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        'SELECT part, place / %s AS chunk, %s,
                curate_internal.listing(curate_internal.bytes(id), hashes, edits, added)
         FROM (SELECT b."pg_curate part" AS part, b.%3$I AS id,
                      row_number() OVER (PARTITION BY b."pg_curate part" ORDER BY b.%3$I) - 1 AS place,
                      ARRAY[%4$s]::uuid[] AS hashes, ARRAY[%5$s]::bytea[] AS edits,
                      ARRAY[%6$s]::text[] AS added
               FROM (%7$s) b %8$s) b
         GROUP BY 1, 2',
        curate_internal.rows_per_listing(),
        (SELECT CASE WHEN c.base_type = 'uuid'::regtype
                     THEN 'min(id::text COLLATE "C")::uuid AS low, max(id::text COLLATE "C")::uuid AS high'
                     WHEN c.base_type IN ('text'::regtype, 'varchar'::regtype)
                     THEN 'NULL AS low, NULL AS high'
                     ELSE 'min(id) AS low, max(id) AS high' END
         FROM curate_internal.columns((job.plan).base) c WHERE c.name = job.id_column),
        job.id_column, string_agg(format('d%s.text_hash', s.ordinality), ', ' ORDER BY s.ordinality),
        string_agg(curate_internal.packed_edit_sql(s.effects, s.ordinality), ', ' ORDER BY s.ordinality),
        (SELECT string_agg(c.value || '::text', ', ' ORDER BY c.n) FROM curate_internal.listed_columns(job) c),
        (SELECT string_agg(format('SELECT %s AS "pg_curate part", %s FROM %s', p.n, c.names, p.part),
                           ' UNION ALL ')
         FROM unnest((job.plan).parts) WITH ORDINALITY p (part, n),
              (SELECT string_agg(quote_ident(c.name), ', ') FROM curate_internal.columns((job.plan).base) c
               WHERE c.name = job.id_column
                  OR c.name IN (SELECT l.name FROM curate_internal.listed_columns(job) l)) c (names)),
        curate_internal.joins_sql(job.plan, job.id_column))
    FROM unnest((job.plan).steps) WITH ORDINALITY s
    HAVING (job.plan).remote AND (count(*) > 0 OR (job.plan).keys IS NOT NULL)
$$;
