-- Keys and other values as bytes and hashes, which are the same on every server

CREATE FUNCTION curate_internal.bytes(value anyelement) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_bytes'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.bytes(anyelement) IS 'a key or group, the same on every node';

CREATE FUNCTION curate_internal.hash_on(hash bigint, value bytea) RETURNS bigint
    AS 'MODULE_PATHNAME', 'curate_hash_on'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.hash_on(bigint, bytea) IS 'a hash with one more value in it';

CREATE FUNCTION curate_internal.hash_sql(columns text[]) RETURNS text
    LANGUAGE sql STABLE STRICT
    RETURN pg_catalog.repeat('curate_internal.hash_on(', pg_catalog.cardinality(columns))
        || '0::bigint'
        || (SELECT pg_catalog.string_agg(pg_catalog.format(', curate_internal.bytes(s.%I))', c), '')
            FROM pg_catalog.unnest(columns) c);
COMMENT ON FUNCTION curate_internal.hash_sql(text[]) IS 'SQL for a hash of some columns of a row s';

CREATE FUNCTION curate_internal.draw(operation text, seed bigint, key bytea) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_draw'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.draw(text, bigint, bytea) IS
    'a row''s random number, from 0 to below 1';

-- postgres_fdw sends no function of a constant text, which has a collation that no column gave it.
CREATE FUNCTION curate_internal.shard_draw(operation bytea, seed bigint, key bytea) RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_draw'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.shard_draw(bytea, bigint, bytea) IS
    'draw, in a form that can go to a shard';

CREATE FUNCTION curate_internal.digest_step(uuid, bytea, uuid, int4multirange) RETURNS uuid
    AS 'MODULE_PATHNAME', 'curate_digest_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 5;
COMMENT ON FUNCTION curate_internal.digest_step(uuid, bytea, uuid, int4multirange) IS
    'aggregate transition function';

CREATE FUNCTION curate_internal.digest_combine(uuid, uuid) RETURNS uuid
    AS 'MODULE_PATHNAME', 'curate_digest_combine'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.digest_combine(uuid, uuid) IS 'aggregate combine function';

CREATE AGGREGATE curate_internal.digest(key bytea, text_hash uuid, edits int4multirange) (
    SFUNC = curate_internal.digest_step, STYPE = uuid, COMBINEFUNC = curate_internal.digest_combine,
    INITCOND = '00000000-0000-0000-0000-000000000000', PARALLEL = SAFE);
COMMENT ON AGGREGATE curate_internal.digest(bytea, uuid, int4multirange) IS 'the sum of the rows'' hashes';

