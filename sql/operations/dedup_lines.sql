-- The operation dedup_lines. See src/operations/dedup_lines/outline.c for its outlines.

-- The hash of a text, and those of its lines that could be boilerplate.
CREATE FUNCTION curate_internal.line_outline(text text) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_line_outline'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;

-- The distinct hashes of an outline's lines. A high estimate keeps these rows, of which one hash
-- may be most, out of a join's hash table.
CREATE FUNCTION curate_internal.line_hashes(outline bytea) RETURNS SETOF bigint
    AS 'MODULE_PATHNAME', 'curate_line_hashes'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 1000;

-- The lines of an outline that go, if these hashes are common.
CREATE FUNCTION curate_internal.judge_lines(
    outline bytea, common bigint[], OUT text_hash uuid, OUT removed_lines int4multirange,
    OUT lines_in bigint, OUT lines_out bigint)
    AS 'MODULE_PATHNAME', 'curate_judge_lines'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 50;

CREATE FUNCTION curate_internal.dedup_lines_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    description curate_internal.description;
BEGIN
    PERFORM curate_internal.positive(job, 'max_documents', NULL);
    description.effects := ARRAY[curate_internal.new_effect('drops_rows'),
                                 curate_internal.new_effect('removes_lines', '{removed_lines}'),
                                 curate_internal.new_effect('sums', '{lines_in, lines_out}')];
    description.attachments := ARRAY(SELECT a FROM unnest(job.attachments) a
                                     WHERE curate_internal.shape(a) = '{line_hash bigint, documents bigint}');
    IF description.attachments = '{}' THEN
        description.full_because := 'its table of common lines is gone';
    END IF;
    RETURN description;
END
$$;

-- Each row's outline.
CREATE FUNCTION curate_internal.outlines(job curate_internal.job) RETURNS regclass
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT curate_internal.work_table(curate_internal.scan(
        job, ARRAY['outline', format('curate_internal.line_outline(%s)', job.text)]))
$$;

-- Finds the lines that too many documents hold. The common lines grow with the corpus, so they are
-- kept in a table, and not in the job's state.
CREATE FUNCTION curate_internal.dedup_lines_fit(
    job curate_internal.job, outcome curate_internal.outcome)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    outlines regclass := curate_internal.outlines(job);
    common regclass := curate_internal.work_table(format(
        'SELECT line_hash, count(*) AS documents
         FROM (SELECT curate_internal.line_hashes(outline) AS line_hash FROM %s) l
         GROUP BY line_hash HAVING count(*) > %s',
        outlines, (job.options ->> 'max_documents')::bigint));
    name text;
BEGIN
    IF outcome.attachments = '{}' THEN
        name := curate_internal.attachment_name(job, '_lines');
        EXECUTE format('CREATE TABLE %s (line_hash bigint PRIMARY KEY, documents bigint NOT NULL)',
                       name);
        outcome.attachments := ARRAY[name::regclass];
    END IF;
    EXECUTE format(
        'DELETE FROM %1$s o WHERE NOT EXISTS (SELECT FROM %2$s n WHERE n.line_hash = o.line_hash
                                                                   AND n.documents = o.documents);
         INSERT INTO %1$s SELECT * FROM %2$s n
         WHERE NOT EXISTS (SELECT FROM %1$s o WHERE o.line_hash = n.line_hash) ORDER BY 1',
        outcome.attachments[1], common);
    outcome.features := outlines;
    RETURN outcome;
END
$$;

CREATE FUNCTION curate_internal.dedup_lines_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    outcome.decisions := curate_internal.create_table_as(destination, format($query$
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
        $query$, coalesce(outcome.features, curate_internal.outlines(job)), outcome.attachments[1]));
    RETURN outcome;
END
$$;

CREATE FUNCTION curate.dedup_lines(
    corpus regclass,
    output text,
    max_documents integer DEFAULT 5,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false,
    only_where text DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'dedup_lines', corpus, output, id_column, text_column, replace, only_where,
        pg_catalog.jsonb_build_object(
            'max_documents', max_documents));
COMMENT ON FUNCTION curate.dedup_lines(regclass, text, integer, text, text, boolean, text) IS
    'removes the lines that many documents hold';
