-- Defining an output's view, and redefining one that may be in use

-- Shuts readers out of some views, without a deadlock.
CREATE FUNCTION curate_internal.lock_views(views regclass[]) RETURNS void
    AS 'MODULE_PATHNAME', 'curate_lock_views'
    LANGUAGE c STRICT;

-- The columns of a step's view, in order, and their SQL. An added column keeps the place that it
-- has in the old view, which other views may read. A replaced text may outgrow the limits of its
-- type.
CREATE FUNCTION curate_internal.view_columns(job curate_internal.job, step curate_internal.output)
    RETURNS TABLE (name text, type text, value text)
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT w.name, w.type, coalesce('(' || (e.computed ->> w.name) || ')::' || w.type, format('b.%I', w.name))
    FROM (SELECT row_number() OVER (ORDER BY c.place), 0::bigint, c.name, CASE WHEN e.kind IS NULL THEN c.type
                     ELSE concat(c.base_type, ' COLLATE ' || nullif(a.attcollation, 0)::regcollation::text) END
          FROM curate_internal.columns(job.corpus) c
          JOIN pg_catalog.pg_attribute a ON a.attrelid = job.corpus AND a.attnum = c.place
          LEFT JOIN unnest(step.effects) e
              ON e.kind = 'replaces_spans' AND coalesce(e.target, job.text_column) = c.name
          UNION ALL
          SELECT old.after, coalesce(old.place, e.ordinality), e.target, c.type
          FROM unnest(step.effects) WITH ORDINALITY e
          JOIN curate_internal.columns(step.decisions) c ON c.name = e.columns[1] AND e.kind = 'adds_column'
          LEFT JOIN (SELECT o.*, count(o.origin) OVER (ORDER BY o.place) AS after
                     FROM curate_internal.column_origins(job.old) o) old
              ON old.name = e.target AND old.origin IS NULL) w (after, n, name, type),
         curate_internal.apply_effects(ARRAY[step], job.text_column) e
    ORDER BY w.after, w.n
$$;

-- All that a view is made from, but for its source and its columns. Without a unique index, a row
-- that is inserted again would match its key's decision too. Citus would check the record on its
-- workers, which have none, unless that is in a subquery on a table of the coordinator's own.
-- Elsewhere a subquery would keep the view from being read in parallel.
CREATE FUNCTION curate_internal.view_traits(job curate_internal.job, step curate_internal.output)
    RETURNS jsonb
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT jsonb_build_object(
        'id_column', job.id_column, 'text_column', job.text_column, 'effects', step.effects,
        'decisions', ARRAY(SELECT c.name FROM curate_internal.columns(step.decisions) c ORDER BY c.place),
        'distinct', NOT curate_internal.is_unique(job.corpus, job.id_column) AND job.id_column
                    IS DISTINCT FROM (curate_internal.find_output(job.corpus)).metadata ->> 'id_column',
        'distributed', (job.plan).distributed,
        'secured', curate_internal.reads_secured_rows(job.corpus))
$$;

-- The options of an output's view, of which later ones override earlier ones. An owner's view
-- passes by the corpus's row security. Where there is any, readers have to use their own rights. An
-- owner who lifted the barrier, or set security_invoker, keeps that.
CREATE FUNCTION curate_internal.view_options(job curate_internal.job) RETURNS text[]
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT coalesce((SELECT coalesce(v.reloptions, '{}') FROM pg_catalog.pg_class v
                     WHERE v.oid = (job.old).view), '{security_barrier=true}')
           || ARRAY(SELECT 'security_invoker=true' FROM pg_catalog.pg_class c
                    WHERE c.oid = job.corpus AND c.relrowsecurity)
$$;

