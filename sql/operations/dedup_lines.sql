-- The operation dedup_lines. Its driver is src/operations/dedup_lines/driver.c.

-- The hash of a text, and the hash and the traits of each of its lines.
CREATE FUNCTION curate_internal.line_outline(text text) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_line_outline'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

-- Makes the decisions. With an empty state it finds the common lines, and with a limit of 0 the limit.
CREATE FUNCTION curate_internal.remove_boilerplate(
    job curate_internal.job, given_limit integer, stored_state bytea, outline_sql text, destination text,
    OUT decisions regclass, OUT state bytea, OUT max_documents bigint)
    AS 'MODULE_PATHNAME', 'curate_remove_boilerplate'
    LANGUAGE c STRICT;

CREATE FUNCTION curate_internal.dedup_lines_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    description curate_internal.description;
BEGIN
    PERFORM curate_internal.positive(job, 'max_documents', NULL)
    WHERE job.options ->> 'max_documents' IS NOT NULL;
    description.effects := ARRAY[curate_internal.new_effect('drops_rows'),
                                 curate_internal.new_effect('removes_lines', '{removed_lines}'),
                                 curate_internal.new_effect('sums', '{lines_in, lines_out}')];
    -- Release 1.1 kept other hashes, in a table that a refresh now drops.
    description.attachments := '{}';
    IF (job.old).metadata #> '{summary, max_documents}' IS NULL THEN
        description.full_because := 'an earlier release found its common lines';
    END IF;
    RETURN description;
END
$$;

-- The outlines that find the common lines also give the decisions, so there is no separate fit.
CREATE FUNCTION curate_internal.dedup_lines_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    result record := curate_internal.remove_boilerplate(
        job, coalesce((job.options ->> 'max_documents')::integer, 0), coalesce(outcome.state, ''),
        curate_internal.scan_bytes(job, format('curate_internal.line_outline(%s)', job.text), 'true'),
        destination);
BEGIN
    outcome.decisions := result.decisions;
    outcome.state := result.state;
    outcome.summary := jsonb_build_object('max_documents', result.max_documents);
    RETURN outcome;
END
$$;

CREATE FUNCTION curate.dedup_lines(
    corpus regclass,
    output text,
    max_documents integer DEFAULT NULL,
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
    'removes the menus, footers and notices that many pages share';
