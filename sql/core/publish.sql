-- The end of every job: its decisions become an output

CREATE FUNCTION curate_internal.summarize(decisions regclass, columns text[]) RETURNS jsonb
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    summary jsonb;
BEGIN
    EXECUTE format(
        'SELECT to_jsonb(s) FROM (
             SELECT count(*) AS rows_in, count(*) FILTER (WHERE kept) AS rows_out, %s
                    curate_internal.digest(curate_internal.bytes(id), text_hash, %s)
                        FILTER (WHERE kept) AS digest
             FROM %s) s',
        (SELECT string_agg(format('coalesce(sum(%1$I), 0) AS %1$I,', c), ' ')
         FROM unnest(columns) c WHERE c ~ '_(in|out)$'),
        coalesce((SELECT c FROM unnest(columns) c WHERE c IN ('removed_lines', 'masked_spans')),
                 CASE WHEN 'copies' = ANY (columns)
                      THEN 'CASE WHEN copies > 1 THEN int4multirange(int4range(0, copies)) END'
                      ELSE 'NULL::int4multirange' END),
        decisions) INTO summary;
    RETURN summary;
END
$$;
COMMENT ON FUNCTION curate_internal.summarize(regclass, text[]) IS
    'the counts and the digest of some decisions, and the sums of columns such as words_in';

-- An owner's view passes by the corpus's row security. Where there is any, readers have to use
-- their own rights. An owner who lifted the barrier, or set security_invoker, keeps that.
CREATE FUNCTION curate_internal.view_options(job curate_internal.job) RETURNS text[]
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce((SELECT coalesce(v.reloptions, '{}') FROM pg_catalog.pg_class v
                     WHERE v.oid = (job.old).view), '{security_barrier=true}')
           || ARRAY(SELECT 'security_invoker=true' FROM pg_catalog.pg_class c
                    WHERE c.oid = job.corpus AND c.relrowsecurity)
$$;
COMMENT ON FUNCTION curate_internal.view_options(curate_internal.job) IS
    'the options of an output''s view, of which later ones override earlier ones';

CREATE FUNCTION curate_internal.create_view(
    job curate_internal.job, decisions regclass, record regclass, columns text[], options text[])
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format(
        'CREATE OR REPLACE VIEW %I.%I %s AS
         SELECT %s FROM %s s JOIN %s d ON d.id = s.%I
         WHERE d.kept AND curate._unchanged(%s, d.text_hash) AND curate._recorded(%L)',
        job.schema_name, job.view_name,
        (SELECT 'WITH (' || string_agg(o.option, ', ') || ')'
         FROM (SELECT DISTINCT ON (split_part(o.option, '=', 1)) o.option
               FROM unnest(options) WITH ORDINALITY o (option, n)
               ORDER BY split_part(o.option, '=', 1), o.n DESC) o),
        (SELECT string_agg(
                    CASE WHEN 'removed_lines' = ANY (columns) AND c.name = job.text_column
                         THEN format('curate._without_lines(%s, d.removed_lines)::%s AS %I',
                                     job.text, c.type, c.name)
                         ELSE format('s.%I', c.name) END, ', ' ORDER BY c.place)
         FROM curate_internal.columns(job.corpus) c),
        job.corpus, decisions, job.id_column, job.text, record);
END
$$;
COMMENT ON FUNCTION curate_internal.create_view(
    curate_internal.job, regclass, regclass, text[], text[]) IS 'defines an output''s view';

CREATE FUNCTION curate_internal.record_table(job curate_internal.job) RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    name text;
    leftover regclass;
BEGIN
    IF curate_internal.owns((job.old).record) THEN
        RETURN (job.old).record;
    END IF;
    FOR n IN 0 .. 999 LOOP
        name := format('%I.%I', job.schema_name, concat(job.view_name, '_record', nullif(n, 0)));
        leftover := to_regclass(name);
        IF leftover IS NULL THEN
            EXECUTE format(
                'CREATE TABLE %1$s (
                     pg_curate_format integer NOT NULL, layout bigint NOT NULL,
                     output regclass NOT NULL, decisions regclass NOT NULL,
                     attachments regclass[] NOT NULL, header jsonb NOT NULL, details jsonb NOT NULL,
                     state bytea);
                 ALTER TABLE %1$s ALTER state SET STORAGE EXTERNAL;
                 ALTER TABLE %1$s REPLICA IDENTITY FULL', name);
            RETURN name::regclass;
        -- An output that was dropped part by part may have left its record.
        ELSIF curate_internal.owns(leftover)
            AND curate_internal.starts_with_columns(leftover, '{pg_curate_format}')
            AND curate_internal.existing(
                ARRAY[(curate_internal.read_record(leftover, false)).decisions]) = '{}'
            AND NOT EXISTS (SELECT FROM curate_internal.view_inputs i WHERE i.input = leftover)
        THEN
            RETURN leftover;
        END IF;
    END LOOP;
    RAISE duplicate_table USING MESSAGE = format('relation %s already exists', name);
