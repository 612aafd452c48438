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

-- SQL for each row's key, one feature, its value of the column prefer, and the hash of its group.
-- Text compares as bytes, as keys do, and NaN as NULL. Inside the scan, a collation would keep it off
-- the shards.
CREATE FUNCTION curate_internal.with_preference(job curate_internal.job, name text, feature text)
    RETURNS text
    LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format(
        'SELECT id, %I, %s AS preference, %s AS group_hash, false AS settled FROM (%s) s',
        with_preference.name,
        CASE WHEN c.name IS NULL THEN 'NULL::boolean'
             WHEN c.base_type IN ('float8'::regtype, 'real'::regtype, 'numeric'::regtype)
                 THEN format('nullif(preference::%s, ''NaN'')', c.base_type)
             WHEN t.typcollation = 0 THEN 'preference' ELSE 'preference COLLATE "C"' END,
        CASE WHEN job.options ->> 'group_by' IS NULL THEN '0::bigint'
             ELSE 'curate_internal.hash_on(0, grp)' END,
        curate_internal.scan(
            job, ARRAY[with_preference.name, feature]
                 || CASE WHEN c.name IS NOT NULL THEN ARRAY['preference', format('s.%I', c.name)] END
                 || CASE WHEN job.options ->> 'group_by' IS NOT NULL THEN ARRAY['grp', job.grp] END))
    FROM (SELECT) once
    LEFT JOIN curate_internal.columns(job.corpus) c ON c.name = job.options ->> 'prefer'
    LEFT JOIN pg_catalog.pg_type t ON t.oid = c.base_type
$$;

-- SQL for the decisions of dedup for equal texts. Here and below, a row that was kept before comes
-- first, and no NULL text equals another. The hash 0 stands for it until the rows are together.
CREATE FUNCTION curate_internal.copies_sql(job curate_internal.job, old_group text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    no_text text := format('%L::uuid', repeat('0', 32));
    hashes text := format(
        'SELECT id, coalesce(text_hash, %s) AS text_hash, preference, group_hash, settled FROM (%s) s', no_text,
        curate_internal.with_preference(job, 'text_hash', format('curate.text_hash(%s)', job.text)));
BEGIN
    IF job.settled IS NOT NULL THEN
        hashes := format('TABLE %1$s UNION ALL SELECT id, text_hash, NULL, %2$s, true FROM %3$s d
                          WHERE kept AND text_hash IN (SELECT text_hash FROM %1$s)',
                         curate_internal.work_table(hashes), old_group, job.settled);
    END IF;
    RETURN format($query$
        SELECT id, NULL::float8 AS score, nullif(text_hash, %1$s) AS text_hash, duplicate_of, group_hash
        FROM (SELECT id, text_hash, settled, group_hash,
                     CASE WHEN text_hash <> %1$s AND row_number() OVER copies > 1
                          THEN first_value(id) OVER copies END AS duplicate_of
              FROM (%2$s) s
              WINDOW copies AS (
                  PARTITION BY text_hash, group_hash
                  ORDER BY settled DESC, preference DESC NULLS LAST, curate_internal.bytes(id)
                  ROWS UNBOUNDED PRECEDING)) s
        WHERE NOT settled
        $query$, no_text, curate_internal.gathered_by(job, 'text_hash', hashes));
END
$$;

-- SQL for the decisions of dedup for similar texts, and its parameter.
CREATE FUNCTION curate_internal.near_duplicates_sql(
    job curate_internal.job, old_group text, OUT query text, OUT buckets bytea)
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    similarity float8 := (job.options ->> 'similarity')::float8;
    sketches text := curate_internal.with_preference(
        job, 'sketch', format('curate_internal.sketch(%s)', job.text));
    new_rows regclass;
BEGIN
    -- Of the old rows, only those that share a bucket with a new one need to be sorted.
    IF job.settled IS NOT NULL THEN
        new_rows := curate_internal.work_table(sketches);
        buckets := curate_internal.bucket_filter(
            format('SELECT sketch FROM %s', new_rows),
            curate_internal.evaluate(format('SELECT count(*) FROM %s', new_rows), 0::bigint), similarity);
        sketches := format(
            'TABLE %s UNION ALL SELECT id, signature, NULL, %s, true FROM %s d
                                WHERE curate_internal.may_share_bucket(signature, $1)',
            new_rows, old_group, job.settled);
    END IF;
    query := format(
        'SELECT * FROM curate_internal.judge_sketches(%L, $1, %L, (SELECT s.%I FROM %s s WHERE false))',
        format('SELECT id, sketch, settled, group_hash FROM (%s) s
                ORDER BY settled DESC, preference DESC NULLS LAST, curate_internal.bytes(id)', sketches),
        similarity, job.id_column, job.corpus);
END
$$;

CREATE FUNCTION curate_internal.dedup_judge(
    job curate_internal.job, outcome curate_internal.outcome, destination text)
    RETURNS curate_internal.outcome
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    is_near boolean := job.options ->> 'similarity' IS NOT NULL;
    is_grouped boolean := job.options ->> 'group_by' IS NOT NULL;
    old_group text := CASE WHEN is_grouped THEN 'group_hash' ELSE '0' END;
    query text;
    parameter bytea;
BEGIN
    IF is_near THEN
        SELECT * INTO query, parameter FROM curate_internal.near_duplicates_sql(job, old_group);
    ELSE
        query := curate_internal.copies_sql(job, old_group);
    END IF;
    outcome.decisions := curate_internal.create_table_as(destination, format($query$
        SELECT id, duplicate_of IS NULL AS kept, score,
               CASE WHEN duplicate_of IS NULL THEN 'kept' ELSE 'duplicate' END AS reason,
               text_hash, duplicate_of %s %s
        FROM (%s) d
        $query$, CASE WHEN is_near THEN ', signature' END, CASE WHEN is_grouped THEN ', group_hash' END,
        query), parameter);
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
    only_where text DEFAULT NULL,
    group_by text DEFAULT NULL)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate_internal.run(
        'dedup', corpus, output, id_column, text_column, replace, only_where,
        pg_catalog.jsonb_build_object('similarity', similarity, 'prefer', prefer, 'group_by', group_by));
COMMENT ON FUNCTION curate.dedup(regclass, text, text, text, boolean, float8, text, text, text) IS
    'keeps one of each set of equal or similar texts';
