-- The operation classify

-- Chunk 0 holds a checksum of the others, so it stands for the whole classifier.
CREATE FUNCTION curate_internal.classify_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    classifier regclass := curate_internal.option(job, 'classifier')::regclass;
    name text := curate_internal.option(job, 'column_name');
    description curate_internal.description;
BEGIN
    PERFORM curate_internal.open_classifier(classifier);
    description.inputs := ARRAY[curate_internal.new_input(classifier, '{data}', '[["chunk", "=", 0]]')];
    description.effects := ARRAY[
        curate_internal.new_effect('adds_column', '{label}', name),
        curate_internal.new_effect('adds_column', '{confidence}', name || '_confidence')];
    IF job.options ->> 'score_label' IS NOT NULL THEN
        description.effects := description.effects
            || curate_internal.new_effect('adds_column', '{score}', name || '_score');
    END IF;
    RETURN description;
END
$$;

-- Sends a classifier to each server that a job's scan will run on, through its first part with a row.
CREATE FUNCTION curate_internal.send_to_shards(job curate_internal.job, classifier regclass)
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    served oid[] := ARRAY[]::oid[];
    part record;
BEGIN
    FOR part IN SELECT f.ftserver AS server, format('SELECT %I AS key FROM %s', job.id_column,
                                                    f.ftrelid::regclass) AS query
                FROM pg_foreign_table f WHERE f.ftrelid = ANY ((job.plan).parts)
                UNION ALL SELECT * FROM curate_internal.rows_on_workers(job)
    LOOP
        CONTINUE WHEN part.server = ANY (served);
        IF curate_internal.send_classifier(classifier, format(
            'SELECT FROM (%s) b WHERE curate_internal.receive_classifier(b.key, $1) LIMIT 1', part.query))
        THEN
            served := served || part.server;
        END IF;
    END LOOP;
END
$$;

-- The score is the probability of score_label or, without one, of the likeliest label.
CREATE FUNCTION curate_internal.classify_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    classifier regclass := job.options ->> 'classifier';
    scored integer := curate_internal.label_number(classifier, job.options ->> 'score_label');
BEGIN
    PERFORM curate_internal.send_to_shards(job, classifier) WHERE (job.plan).remote OR (job.plan).distributed;
    outcome.decisions := curate_internal.create_table_as(destination, format($query$
        SELECT id, true AS kept, (result).score, 'kept' AS reason, (result).text_hash,
               (result).label, (result).confidence
        FROM (%s) s
        $query$,
        curate_internal.scan(job, ARRAY['result', format(
            'curate_internal.classify_text(%s, $1, %s)', job.text, coalesce(scored, -1))])),
        curate_internal.open_classifier(classifier));
    RETURN outcome;
END
$$;

CREATE FUNCTION curate.classify(
    corpus regclass,
    classifier regclass,
    output text,
    column_name text DEFAULT 'label',
    score_label text DEFAULT NULL,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false,
    only_where text DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'classify', corpus, output, id_column, text_column, replace, only_where,
        pg_catalog.jsonb_build_object(
            'classifier', curate_internal.qualified(classifier), 'column_name', column_name,
            'score_label', score_label));
COMMENT ON FUNCTION curate.classify(regclass, regclass, text, text, text, text, text, boolean, text) IS
    'adds the label that a classifier gives each document';
