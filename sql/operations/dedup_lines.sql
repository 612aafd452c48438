-- The operation dedup_lines. See src/operations/dedup_lines/outline.c for its outlines.

CREATE FUNCTION curate_internal.line_outline(text text) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_line_outline'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate_internal.line_outline(text) IS
    'the hash of a text, and those of its lines that could be boilerplate';

-- A high estimate keeps these rows, of which one hash may be most, out of a join's hash table.
CREATE FUNCTION curate_internal.line_hashes(outline bytea) RETURNS SETOF bigint
    AS 'MODULE_PATHNAME', 'curate_line_hashes'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 1000;
COMMENT ON FUNCTION curate_internal.line_hashes(bytea) IS 'the distinct hashes of an outline''s lines';

CREATE FUNCTION curate_internal.judge_lines(
    outline bytea, common bigint[], OUT text_hash uuid, OUT removed_lines int4multirange,
    OUT lines_in bigint, OUT lines_out bigint)
    AS 'MODULE_PATHNAME', 'curate_judge_lines'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;
COMMENT ON FUNCTION curate_internal.judge_lines(bytea, bigint[]) IS
    'the lines of an outline that go, if these hashes are common';

CREATE FUNCTION curate_internal.dedup_lines_describe(job curate_internal.job)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM curate_internal.positive(job, 'max_documents', NULL);
    job.attachments := ARRAY(SELECT a FROM unnest(job.attachments) a
                             WHERE curate_internal.shape(a) = '{line_hash bigint, documents bigint}');
    IF job.attachments = '{}' THEN
        job.full_because := 'its table of common lines is gone';
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.dedup_lines_describe(curate_internal.job) IS
    'checks the options of dedup_lines';

CREATE FUNCTION curate_internal.outlines(job curate_internal.job) RETURNS regclass
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.work_table(job, 'outlines', curate_internal.scan(
        job, ARRAY['outline', format('curate_internal.line_outline(%s)', job.text)]))
$$;
COMMENT ON FUNCTION curate_internal.outlines(curate_internal.job) IS 'each row''s outline';

-- The common lines grow with the corpus, so they are kept in a table, and not in the job's state.
CREATE FUNCTION curate_internal.dedup_lines_fit(job curate_internal.job) RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    common regclass := curate_internal.work_table(job, 'common', format(
        'SELECT line_hash, count(*) AS documents
         FROM (SELECT curate_internal.line_hashes(outline) AS line_hash FROM %s) l
         GROUP BY line_hash HAVING count(*) > %s',
        curate_internal.outlines(job), (job.options ->> 'max_documents')::bigint));
    name text;
BEGIN
    IF job.attachments = '{}' THEN
        name := curate_internal.attachment_name(job, '_lines');
        EXECUTE format('CREATE TABLE %s (line_hash bigint PRIMARY KEY, documents bigint NOT NULL)',
                       name);
        job.attachments := ARRAY[name::regclass];
    END IF;
    EXECUTE format(
        'DELETE FROM %1$s o WHERE NOT EXISTS (SELECT FROM %2$s n WHERE n.line_hash = o.line_hash
                                                                   AND n.documents = o.documents);
         INSERT INTO %1$s SELECT * FROM %2$s n
         WHERE NOT EXISTS (SELECT FROM %1$s o WHERE o.line_hash = n.line_hash) ORDER BY 1',
        job.attachments[1], common);
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.dedup_lines_fit(curate_internal.job) IS
    'finds the lines that too many documents hold';

CREATE FUNCTION curate_internal.dedup_lines_judge(job curate_internal.job)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    PERFORM curate_internal.decide(job, format($query$
        SELECT id, kept, 1 - lines_out::float8 / nullif(lines_in, 0) AS score,
               CASE WHEN NOT kept THEN 'boilerplate' WHEN lines_out < lines_in THEN 'trimmed'
                    ELSE 'kept' END AS reason, text_hash,
               coalesce(removed_lines, '{}') AS removed_lines,
               coalesce(lines_in, 0) AS lines_in, coalesce(lines_out, 0) AS lines_out
        FROM (SELECT id, (j).*, coalesce((j).lines_out > 0 OR (j).lines_in = 0, true) AS kept
              FROM (SELECT id, curate_internal.judge_lines(outline, coalesce(common, '{}')) AS j
                    FROM %1$s LEFT JOIN (
                        SELECT id, array_agg(line_hash) AS common
                        FROM (SELECT id, curate_internal.line_hashes(outline) AS line_hash
                              FROM %1$s) l
                        JOIN %2$s USING (line_hash) GROUP BY id) c USING (id)
                    OFFSET 0) s) s
        $query$, curate_internal.outlines(job),
        CASE WHEN job.only_new THEN job.attachments[1]
             ELSE curate_internal.work_table(job, 'common', NULL) END));
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.dedup_lines_judge(curate_internal.job) IS
    'makes the decisions of dedup_lines';

CREATE FUNCTION curate.dedup_lines(
    corpus regclass,
    output text,
    max_documents integer DEFAULT 5,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'dedup_lines', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'max_documents', max_documents, 'id_column', id_column, 'text_column', text_column));
COMMENT ON FUNCTION curate.dedup_lines(regclass, text, integer, text, text, boolean) IS
    'removes the lines that many documents hold';
