-- Finding the shards behind a corpus, so that a scan can run where the text is

-- Does the caller get all the rows of these relations by naming them? A relation read by its own
-- name obeys its own rules, and not those of a view or a parent.
CREATE FUNCTION curate_internal.may_bypass(relations oid[]) RETURNS boolean
    LANGUAGE sql STABLE STRICT
    RETURN NOT EXISTS (
        SELECT FROM pg_catalog.pg_class c
        WHERE c.oid = ANY (relations)
          AND (c.relrowsecurity OR NOT pg_catalog.has_table_privilege(c.oid, 'SELECT')
               OR NOT pg_catalog.has_schema_privilege(c.relnamespace, 'USAGE')));

-- The lowest partitions, or the relation itself.
CREATE FUNCTION curate_internal.leaves(relation regclass) RETURNS oid[]
    LANGUAGE sql STABLE STRICT
    RETURN coalesce((SELECT pg_catalog.array_agg(t.relid::oid)
                     FROM pg_catalog.pg_partition_tree(relation) t WHERE t.isleaf),
                    ARRAY[relation::oid]);

-- Says that text crosses the network.
CREATE FUNCTION curate_internal.report_fetching(source text, remedy text) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE NOTICE USING
        MESSAGE = format('each pass fetches the text from %s', source),
        HINT = format('To work on it there, %s.', remedy);
END
$$;

-- The release of the loaded library.
CREATE FUNCTION curate_internal.library_version() RETURNS text
    AS 'MODULE_PATHNAME', 'curate_library_version'
    LANGUAGE c STABLE STRICT;

-- Fails on a server with another release.
CREATE FUNCTION curate_internal.same_version(anyelement, version bytea) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_same_version'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;

-- Refuses a shard that has another release.
CREATE FUNCTION curate_internal.check_shard(shard regclass, id_column text) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('SELECT FROM %s s WHERE curate_internal.same_version(s.%I, %L::bytea) LIMIT 1',
                   shard, id_column, curate_internal.library_version());
EXCEPTION WHEN invalid_schema_name OR undefined_function OR feature_not_supported
    OR object_not_in_prerequisite_state
THEN
    RAISE feature_not_supported USING
        MESSAGE = format('server "%s" does not have pg_curate %s',
                         (SELECT s.srvname FROM pg_catalog.pg_foreign_table f
                          JOIN pg_catalog.pg_foreign_server s ON s.oid = f.ftserver
                          WHERE f.ftrelid = shard), curate_internal.library_version()),
        DETAIL = format('It says: %s.', SQLERRM),
        HINT = 'Install the same release on every shard, and run ALTER EXTENSION pg_curate UPDATE.';
END
$$;

-- Finds the relations through which to read a corpus. postgres_fdw sends an aggregate to a shard
-- only if the query names the foreign table itself.
CREATE FUNCTION curate_internal.find_parts(job curate_internal.job, plan curate_internal.plan)
    RETURNS curate_internal.plan
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    leaves oid[] := curate_internal.leaves(plan.base);
    shards text := format('the shards of %s', job.corpus);
BEGIN
    plan.parts := ARRAY[plan.base];
    plan.remote := false;
    plan.distributed := curate_internal.is_distributed(plan.base);
    IF plan.distributed THEN
        plan.colocation := curate_internal.find_colocation(job, plan.base);
    END IF;
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_foreign_table f WHERE f.ftrelid = ANY (leaves)) THEN
        PERFORM curate_internal.report_fetching(
            shards, 'start from the partitioned table, and use curate.filter in place of a view')
        WHERE EXISTS (SELECT FROM curate_internal.lineage(plan.base) l
                      JOIN pg_catalog.pg_foreign_table f
                        ON f.ftrelid = ANY (curate_internal.leaves(l.relation)));
    ELSIF NOT curate_internal.may_bypass(leaves || plan.base::oid) THEN
        PERFORM curate_internal.report_fetching(
            shards, 'you need SELECT on each partition, and no row security');
    ELSE
        plan.parts := ARRAY(SELECT l FROM unnest(leaves) l ORDER BY l);
        plan.remote := true;
        PERFORM curate_internal.report_fetching(
            format('server "%s"', s.srvname), 'add pg_curate to the server''s option "extensions"')
        FROM pg_catalog.pg_foreign_server s
        WHERE s.oid IN (SELECT f.ftserver FROM pg_catalog.pg_foreign_table f
                        WHERE f.ftrelid = ANY (leaves))
          AND NOT EXISTS (SELECT FROM unnest(s.srvoptions) o
                          WHERE o ~ '^extensions=.*\mpg_curate\M');
        PERFORM curate_internal.report_fetching(
            shards, format('give column %I a built-in type', a.attname))
        FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
        WHERE a.attrelid = plan.base AND t.typnamespace <> 'pg_catalog'::regnamespace
          AND a.attname::text IN (job.id_column, job.text_column, job.options ->> 'group_by');
        PERFORM curate_internal.check_shard(f.ftrelid, job.id_column)
        FROM pg_catalog.pg_foreign_table f WHERE f.ftrelid = ANY (leaves);
    END IF;
    RETURN plan;
END
$$;

-- The locale by which a text compares. It is marked immutable so that a shard can be asked.
CREATE FUNCTION curate_internal.locale_of(text text) RETURNS bytea
    LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT convert_to(concat_ws(' ', pg_collation_for(text), d ->> 'datcollate', d ->> 'datctype',
                                        coalesce(d ->> 'datlocale', d ->> 'daticulocale')), 'UTF8')
            FROM (SELECT to_jsonb(d) FROM pg_catalog.pg_database d
                  WHERE d.datname = current_database()) d (d));
END
$$;

-- Do all shards compare and fold these columns as this server does?
CREATE FUNCTION curate_internal.shards_share_locale(parts regclass[], columns text[]) RETURNS boolean
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce(bool_and(curate_internal.evaluate(format(
        'SELECT EXISTS (SELECT FROM %1$s s WHERE curate_internal.locale_of(s.%2$I::text) = %3$L LIMIT 1)
                OR NOT EXISTS (SELECT FROM %1$s)',
        a.attrelid::regclass, a.attname, curate_internal.locale_of('')), true)), true)
    FROM pg_catalog.pg_foreign_table f JOIN pg_catalog.pg_attribute a ON a.attrelid = f.ftrelid
    WHERE f.ftrelid = ANY (parts) AND a.attname = ANY (columns) AND a.attcollation = '"default"'::regcollation
$$;
