-- Replacing an output that may be in use

CREATE FUNCTION curate_internal.lock_views(views regclass[]) RETURNS void
    AS 'MODULE_PATHNAME', 'curate_lock_views'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate_internal.lock_views(regclass[]) IS
    'shuts readers out of some views, without a deadlock';

CREATE FUNCTION curate_internal.restoring(old_view regclass, corpus regclass) RETURNS SETOF text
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
          WHERE c.attrelid = old_view AND curate_internal.has_column(corpus, c.attname::text))
         acls (columns, acl),
         aclexplode(acls.acl) a
$$;
COMMENT ON FUNCTION curate_internal.restoring(regclass, regclass) IS
    'the statements that give a view its comment and grants again, once it reads another corpus';

CREATE FUNCTION curate_internal.follow_renames(old_view regclass, source regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old_names text[] := ARRAY(SELECT c.name FROM curate_internal.columns(old_view) c ORDER BY c.place);
    new_names text[] := ARRAY(SELECT c.name FROM curate_internal.columns(source) c ORDER BY c.place);
    statement text;
BEGIN
    -- Two columns may have swapped names, so each goes by way of a spare one.
    FOR statement IN
        SELECT format(steps.template, old_view, c.old, 'pg_curate ' || c.place, c.new)
        FROM unnest(old_names, new_names) WITH ORDINALITY c (old, new, place),
             (VALUES (1, 'ALTER VIEW %1$s RENAME %2$I TO %3$I'),
                     (2, 'ALTER VIEW %1$s RENAME %3$I TO %4$I')) steps (step, template)
        WHERE c.old <> c.new ORDER BY steps.step
    LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION curate_internal.follow_renames(regclass, regclass) IS
    'gives a view''s columns the names that they have in its source now';

-- Redefining a view waits for its readers even if nothing changes, so it is done only if need be.
CREATE FUNCTION curate_internal.fits(
    job curate_internal.job, fresh regclass, record regclass, columns text[])
    RETURNS boolean
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT EXISTS (
        SELECT FROM pg_catalog.pg_class v
        WHERE v.oid = (job.old).view AND (job.old).source = job.corpus AND (job.old).record = $3
          AND (job.old).facts @> jsonb_build_object('id_column', job.id_column,
                                                    'text_column', job.text_column)
          AND (job.old).facts -> 'columns' = to_jsonb(columns)
          AND coalesce(v.reloptions, '{}') @> curate_internal.view_options(job)
          AND curate_internal.shape(v.oid) = curate_internal.shape(job.corpus)
          AND curate_internal.shape(job.old_decisions) @> curate_internal.shape(fresh))
$$;
COMMENT ON FUNCTION curate_internal.fits(curate_internal.job, regclass, regclass, text[]) IS
    'can an output take fresh decisions as it is?';

CREATE FUNCTION curate_internal.reshape(
    job curate_internal.job, fresh regclass, record regclass, columns text[])
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old_shape text[];
    dependents text;
    retyped text := (SELECT string_agg(format('ALTER %I TYPE %s USING NULL', n.name, n.type), ', ')
                     FROM curate_internal.columns(fresh) n
                     JOIN curate_internal.columns(job.old_decisions) o USING (name)
                     WHERE n.type <> o.type);
    added text := (SELECT string_agg(format('ADD %I %s', n.name, n.type), ', ' ORDER BY n.place)
                   FROM curate_internal.columns(fresh) n
                   WHERE NOT curate_internal.has_column(job.old_decisions, n.name));
    -- Columns that the user added are not in the record, and stay. Those that edit, mask or
    -- repeat a text must go even if the record is lost.
    dropped text := (SELECT string_agg(format('DROP %I', name), ', ')
                     FROM jsonb_array_elements_text(coalesce(
                         (job.old).facts -> 'columns',
                         '["removed_lines", "masked_spans", "copies"]')) name
                     WHERE name <> ALL (columns)
                       AND curate_internal.has_column(job.old_decisions, name));
    old_view regclass := (job.old).view;
    options text[] := curate_internal.view_options(job);
    restoring text[] := ARRAY[]::text[];
    statement text;
BEGIN
    IF old_view IS NOT NULL THEN
        -- Readers lock the last view of a chain first, and a view before its decisions.
        PERFORM curate_internal.lock_views(job.later || old_view);
        IF (job.old).source = job.corpus THEN
            PERFORM curate_internal.follow_renames(old_view, job.corpus);
        END IF;
        old_shape := curate_internal.shape(old_view);
        IF retyped IS NOT NULL
            OR old_shape <> (curate_internal.shape(job.corpus))[:cardinality(old_shape)] THEN
            SELECT string_agg(i.view::regclass::text, ', ' ORDER BY i.view) INTO dependents
            FROM curate_internal.view_inputs i WHERE i.input = old_view;
            IF dependents IS NOT NULL THEN
                RAISE dependent_objects_still_exist USING
                    MESSAGE = format('cannot change the columns of %s, which other views read',
                                     old_view),
                    DETAIL = format('It has (%s), and is read by %s.',
                                    array_to_string(old_shape, ', '), dependents),
                    HINT = 'Use a corpus that starts with those columns, or another output.';
            END IF;
            restoring := ARRAY(SELECT curate_internal.restoring(old_view, job.corpus));
            EXECUTE format('DROP VIEW %s', old_view);
        END IF;
    END IF;

    IF retyped IS NOT NULL THEN
        EXECUTE format('DELETE FROM %1$s; ALTER TABLE %1$s %2$s', job.old_decisions, retyped);
    END IF;
    IF added IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', job.old_decisions, added);
    END IF;
    PERFORM curate_internal.create_view(job, job.old_decisions, record, columns, options);
    IF curate_internal.commented_record(job.old_decisions) IS NOT NULL THEN
        EXECUTE format('COMMENT ON TABLE %s IS NULL', job.old_decisions);
    END IF;
    IF dropped IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', job.old_decisions, dropped);
    END IF;
    FOREACH statement IN ARRAY restoring LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION curate_internal.reshape(curate_internal.job, regclass, regclass, text[]) IS
    'gives an output a new source or new columns, which makes its readers wait';

CREATE FUNCTION curate_internal.merge(job curate_internal.job, fresh regclass, columns text[])
    RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old_values text := (SELECT string_agg(format('o.%I', c), ', ') FROM unnest(columns) c);
    new_values text := (SELECT string_agg(format('n.%I', c), ', ') FROM unnest(columns) c);
    names text := (SELECT string_agg(quote_ident(c), ', ') FROM unnest(columns) c);
BEGIN
    -- Rows that have not changed stay as they are, so a nightly run leaves little to vacuum.
    EXECUTE format(
        CASE WHEN job.only_new THEN 'INSERT INTO %1$s (%3$s) SELECT %5$s FROM %2$s n'
        ELSE 'DELETE FROM %1$s o WHERE NOT EXISTS (SELECT FROM %2$s n WHERE n.id = o.id);
              UPDATE %1$s o SET (%3$s) = (%5$s) FROM %2$s n
                  WHERE n.id = o.id AND (%4$s) IS DISTINCT FROM (%5$s);
              INSERT INTO %1$s (%3$s) SELECT %5$s FROM %2$s n
                  WHERE NOT EXISTS (SELECT FROM %1$s o WHERE o.id = n.id)' END,
        job.old_decisions, fresh, names, old_values, new_values);
END
$$;
COMMENT ON FUNCTION curate_internal.merge(curate_internal.job, regclass, text[]) IS
    'makes an output''s decisions equal to fresh ones, or with only_new adds these';

