-- Relations that an operation keeps beside its output

CREATE FUNCTION curate_internal.attachment_name(job curate_internal.job, suffix text) RETURNS text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    name text := job.view_name || suffix;
    n integer := 0;
BEGIN
    WHILE to_regclass(format('%I.%I', job.schema_name, name)) IS NOT NULL LOOP
        n := n + 1;
        name := job.view_name || suffix || n;
    END LOOP;
    RETURN format('%I.%I', job.schema_name, name);
END
$$;
COMMENT ON FUNCTION curate_internal.attachment_name(curate_internal.job, text) IS
    'a free name beside an output''s, qualified and quoted';
