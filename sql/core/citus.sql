-- Keeping a job's work on the workers of Citus. src/job/citus.c makes the tables there.

-- Does a relation read a table that Citus distributes?
CREATE FUNCTION curate_internal.is_distributed(relation regclass) RETURNS boolean
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    catalog regclass := to_regclass('pg_catalog.pg_dist_partition');
    distributed boolean := false;
BEGIN
    IF catalog IS NOT NULL THEN
        EXECUTE format('SELECT EXISTS (SELECT FROM %s p JOIN curate_internal.lineage($1) l
                                       ON l.relation = p.logicalrelid)', catalog)
        INTO distributed USING relation;
    END IF;
    RETURN distributed;
END
$$;

-- The table behind a corpus that is distributed by the corpus's key, if decisions can go beside it.
-- Citus distributes no temporary table, and no policy that has a subquery.
CREATE FUNCTION curate_internal.find_colocation(job curate_internal.job, base regclass) RETURNS regclass
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN (SELECT p.logicalrelid
            FROM curate_internal.lineage(base) l
            JOIN pg_dist_partition p ON p.logicalrelid = l.relation AND p.partmethod = 'h',
                 curate_internal.columns(p.logicalrelid) c
            WHERE c.name = column_to_column_name(p.logicalrelid, p.partkey) AND c.name = job.id_column
              AND c.type = (SELECT k.type FROM curate_internal.columns(job.corpus) k WHERE k.name = c.name)
              AND job.schema_name <> 'pg_temp' AND NOT curate_internal.reads_secured_rows(base)
            ORDER BY l.depth, l.relation LIMIT 1);
END
$$;