-- Can an output take fresh decisions as it is? Redefining a view waits for its readers even if
-- nothing changes.
CREATE FUNCTION curate_internal.can_reuse_view(job curate_internal.job, step curate_internal.output)
    RETURNS boolean
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT EXISTS (
        SELECT FROM pg_catalog.pg_class v
        WHERE v.oid = (job.old).view AND (job.old).source = job.corpus AND (job.old).record = step.record
          AND (job.old).metadata -> 'view' = step.metadata
          AND coalesce(v.reloptions, '{}') @> curate_internal.view_options(job)
          AND curate_internal.shape(v.oid)
              = ARRAY(SELECT format('%I %s', c.name, c.type) FROM curate_internal.view_columns(job, step) c)
          AND curate_internal.shape((job.old).decisions) @> curate_internal.shape(step.decisions))
$$;

-- Gives a view's columns the names that they have in its source now. Two may have swapped names, so
-- each goes by way of a spare one.
CREATE FUNCTION curate_internal.follow_renames(output curate_internal.output) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE (SELECT concat(string_agg(format(t.template, output.view, c.name, 'pg_curate ' || c.place, c.origin),
                                      ';' ORDER BY t.step))
             FROM curate_internal.column_origins(output) c,
                  (VALUES (1, 'ALTER VIEW %1$s RENAME %2$I TO %3$I'),
                          (2, 'ALTER VIEW %1$s RENAME %3$I TO %4$I')) t (step, template)
             WHERE c.name <> c.origin);
END
$$;

-- The statements that give a view its comment and grants again, once it has other columns.
CREATE FUNCTION curate_internal.restoring(old_view regclass, columns text[]) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
AS $$
    SELECT format('COMMENT ON VIEW %s IS %L', old_view, obj_description(old_view, 'pg_class'))
    UNION ALL
    SELECT format('GRANT %s %s ON %s TO %s %s', a.privilege_type, acls.columns, old_view,
                  CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                  CASE WHEN a.is_grantable THEN 'WITH GRANT OPTION' END)
    FROM (SELECT NULL, c.relacl FROM pg_catalog.pg_class c WHERE c.oid = old_view
          UNION ALL
          SELECT format('(%I)', c.attname), c.attacl FROM pg_catalog.pg_attribute c
          WHERE c.attrelid = old_view AND c.attname = ANY (columns))
         acls (columns, acl),
         aclexplode(acls.acl) a
$$;

-- Gives the old decisions the columns of the fresh ones, and empties the old record. This may run
-- their owner's code.
CREATE FUNCTION curate_internal.widen_decisions(job curate_internal.job, draft curate_internal.draft)
    RETURNS curate_internal.draft
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE (
        SELECT concat(CASE WHEN bool_or(n.type <> o.type) THEN format('DELETE FROM %s;', (job.old).decisions) END,
                      'ALTER TABLE ' || (job.old).decisions::text || string_agg(
                          format(CASE WHEN o.name IS NULL THEN ' ADD %I %s' ELSE ' ALTER %I TYPE %s USING NULL' END,
                                 n.name, n.type), ',' ORDER BY n.place))
        FROM curate_internal.columns((draft.outcome).decisions) n
        LEFT JOIN curate_internal.columns((job.old).decisions) o USING (name)
        WHERE n.type IS DISTINCT FROM o.type);
    IF draft.record = (job.old).record THEN
        EXECUTE format('DELETE FROM %s', draft.record);
    END IF;
    RETURN draft;
END
$$;

-- Makes the view of a step whose decisions are still the fresh ones, and whose metadata are its
-- traits. The old decisions are altered as the given role.
CREATE FUNCTION curate_internal.define_view(
    job curate_internal.job, draft curate_internal.draft, step curate_internal.output, role regrole)
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old curate_internal.output := job.old;
    decisions regclass := coalesce(old.decisions, step.decisions);
    options text[] := curate_internal.view_options(job);
    policies name[] := ARRAY(SELECT p.polname FROM pg_catalog.pg_policy p WHERE p.polrelid = decisions);
    old_shape text[];
    wanted record;
    dependents text;
    restoring text;
