-- Keys and other values as bytes and hashes, which are the same on every server

-- A key or group, the same on every node.
CREATE FUNCTION curate_internal.bytes(value anyelement) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_bytes'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- A hash with one more value in it.
CREATE FUNCTION curate_internal.hash_on(hash bigint, value bytea) RETURNS bigint
    AS 'MODULE_PATHNAME', 'curate_hash_on'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;

-- hash_on() of the bytes of each value in turn.
CREATE FUNCTION curate_internal.hash_values(hash bigint, VARIADIC "any") RETURNS bigint
    AS 'MODULE_PATHNAME', 'curate_hash_values' LANGUAGE c IMMUTABLE PARALLEL SAFE;

-- SQL for a hash of some columns of a row s. A call takes at most 100 arguments.
CREATE FUNCTION curate_internal.hash_sql(columns text[]) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT concat(repeat('curate_internal.hash_values(', (count(*)::integer + 98) / 99), '0::bigint',
                  string_agg(format(', s.%I%s', c, CASE WHEN n % 99 = 0 OR n = cardinality(columns)
                                                        THEN ')' END), '' ORDER BY n))
    FROM unnest(columns) WITH ORDINALITY u (c, n)
$$;

-- A row's random number, from 0 to below 1.
CREATE FUNCTION curate_internal.draw(operation text, seed bigint, key bytea) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_draw'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- draw(), in a form that can go to a shard. postgres_fdw sends no function of a constant text,
-- which has a collation that no column gave it.
CREATE FUNCTION curate_internal.shard_draw(operation bytea, seed bigint, key bytea) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_draw'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

-- The sum of the rows' hashes.
CREATE FUNCTION curate_internal.digest_step(uuid, bytea, uuid, int4multirange, bigint) RETURNS uuid
    AS 'MODULE_PATHNAME', 'curate_digest_step' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 5;
CREATE FUNCTION curate_internal.digest_combine(uuid, uuid) RETURNS uuid
    AS 'MODULE_PATHNAME', 'curate_digest_combine' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE AGGREGATE curate_internal.digest(key bytea, text_hash uuid, ranges int4multirange, more bigint) (
    SFUNC = curate_internal.digest_step, STYPE = uuid, COMBINEFUNC = curate_internal.digest_combine,
    INITCOND = '00000000-0000-0000-0000-000000000000', PARALLEL = SAFE);