-- Distributes a table as another is, if its column id has the type of the other's key.
CREATE FUNCTION curate_internal.colocate(relation regclass, other regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning
AS $$
BEGIN
    PERFORM create_distributed_table(relation, 'id', colocate_with => other::text)
    FROM pg_dist_partition p, curate_internal.columns(other) k, curate_internal.columns(relation) c
    WHERE p.logicalrelid = other AND k.name = column_to_column_name(other, p.partkey)
      AND (c.name, c.type) = ('id', k.type);
END
$$;

-- Brings the old decisions of an output to where the fresh ones will be.
CREATE FUNCTION curate_internal.move_decisions(job curate_internal.job) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    decisions regclass := (job.old).decisions;
BEGIN
    -- Shards add their numbers to the names of a table and its index. Cut short, those would collide.
    IF (job.plan).colocation IS NOT NULL AND octet_length(job.view_name) > 40 THEN
        RAISE name_too_long USING
            MESSAGE = format('output name "%s" is too long for a distributed corpus', job.view_name),
            HINT = 'Use at most 40 bytes.';
    ELSIF curate_internal.is_distributed(decisions) THEN
        IF (SELECT count(*) < 2 OR count(DISTINCT p.colocationid) > 1 FROM pg_dist_partition p
            WHERE p.logicalrelid IN (decisions, (job.plan).colocation))
        THEN
            RAISE feature_not_supported USING
                MESSAGE = format('%s is not distributed as %s is', job.corpus, decisions),
                HINT = 'Remove the output with curate.drop_selection, and run the operation again.';
        END IF;
    ELSIF decisions IS NOT NULL AND (job.plan).colocation IS NOT NULL THEN
        PERFORM curate_internal.colocate(decisions, (job.plan).colocation);
        PERFORM truncate_local_data_after_distributing_table(decisions)
        WHERE curate_internal.is_distributed(decisions);
    END IF;
END
$$;

-- What ends a subquery whose columns must be worked out once. Either prevents subquery pull-up, but
-- Citus would bring the rows of an OFFSET to the coordinator, and an ORDER BY gets no parallel workers.
CREATE FUNCTION curate_internal.fence(job curate_internal.job) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (job).plan.distributed THEN ' ORDER BY 0::integer' ELSE ' OFFSET 0' END;

CREATE FUNCTION curate_internal.distribute_by(column_name text, query text) RETURNS regclass
    AS 'MODULE_PATHNAME', 'curate_distribute_by' LANGUAGE c STRICT;

-- SQL for the rows of a query, such that a window over equal values of a column can run where they
-- are. No value may be NULL.
CREATE FUNCTION curate_internal.gathered_by(job curate_internal.job, column_name text, query text)
    RETURNS text
    LANGUAGE sql
    RETURN CASE WHEN (job).plan.colocation IS NULL THEN query
                ELSE 'TABLE ' || curate_internal.distribute_by(column_name, query)::text END;

CREATE FUNCTION curate_internal.once(value bytea) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_once' LANGUAGE c STRICT;

-- SQL for $1 as an argument of an aggregate, which takes NULL to mean the same again. Citus copies
-- an aggregate's arguments for each row.
CREATE FUNCTION curate_internal.total_parameter(job curate_internal.job) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN (job).plan.distributed THEN 'curate_internal.once($1)' ELSE '$1' END;

-- For each shard that a job reads, its worker, and a query for a column "key" that runs there alone.
CREATE FUNCTION curate_internal.rows_on_workers(job curate_internal.job)
    RETURNS TABLE (worker oid, query text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    spread record;
BEGIN
    IF NOT (job.plan).distributed THEN
        RETURN;
    END IF;
    FOR spread IN
        SELECT p.logicalrelid AS relation, column_to_column_name(p.logicalrelid, p.partkey) AS key
        FROM curate_internal.lineage((job.plan).base) l JOIN pg_dist_partition p ON p.logicalrelid = l.relation
    LOOP
        RETURN QUERY
        SELECT p.groupid::oid, CASE WHEN spread.key IS NULL THEN format('SELECT ctid AS key FROM %s', spread.relation)
               ELSE format('SELECT %1$I AS key FROM %2$s WHERE %1$I = %3$L', spread.key, spread.relation, k.value) END
        FROM pg_dist_shard s JOIN pg_dist_placement p USING (shardid)
        LEFT JOIN jsonb_each_text(CASE WHEN spread.key IS NOT NULL THEN curate_internal.evaluate(format(
            'SELECT jsonb_object_agg(shard, value)
             FROM (SELECT get_shard_id_for_distribution_column(%L::regclass, %2$I), min(%2$I::text)
                   FROM %1$s GROUP BY 1) s (shard, value)', spread.relation, spread.key), NULL::jsonb) END) k
            ON k.key::bigint = s.shardid
        WHERE s.logicalrelid = spread.relation AND (spread.key IS NULL OR k.value IS NOT NULL);
    END LOOP;
END
$$;

-- Gives the workers this session's values of the settings that a result or a plan depends on, until
-- the transaction ends.
CREATE FUNCTION curate_internal.send_settings(nested_loops text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
    SET citus.propagate_set_commands = local SET enable_nestloop = off
AS $$
DECLARE
    name text;
BEGIN
    FOR name IN SELECT s.name FROM curate_internal.job_settings s UNION ALL SELECT 'jit' LOOP
        EXECUTE format('SET LOCAL %s = %L', name, current_setting(name));
    END LOOP;
    EXECUTE format('SET LOCAL enable_nestloop = %L', nested_loops);
END
$$;

-- Sets enable_nestloop here and on any workers until the transaction ends. Returns what it was.
CREATE FUNCTION curate_internal.set_nested_loops(value text, OUT before text)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET citus.propagate_set_commands = local
AS $$
BEGIN
    before := current_setting('enable_nestloop');
    EXECUTE format('SET LOCAL enable_nestloop = %L', value);
END
$$;

-- Workers commit one after another, so a reader could see old decisions on one and new ones on the
-- next. Readers of these outputs therefore wait from here until the commit is complete.
CREATE FUNCTION curate_internal.hold_readers(views regclass[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM curate_internal.lock_views(array_agg(v ORDER BY n DESC)) FROM unnest(views) WITH ORDINALITY u (v, n)
    WHERE curate_internal.is_distributed((curate_internal.find_output(v)).decisions);
END
$$;
