-- A job is one run of an operation. An operation NAME supplies three steps, from job to job:
--
--   NAME_describe   checks and completes the options, and says what the operation reads
--   NAME_fit        makes the state. It is optional, and only_new skips it.
--   NAME_judge      makes the decisions for the rows that scan() returns

CREATE TYPE curate_internal.job AS (
    -- What the steps are given
    operation text,
    corpus regclass,
    options jsonb,
    id_column text,
    text_column text,
    text text,                  -- SQL for the text of a row s
    key text,                   -- for its key, as bytes
    grp text,                   -- and for its group, as bytes
    schema_name text,
    view_name text,
    caller_path text,           -- the caller's search_path; NULL in a refresh
    only_new boolean,
    old_decisions regclass,     -- of the output that is being replaced or refreshed

    -- What they may set
    reads text[],               -- columns of the corpus, beside the key and the text
    fingerprint text,           -- of anything else that the state depends on
    full_because text,          -- why only_new cannot be
    state bytea,
    summary jsonb,
    attachments regclass[],     -- relations that belong to the output

    -- The layer's own
    old curate_internal.output,
    cost_column text,           -- which scans shrink along with a text that earlier steps cut
    earlier_fits jsonb,         -- when the steps before this one last ran in full
    later regclass[],           -- the views that a refresh goes on to
    table_name text,            -- where the decisions go, in the output's schema
    unlogged boolean,
    base regclass,              -- the corpus, or what a chain of outputs leads back to
    upstream regclass[],        -- the decisions of that chain
    parts regclass[],           -- the base, or its partitions if they are scanned one by one
    remote boolean,             -- is any of them on a shard?
    new_keys regclass,          -- with only_new, the rows to judge
    listings text);             -- SQL for the rows to read of each part, unless that is all
COMMENT ON TYPE curate_internal.job IS 'an operation under way';

CREATE FUNCTION curate_internal.option(job curate_internal.job, name text) RETURNS text
    LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    IF job.options ->> name IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = format('%s cannot be NULL', name);
    END IF;
    RETURN job.options ->> name;
END
$$;
COMMENT ON FUNCTION curate_internal.option(curate_internal.job, text) IS 'an option that must not be NULL';

CREATE FUNCTION curate_internal.choice(job curate_internal.job, name text, choices text[]) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    value text := curate_internal.option(job, name);
BEGIN
    IF value <> ALL (choices) THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('unknown %s "%s"', name, value),
            HINT = format('Use "%s".', array_to_string(choices, '" or "'));
    END IF;
    RETURN value;
END
$$;
COMMENT ON FUNCTION curate_internal.choice(curate_internal.job, text, text[]) IS 'an option with a few values';

CREATE FUNCTION curate_internal.positive(job curate_internal.job, name text, most numeric) RETURNS numeric
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    value numeric := curate_internal.option(job, name)::numeric;
BEGIN
    IF value <= 0 OR value > most THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s must be above 0%s, not %s', name, ' and at most ' || most, value);
    END IF;
    RETURN value;
END
$$;
COMMENT ON FUNCTION curate_internal.positive(curate_internal.job, text, numeric) IS
    'an option above zero, with an upper limit unless that is NULL';

CREATE FUNCTION curate_internal.one_of(job curate_internal.job, names text[]) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    given text[] := ARRAY(SELECT n FROM unnest(names) n WHERE job.options ->> n IS NOT NULL);
BEGIN
    IF cardinality(given) <> 1 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('%s needs exactly one of %s',
                             job.operation, array_to_string(names, ', '));
    END IF;
    RETURN given[1];
END
$$;
COMMENT ON FUNCTION curate_internal.one_of(curate_internal.job, text[]) IS 'which of several options was given';

CREATE FUNCTION curate_internal.new_job(operation text, corpus regclass, options jsonb)
    RETURNS curate_internal.job
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    job curate_internal.job;
BEGIN
    job.operation := operation;
    job.corpus := corpus;
    job.options := options;
    job.id_column := curate_internal.option(job, 'id_column');
    job.text_column := curate_internal.option(job, 'text_column');
    job.text := format('s.%I::text', job.text_column);
    job.key := format('curate_internal.bytes(s.%I)', job.id_column);
    job.grp := coalesce('curate_internal.bytes(s.' || quote_ident(options ->> 'group_by') || ')',
                        'NULL::bytea');
    job.reads := array_remove(ARRAY[options ->> 'group_by'], NULL);
    job.only_new := false;
    job.summary := '{}';
    job.attachments := '{}';
    job.later := '{}';
    RETURN job;
END
$$;
COMMENT ON FUNCTION curate_internal.new_job(text, regclass, jsonb) IS 'a job that has not begun';

CREATE FUNCTION curate_internal.call(step regproc, job curate_internal.job)
    RETURNS curate_internal.job
    AS 'MODULE_PATHNAME', 'curate_call'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate_internal.call(regproc, curate_internal.job) IS
    'runs a step, whose scans share one snapshot';

CREATE FUNCTION curate_internal.call_as(step regproc, job curate_internal.job, owner regrole)
    RETURNS curate_internal.job
    AS 'MODULE_PATHNAME', 'curate_call_as'
    LANGUAGE c STRICT;
COMMENT ON FUNCTION curate_internal.call_as(regproc, curate_internal.job, regrole) IS
    'runs a step as a role whose privileges the caller has';

CREATE FUNCTION curate_internal.decide(
    job curate_internal.job, query text, parameter bytea DEFAULT NULL)
    RETURNS void
    AS 'MODULE_PATHNAME', 'curate_store'
    LANGUAGE c;
COMMENT ON FUNCTION curate_internal.decide(curate_internal.job, text, bytea) IS
    'makes a job''s decisions of a query, which may use the parameter as $1';

CREATE FUNCTION curate_internal.work_name(name text) RETURNS text
    LANGUAGE sql STABLE
    RETURN pg_catalog.format('pg_curate_%s_%s', pg_catalog.pg_backend_pid(), name);
COMMENT ON FUNCTION curate_internal.work_name(text) IS 'the name of a work table of this session';

-- Workers cannot read temporary tables, so these are unlogged ones that no other session ever sees.
CREATE FUNCTION curate_internal.work_table(
    job curate_internal.job, name text, query text, parameter bytea DEFAULT NULL)
    RETURNS regclass
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    qualified text := format('%I.%I', job.schema_name, curate_internal.work_name(name));
BEGIN
    IF to_regclass(qualified) IS NULL THEN
        job.table_name := curate_internal.work_name(name);
        job.unlogged := job.schema_name <> 'pg_temp';
        PERFORM curate_internal.decide(job, query, parameter);
    END IF;
    RETURN qualified::regclass;
END
$$;
COMMENT ON FUNCTION curate_internal.work_table(curate_internal.job, text, text, bytea) IS
    'a table of a query''s rows, which is made once and lasts until the job ends';

