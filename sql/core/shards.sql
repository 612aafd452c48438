-- Keeping the passes of uce_filter on the shards, and saying so when that cannot be done

CREATE FUNCTION curate._leaves(relation regclass) RETURNS oid[]
    LANGUAGE sql STABLE STRICT
    RETURN coalesce((SELECT pg_catalog.array_agg(t.relid::oid)
                     FROM pg_catalog.pg_partition_tree(relation) t WHERE t.isleaf),
                    ARRAY[relation::oid]);
COMMENT ON FUNCTION curate._leaves(regclass) IS 'the lowest partitions, or the relation itself';

CREATE FUNCTION curate._report_fetching(source text, remedy text) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RAISE NOTICE USING
        MESSAGE = format('each pass fetches the text from %s', source),
        HINT = format('To score it there, %s.', remedy);
END
$$;
COMMENT ON FUNCTION curate._report_fetching(text, text) IS 'says that text crosses the network';

-- postgres_fdw sends an aggregate to a shard only if the query names the foreign table itself.
CREATE FUNCTION curate._scans(job curate._job) RETURNS TABLE (relation regclass, remote boolean)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    leaves oid[] := curate._leaves(job.corpus);
    scanned oid[] := ARRAY[job.corpus::oid];
    shards text := format('the shards of %s', job.corpus);
BEGIN
    IF NOT EXISTS (SELECT FROM pg_catalog.pg_foreign_table f WHERE f.ftrelid = ANY (leaves)) THEN
        PERFORM curate._report_fetching(shards, 'filter the partitioned table, and not a view')
        WHERE EXISTS (SELECT FROM curate._lineage(job.corpus) l
                      JOIN pg_catalog.pg_foreign_table f
                        ON f.ftrelid = ANY (curate._leaves(l.relation)));
    -- A partition read by its own name obeys its own rules, and not its parent's.
    ELSIF leaves <> scanned
        AND EXISTS (SELECT FROM unnest(leaves || scanned) r
                    WHERE NOT has_table_privilege(r, 'SELECT') OR row_security_active(r))
    THEN
        PERFORM curate._report_fetching(
            shards, 'you need SELECT on each partition, and no row security');
    ELSE
        scanned := leaves;
        PERFORM curate._report_fetching(format('server "%s"', s.srvname),
                                        'add pg_curate to the server''s option "extensions"')
        FROM pg_catalog.pg_foreign_server s
        WHERE s.oid IN (SELECT f.ftserver FROM pg_catalog.pg_foreign_table f
                        WHERE f.ftrelid = ANY (leaves))
          AND NOT EXISTS (SELECT FROM unnest(s.srvoptions) o
                          WHERE o ~ '^extensions=.*\mpg_curate\M');
        PERFORM curate._report_fetching(shards, format('give column %I a built-in type', a.attname))
        FROM pg_catalog.pg_attribute a JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
        WHERE a.attrelid = job.corpus AND t.typnamespace <> 'pg_catalog'::regnamespace
          AND a.attname::text IN (job.id_column, job.text_column, job.arguments ->> 'group_by');
    END IF;
    RETURN QUERY SELECT c.oid::regclass, c.relkind = 'f' FROM pg_catalog.pg_class c
                 WHERE c.oid = ANY (scanned) ORDER BY c.oid;
END
$$;
COMMENT ON FUNCTION curate._scans(curate._job) IS 'the relations through which to read a corpus';

