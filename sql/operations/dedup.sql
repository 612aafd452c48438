-- The operation dedup

CREATE FUNCTION curate_internal.dedup_describe(job curate_internal.job)
    RETURNS curate_internal.description
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    prefer text := job.options ->> 'prefer';
    description curate_internal.description;
BEGIN
    IF job.options ->> 'similarity' IS NOT NULL THEN
        PERFORM curate_internal.positive(job, 'similarity', 1);
    END IF;
    IF prefer IS NOT NULL THEN
        PERFORM curate_internal.check_column(job.corpus, prefer, NULL);
        BEGIN
            EXECUTE format('SELECT FROM %s s WHERE false ORDER BY s.%I', job.corpus, prefer);
        EXCEPTION WHEN undefined_function THEN
            RAISE datatype_mismatch USING
                MESSAGE = format('column "%s" of relation %s has no order', prefer, job.corpus),
                HINT = 'Give prefer a column that can be sorted, such as a score or a date.';
        END;
        description.reads := description.reads || prefer;
    END IF;
    description.effects := ARRAY[curate_internal.new_effect('drops_rows')];
    description.refers_to := 'duplicate_of';
    RETURN description;
END
$$;

-- SQL for each row's key, one feature, and its value of the column prefer. Text compares as bytes,
-- as keys do. Inside the scan, a collation would keep it off the shards.
CREATE FUNCTION curate_internal.with_preference(job curate_internal.job, name text, feature text)
    RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        'SELECT id, %I, %s AS preference FROM (%s) s', name,
        CASE WHEN a.attname IS NULL THEN 'NULL::boolean'
             WHEN a.attcollation = 0 THEN 'preference' ELSE 'preference COLLATE "C"' END,
        curate_internal.scan(job, ARRAY[name, feature] || CASE WHEN a.attname IS NOT NULL
            THEN ARRAY['preference', format('s.%I', a.attname)] END))
    FROM (SELECT) once
    LEFT JOIN pg_catalog.pg_attribute a
        ON a.attrelid = job.corpus AND a.attname = job.options ->> 'prefer'
$$;

-- Makes the decisions of dedup for equal texts. Here and below, a row that was kept before comes
-- first, and no NULL text equals another.
CREATE FUNCTION curate_internal.drop_copies(job curate_internal.job, destination text)
    RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    RETURN curate_internal.create_table_as(destination, format($query$
        WITH new AS (%s)
        SELECT id, duplicate_of IS NULL AS kept, NULL::float8 AS score,
               CASE WHEN duplicate_of IS NULL THEN 'kept' ELSE 'duplicate' END AS reason,
               text_hash, duplicate_of
        FROM (SELECT id, text_hash, is_new,
                     CASE WHEN text_hash IS NOT NULL AND row_number() OVER copies > 1
                          THEN first_value(id) OVER copies END AS duplicate_of
              FROM (SELECT id, text_hash, preference, true AS is_new FROM new %s) s
              WINDOW copies AS (
                  PARTITION BY text_hash
                  ORDER BY is_new, preference DESC NULLS LAST, curate_internal.bytes(id)
                  ROWS UNBOUNDED PRECEDING)) s
        WHERE is_new
        $query$,
        curate_internal.with_preference(job, 'text_hash', format('curate.text_hash(%s)', job.text)),
        'UNION ALL SELECT id, text_hash, NULL, false FROM ' || job.settled
        || ' d WHERE kept AND text_hash IN (SELECT text_hash FROM new)'));
END
$$;

-- Makes the decisions of dedup for similar texts.
CREATE FUNCTION curate_internal.drop_near_duplicates(job curate_internal.job, destination text)
    RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    similarity float8 := (job.options ->> 'similarity')::float8;
    sketches text := format(
        'SELECT id, sketch, preference, true AS is_new FROM (%s) s',
        curate_internal.with_preference(job, 'sketch',
                                        format('curate_internal.sketch(%s)', job.text)));
    new_rows regclass;
    new_count bigint;
    buckets bytea;
    ranked regclass;
BEGIN
    -- Of the old rows, only those that share a bucket with a new one need to be sorted.
    IF job.settled IS NOT NULL THEN
        new_rows := curate_internal.work_table(sketches);
        EXECUTE format('SELECT count(*) FROM %s', new_rows) INTO new_count;
        buckets := curate_internal.bucket_filter(
            format('SELECT sketch FROM %s', new_rows), new_count, similarity);
        sketches := format(
            'TABLE %s UNION ALL SELECT id, signature, NULL, false FROM %s d
                                WHERE curate_internal.may_share_bucket(signature, $1)',
            new_rows, job.settled);
    END IF;

    ranked := curate_internal.work_table(format($query$
        SELECT id, sketch, is_new, row_number() OVER (
            ORDER BY sketch IS NULL, is_new, preference DESC NULLS LAST, curate_internal.bytes(id)
        ) AS rank
        FROM (%s) s
        $query$, sketches), buckets);

    RETURN curate_internal.create_table_as(destination, format($query$
        SELECT r.id, d.id IS NULL AS kept, d.score,
               CASE WHEN d.id IS NULL THEN 'kept' ELSE 'duplicate' END AS reason,
               encode(substr(r.sketch, 1, 16), 'hex')::uuid AS text_hash, d.id AS duplicate_of,
               CASE WHEN d.id IS NULL THEN r.sketch END AS signature
        FROM %1$s r
        LEFT JOIN (SELECT d.rank, d.score, o.id
                   FROM curate_internal.near_duplicates(%2$L, %3$L) d
                   JOIN %1$s o ON o.rank = d.original) d ON d.rank = r.rank
        WHERE r.is_new
        $query$, ranked,
        format('SELECT sketch, NOT is_new FROM %s WHERE sketch IS NOT NULL ORDER BY rank', ranked),
        similarity));
END
$$;

CREATE FUNCTION curate_internal.dedup_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF job.options ->> 'similarity' IS NULL THEN
        outcome.decisions := curate_internal.drop_copies(job, destination);
    ELSE
        outcome.decisions := curate_internal.drop_near_duplicates(job, destination);
    END IF;
    RETURN outcome;
END
$$;

CREATE FUNCTION curate.dedup(
    corpus regclass,
    output text,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false,
    similarity float8 DEFAULT NULL,
    prefer text DEFAULT NULL,
    only_where text DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'dedup', corpus, output, id_column, text_column, replace, only_where,
        pg_catalog.jsonb_build_object(
            'similarity', similarity,
            'prefer', prefer));
COMMENT ON FUNCTION curate.dedup(regclass, text, text, text, boolean, float8, text, text) IS
    'keeps one of each set of equal or similar texts';
