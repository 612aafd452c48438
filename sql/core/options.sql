-- Checking the options of a job

-- An option that must not be NULL.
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

-- An option with a few values.
CREATE FUNCTION curate_internal.choice(job curate_internal.job, name text, choices text[])
    RETURNS text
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

-- An option above zero, with an upper limit unless that is NULL.
CREATE FUNCTION curate_internal.positive(job curate_internal.job, name text, most numeric)
    RETURNS numeric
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

-- Which of several options was given.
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

-- The seed of a job's draws. An earlier step of the same operation and seed has chosen the rows by
-- their draws, so that the same draws would favour whatever it thinned most.
CREATE FUNCTION curate_internal.unused_seed(job curate_internal.job, seed bigint) RETURNS bigint
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$
    SELECT CASE count(*) WHEN 0 THEN seed
           ELSE curate_internal.hash_on(seed, curate_internal.bytes(count(*))) END
    FROM curate_internal.steps(job.corpus) s
    WHERE s.metadata ->> 'operation' = job.operation
      AND coalesce((s.metadata #>> '{arguments, seed}')::bigint, seed) = seed
$$;
