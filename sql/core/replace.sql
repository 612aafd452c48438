-- Replacing an output that may be in use

CREATE FUNCTION curate._shape(relation regclass) RETURNS text[]
    LANGUAGE sql STABLE STRICT
    RETURN ARRAY(SELECT pg_catalog.format('%I %s', c.name, c.type)
                 FROM curate._columns(relation) c ORDER BY c.place);
COMMENT ON FUNCTION curate._shape(regclass) IS 'a relation''s columns as DDL, in order';

CREATE FUNCTION curate._restoring(old_view regclass, corpus regclass) RETURNS SETOF text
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
          WHERE c.attrelid = old_view AND curate._has_column(corpus, c.attname::text))
         acls (columns, acl),
         aclexplode(acls.acl) a
$$;
COMMENT ON FUNCTION curate._restoring(regclass, regclass) IS
    'the statements that give a view its comment and grants again, once it reads another corpus';

-- A source cannot lose or reorder the columns that a view reads, so they pair up by position.
CREATE FUNCTION curate._follow_renames(old_view regclass, source regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old_names text[] := ARRAY(SELECT c.name FROM curate._columns(old_view) c ORDER BY c.place);
    new_names text[] := ARRAY(SELECT c.name FROM curate._columns(source) c ORDER BY c.place);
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
COMMENT ON FUNCTION curate._follow_renames(regclass, regclass) IS
    'gives a view''s columns the names that they have in its source now';

CREATE FUNCTION curate._reshape(job curate._job, fresh regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old_shape text[];
    dependents text;
    retyped text := (SELECT string_agg(format('ALTER %I TYPE %s USING NULL', n.name, n.type), ', ')
                     FROM curate._columns(fresh) n
                     JOIN curate._columns(job.old_decisions) o USING (name)
                     WHERE n.type <> o.type);
    added text := (SELECT string_agg(format('ADD %I %s', n.name, n.type), ', ' ORDER BY n.place)
                   FROM curate._columns(fresh) n
                   WHERE NOT curate._has_column(job.old_decisions, n.name));
    -- Columns that the user added to the decisions are not in the record, and stay.
    dropped text := (SELECT string_agg(format('DROP IF EXISTS %I', name), ', ')
                     FROM jsonb_array_elements_text(
                         curate._record(job.old_decisions) -> 'columns') name
                     WHERE NOT curate._has_column(fresh, name));
    owner regrole := (SELECT c.relowner FROM pg_catalog.pg_class c
                      WHERE c.oid = coalesce(job.old_view, job.old_decisions));
    restoring text[] := ARRAY[]::text[];
    new_view regclass;
    statement text;
BEGIN
    IF job.old_view IS NOT NULL THEN
        -- Readers lock the view before the decisions. The same order here avoids a deadlock.
        EXECUTE format('ALTER VIEW %s SET (security_barrier)', job.old_view);
        IF (curate._selection(job.old_view)).source = job.corpus THEN
            PERFORM curate._follow_renames(job.old_view, job.corpus);
        END IF;
        old_shape := curate._shape(job.old_view);
        IF retyped IS NOT NULL
            OR old_shape <> (curate._shape(job.corpus))[:cardinality(old_shape)] THEN
            SELECT string_agg(i.view::regclass::text, ', ' ORDER BY i.view) INTO dependents
            FROM curate._view_inputs i WHERE i.input = job.old_view;
            IF dependents IS NOT NULL THEN
                RAISE dependent_objects_still_exist USING
                    MESSAGE = format('cannot change the columns of %s, which other views read',
                                     job.old_view),
                    DETAIL = format('It has (%s), and is read by %s.',
                                    array_to_string(old_shape, ', '), dependents),
                    HINT = 'Use a corpus that starts with those columns, or another output.';
            END IF;
            restoring := ARRAY(SELECT curate._restoring(job.old_view, job.corpus));
            EXECUTE format('DROP VIEW %s', job.old_view);
        END IF;
    END IF;

    IF retyped IS NOT NULL THEN
        EXECUTE format('DELETE FROM %1$s; ALTER TABLE %1$s %2$s', job.old_decisions, retyped);
    END IF;
    IF added IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', job.old_decisions, added);
    END IF;
    new_view := curate._create_view(job, job.old_decisions,
                                    curate._has_column(fresh, 'removed_lines'));
    -- A view reads with its owner's rights, which must not become the caller's.
    EXECUTE format('ALTER VIEW %s OWNER TO %s', new_view, owner);
    IF dropped IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', job.old_decisions, dropped);
    END IF;
    FOREACH statement IN ARRAY restoring LOOP
        EXECUTE statement;
    END LOOP;
END
$$;
COMMENT ON FUNCTION curate._reshape(curate._job, regclass) IS
    'gives an output a new source or new columns, which makes its readers wait';

CREATE FUNCTION curate._swap(job curate._job, fresh regclass, columns text[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    old_values text := (SELECT string_agg(format('o.%I', c), ', ') FROM unnest(columns) c);
    new_values text := (SELECT string_agg(format('n.%I', c), ', ') FROM unnest(columns) c);
    names text := (SELECT string_agg(quote_ident(c), ', ') FROM unnest(columns) c);
BEGIN
    -- Redefining a view waits for its readers even if nothing changes, so do it only if need be.
    IF NOT EXISTS (
        SELECT FROM curate.selections s JOIN pg_catalog.pg_class v ON v.oid = s.output
        WHERE s.output = job.old_view AND s.source = job.corpus
          AND s.arguments @> jsonb_build_object('id_column', job.id_column,
                                                'text_column', job.text_column)
          AND v.reloptions @> curate._view_options(job.corpus)
          AND curate._shape(s.output) = curate._shape(job.corpus)
          AND curate._shape(s.decisions) @> curate._shape(fresh)
          AND curate._record(s.decisions) -> 'columns' = to_jsonb(columns))
    THEN
        PERFORM curate._reshape(job, fresh);
    END IF;

    -- Rows that have not changed stay as they are, so a nightly run leaves little to vacuum.
    EXECUTE format(
        'DELETE FROM %1$s o WHERE NOT EXISTS (SELECT FROM %2$s n WHERE n.id = o.id);
         UPDATE %1$s o SET (%3$s) = (%5$s) FROM %2$s n
             WHERE n.id = o.id AND (%4$s) IS DISTINCT FROM (%5$s);
         INSERT INTO %1$s (%3$s) SELECT %5$s FROM %2$s n
             WHERE NOT EXISTS (SELECT FROM %1$s o WHERE o.id = n.id);
         DROP TABLE %2$s',
        job.old_decisions, fresh, names, old_values, new_values);
END
$$;
COMMENT ON FUNCTION curate._swap(curate._job, regclass, text[]) IS
    'makes an output''s decisions equal to fresh ones';

