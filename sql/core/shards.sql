-- Finding the tables behind a corpus, so that a scan can run where the text is

CREATE FUNCTION curate_internal.leaves(relation regclass) RETURNS oid[]
    LANGUAGE sql STABLE STRICT
    RETURN coalesce((SELECT pg_catalog.array_agg(t.relid::oid)
                     FROM pg_catalog.pg_partition_tree(relation) t WHERE t.isleaf),
                    ARRAY[relation::oid]);
COMMENT ON FUNCTION curate_internal.leaves(regclass) IS 'the lowest partitions, or the relation itself';

CREATE FUNCTION curate_internal.report_fetching(source text, remedy text) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE NOTICE USING
        MESSAGE = format('each pass fetches the text from %s', source),
        HINT = format('To work on it there, %s.', remedy);
END
$$;
COMMENT ON FUNCTION curate_internal.report_fetching(text, text) IS 'says that text crosses the network';

CREATE FUNCTION curate_internal.library_version() RETURNS text
    AS 'MODULE_PATHNAME', 'curate_library_version'
    LANGUAGE c STABLE STRICT;
COMMENT ON FUNCTION curate_internal.library_version() IS 'the release of the loaded library';

CREATE FUNCTION curate_internal.same_version(anyelement, version bytea) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_same_version'
    LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION curate_internal.same_version(anyelement, bytea) IS
    'fails on a server with another release';

CREATE FUNCTION curate_internal.check_shard(shard regclass, id_column text) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format('SELECT FROM %s s WHERE curate_internal.same_version(s.%I, %L::bytea) LIMIT 1',
                   shard, id_column, curate_internal.library_version());
EXCEPTION WHEN invalid_schema_name OR undefined_function OR feature_not_supported THEN
    RAISE feature_not_supported USING
        MESSAGE = format('server "%s" does not have pg_curate %s',
                         (SELECT s.srvname FROM pg_catalog.pg_foreign_table f
                          JOIN pg_catalog.pg_foreign_server s ON s.oid = f.ftserver
                          WHERE f.ftrelid = shard), curate_internal.library_version()),
        DETAIL = format('It says: %s.', SQLERRM),
        HINT = 'Install the same release on every shard, and run ALTER EXTENSION pg_curate UPDATE.';
END
$$;
COMMENT ON FUNCTION curate_internal.check_shard(regclass, text) IS
    'refuses a shard that has another release';

-- A relation read by its own name obeys its own rules, and not those of a view or a parent.
CREATE FUNCTION curate_internal.may_bypass(relations oid[]) RETURNS boolean
    LANGUAGE sql STABLE STRICT
    RETURN NOT EXISTS (
        SELECT FROM pg_catalog.pg_class c
        WHERE c.oid = ANY (relations)
          AND (c.relrowsecurity OR NOT pg_catalog.has_table_privilege(c.oid, 'SELECT')
               OR NOT pg_catalog.has_schema_privilege(c.relnamespace, 'USAGE')));
COMMENT ON FUNCTION curate_internal.may_bypass(oid[]) IS
    'does the caller get all the rows of these relations by naming them?';

CREATE FUNCTION curate_internal.find_base(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    step curate_internal.output;
    shape text[];
BEGIN
    job.base := job.corpus;
    job.upstream := '{}';
    LOOP
        step := curate_internal.find_output(job.base);
        EXIT WHEN step.view IS NULL;
        step := curate_internal.sound(step);
        shape := curate_internal.shape(step.view);
        EXIT WHEN (step.facts ->> 'id_column', step.facts ->> 'text_column')
                  <> (job.id_column, job.text_column)
            OR NOT curate_internal.may_bypass(ARRAY[step.source, step.decisions]::oid[])
            OR shape <> (curate_internal.shape(step.source))[:cardinality(shape)];
        job.base := step.source;
        job.upstream := step.decisions || job.upstream;
    END LOOP;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.find_base(curate_internal.job) IS
    'follows a chain of outputs back, as far as the caller could read it step by step';

-- postgres_fdw sends an aggregate to a shard only if the query names the foreign table itself.
CREATE FUNCTION curate_internal.find_parts(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    leaves oid[];
    shards text := format('the shards of %s', job.corpus);
BEGIN
    job := curate_internal.find_base(job);
    leaves := curate_internal.leaves(job.base);
    job.parts := ARRAY[job.base];
    job.remote := false;
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_foreign_table f WHERE f.ftrelid = ANY (leaves)) THEN
        PERFORM curate_internal.report_fetching(
            shards, 'start from the partitioned table, and use curate.filter in place of a view')
        WHERE EXISTS (SELECT FROM curate_internal.lineage(job.base) l
                      JOIN pg_catalog.pg_foreign_table f
                        ON f.ftrelid = ANY (curate_internal.leaves(l.relation)));
    ELSIF NOT curate_internal.may_bypass(leaves || job.base::oid) THEN
        PERFORM curate_internal.report_fetching(
            shards, 'you need SELECT on each partition, and no row security');
    ELSE
        job.parts := ARRAY(SELECT l FROM unnest(leaves) l ORDER BY l);
        job.remote := true;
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
        WHERE a.attrelid = job.base AND t.typnamespace <> 'pg_catalog'::regnamespace
          AND a.attname::text IN (job.id_column, job.text_column, job.options ->> 'group_by');
        PERFORM curate_internal.check_shard(f.ftrelid, job.id_column)
        FROM pg_catalog.pg_foreign_table f WHERE f.ftrelid = ANY (leaves);
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.find_parts(curate_internal.job) IS
    'finds the relations through which to read a corpus';