END
$$;
COMMENT ON FUNCTION curate_internal.record_table(curate_internal.job) IS
    'the table for an output''s record, which is made if need be';

CREATE FUNCTION curate_internal.earlier_fits(corpus regclass) RETURNS jsonb
    LANGUAGE sql STABLE STRICT
    RETURN (SELECT coalesce(pg_catalog.jsonb_agg(s.fitted_at ORDER BY s.fitted_at), '[]')
            FROM (SELECT coalesce(s.facts ->> 'fitted_at', s.facts ->> 'created_at') COLLATE "C"
                  FROM curate_internal.steps(corpus) s) s (fitted_at));
COMMENT ON FUNCTION curate_internal.earlier_fits(regclass) IS
    'when each step that leads to a corpus last ran in full';

CREATE FUNCTION curate_internal.write_record(
    job curate_internal.job, record regclass, decisions regclass, columns text[],
    reshaped boolean)
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    now jsonb := to_jsonb(clock_timestamp());
    header jsonb := jsonb_build_object(
        'operation', job.operation, 'id_column', job.id_column, 'text_column', job.text_column,
        'columns', columns, 'created_at', now,
        'fitted_at', CASE WHEN job.only_new THEN (job.old).facts -> 'fitted_at' ELSE now END,
        'extension_version', (SELECT extversion FROM pg_catalog.pg_extension
                              WHERE extname = 'pg_curate'),
        'icu_version', curate_internal.icu_version());
    details jsonb := jsonb_build_object(
        'arguments', job.options, 'summary', job.summary, 'reads', job.reads,
        'fingerprint', job.fingerprint, 'earlier_fits', job.earlier_fits,
        'state_hash', curate_internal.hash_on(0, job.state)::text);
BEGIN
    IF reshaped THEN
        EXECUTE format('DELETE FROM %s', record);
        EXECUTE format('INSERT INTO %s VALUES (2, $1, $2, $3, $4, $5, $6, $7)', record)
        USING curate_internal.hash_on(0, convert_to(now::text, 'UTF8')),
              format('%I.%I', job.schema_name, job.view_name)::regclass, decisions,
              job.attachments, header, details, job.state;
    ELSE
        EXECUTE format('UPDATE %s SET attachments = $1, header = $2, details = $3,
                                      state = CASE WHEN state = $4 THEN state ELSE $4 END', record)
        USING job.attachments, header, details, job.state;
    END IF;
END
$$;
COMMENT ON FUNCTION curate_internal.write_record(
    curate_internal.job, regclass, regclass, text[], boolean) IS 'stores how an output was made';

CREATE FUNCTION curate_internal.drop_relations(relations regclass[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('DROP %s %s', CASE c.relkind WHEN 'v' THEN 'VIEW' ELSE 'TABLE' END, r.name)
        FROM unnest(relations) WITH ORDINALITY r (name, n)
        JOIN pg_catalog.pg_class c ON c.oid = r.name ORDER BY r.n
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION curate_internal.drop_relations(regclass[]) IS
    'drops views and tables, in order';

CREATE FUNCTION curate_internal.publish(job curate_internal.job, fresh regclass)
    RETURNS curate_internal.job
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    decisions regclass := coalesce(job.old_decisions, fresh);
    columns text[] := ARRAY(SELECT c.name FROM curate_internal.columns(fresh) c ORDER BY c.place);
    record regclass := curate_internal.record_table(job);
    reshaped boolean := NOT curate_internal.fits(job, fresh, record, columns);
BEGIN
    IF job.old_decisions IS NULL THEN
        PERFORM curate_internal.create_view(job, fresh, record, columns,
                                            curate_internal.view_options(job));
    ELSE
        IF reshaped THEN
            PERFORM curate_internal.reshape(job, fresh, record, columns);
        END IF;
        PERFORM curate_internal.merge(job, fresh, columns);
    END IF;

    job.summary := to_jsonb(jsonb_populate_record(NULL::curate.summary, '{}'))
        || curate_internal.summarize(CASE WHEN job.only_new THEN decisions ELSE fresh END, columns)
        || job.summary
        || jsonb_build_object('output', format('%I.%I', job.schema_name, job.view_name)::regclass);
    PERFORM curate_internal.write_record(job, record, decisions, columns, reshaped);
    PERFORM curate_internal.drop_relations(ARRAY(
        SELECT a FROM unnest((job.old).attachments) a WHERE a <> ALL (job.attachments)));
    IF NOT job.only_new THEN
        EXECUTE format('ANALYZE %s (id, kept)', decisions);
    END IF;
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.publish(curate_internal.job, regclass) IS
    'makes fresh decisions the output''s';