BEGIN
    -- Readers lock the last view of a chain first, and a view before its decisions.
    PERFORM curate_internal.lock_views(draft.later || old.view) WHERE old.view IS NOT NULL;
    PERFORM curate_internal.follow_renames(old) WHERE old.source = job.corpus;
    old_shape := curate_internal.shape(old.view);
    SELECT array_agg(c.name) AS names, array_agg(format('%I %s', c.name, c.type)) AS shape,
           string_agg(format('%s AS %I', c.value, c.name), ', ') AS list
    INTO wanted FROM curate_internal.view_columns(job, step) c;

    IF old.view IS NOT NULL AND (old_shape <> wanted.shape[:cardinality(old_shape)] OR EXISTS (
        SELECT FROM curate_internal.columns(step.decisions) n
        JOIN curate_internal.columns(decisions) o USING (name) WHERE n.type <> o.type))
    THEN
        SELECT string_agg(i.view::regclass::text, ', ' ORDER BY i.view) INTO dependents
        FROM curate_internal.view_inputs i WHERE i.input = old.view;
        IF dependents IS NOT NULL THEN
            RAISE dependent_objects_still_exist USING
                MESSAGE = format('cannot change the columns of %s, which other views read', old.view),
                DETAIL = format('It has (%s), and is read by %s.', array_to_string(old_shape, ', '), dependents),
                HINT = 'Use a corpus that starts with those columns, or another output.';
        END IF;
        restoring := (SELECT string_agg(r, ';') FROM curate_internal.restoring(old.view, wanted.names) r);
        EXECUTE format('DROP VIEW %s', old.view);
    END IF;
    IF 'pg_curate' = ANY (policies) THEN
        EXECUTE format('DROP POLICY pg_curate ON %s', decisions);
    END IF;
    PERFORM curate_internal.call_as(role, 'curate_internal.widen_decisions', job, draft)
    WHERE old.decisions IS NOT NULL;
    -- A subscriber finds the record's row by this key, and its relations by their names.
    IF NOT curate_internal.is_unique(step.record, 'pg_curate_format') THEN
        EXECUTE format('ALTER TABLE %1$s ADD PRIMARY KEY (pg_curate_format), REPLICA IDENTITY DEFAULT;
                        CREATE OR REPLACE TRIGGER relink BEFORE INSERT OR UPDATE ON %1$s
                            FOR EACH ROW EXECUTE FUNCTION curate._relink();
                        ALTER TABLE %1$s ENABLE REPLICA TRIGGER relink', step.record);
    END IF;

    EXECUTE format(
        'CREATE OR REPLACE VIEW %I.%I %s AS SELECT %s %s FROM %s b JOIN %s d1 ON d1.id = b.%I
         WHERE d1.kept AND %s AND %s; %s',
        job.schema_name, job.view_name,
        (SELECT 'WITH (' || string_agg(o.option, ', ') || ')'
         FROM (SELECT DISTINCT ON (split_part(o.option, '=', 1)) o.option
               FROM unnest(options) WITH ORDINALITY o (option, n)
               ORDER BY split_part(o.option, '=', 1), o.n DESC) o),
        CASE WHEN step.metadata @> '{"distinct": true}' THEN format('DISTINCT ON (b.%I)', job.id_column) END,
        wanted.list, job.corpus, decisions, job.id_column,
        (curate_internal.apply_effects(ARRAY[step], job.text_column)).intact,
        format(CASE WHEN step.metadata @> '{"distributed": true}'
                    THEN '(SELECT curate._recorded(%L) FROM pg_catalog.pg_am LIMIT 1)'
                    ELSE 'curate._recorded(%L)' END, step.record), restoring);

    -- Under row security readers need the decisions, which must show them no more than the corpus
    -- does. A policy of the owner's own is left to decide that.
    IF step.metadata @> '{"secured": true}' AND policies <@ '{pg_curate}' THEN
        EXECUTE format('ALTER TABLE %1$s ENABLE ROW LEVEL SECURITY;
                        CREATE POLICY pg_curate ON %1$s FOR SELECT
                        USING (EXISTS (SELECT FROM %2$s s WHERE s.%3$I = %1$s.id))',
                       decisions, job.corpus, job.id_column);
    ELSIF policies = '{pg_curate}' THEN
        EXECUTE format('ALTER TABLE %s DISABLE ROW LEVEL SECURITY', decisions);
    END IF;
END
$$;
