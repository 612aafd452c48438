-- Operations for the tests of the layer. Each declares the effects and makes the columns that its
-- options give, so that every kind and every mixture of effects can be tried.

CREATE FUNCTION curate_internal.mark_describe(job curate_internal.job)
    RETURNS curate_internal.description LANGUAGE sql
    RETURN jsonb_populate_record(NULL::curate_internal.description, (job).options - 'options');

CREATE FUNCTION curate_internal.mark_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome LANGUAGE plpgsql
AS $$
BEGIN
    outcome.decisions := curate_internal.create_table_as(destination, format(
        'SELECT id, %s AS kept, NULL::float8 AS score, ''kept'' AS reason,
                curate.text_hash(text) AS text_hash, %s FROM (%s) s',
        job.options ->> 'kept', job.options ->> 'columns',
        curate_internal.scan(job, ARRAY['text', job.text] || ARRAY(
            SELECT unnest(ARRAY[c, 's.' || c]) FROM jsonb_array_elements_text(job.options -> 'reads') c))));
    RETURN outcome;
END
$$;

CREATE FUNCTION mark(
    corpus regclass, output text, effects jsonb, columns text, kept text DEFAULT 'true',
    reads text[] DEFAULT '{}', only_where text DEFAULT NULL)
    RETURNS curate.summary
    RETURN curate_internal.run('mark', corpus, output, 'id', 'text', true, only_where,
        jsonb_build_object('effects', effects, 'columns', columns, 'kept', kept, 'reads', reads));
