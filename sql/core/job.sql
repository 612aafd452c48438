-- A job is one run of an operation. An operation NAME supplies three steps:
--
--   NAME_describe(job) returns a description.
--   NAME_fit(job, outcome) returns the outcome with a state. It is optional, and only_new skips it.
--   NAME_judge(job, outcome, destination) returns the outcome with decisions for scan()'s rows.

-- A relation other than the corpus on which decisions depend.
CREATE TYPE curate_internal.input AS (
    relation text,
    columns text[],
    conditions jsonb,           -- which rows count: [[column, "=" or "<=" or ">=", value], ...]
    key text);                  -- its column of the corpus's keys, if each row is about one of those

CREATE FUNCTION curate_internal.new_input(
    relation regclass, columns text[], conditions jsonb DEFAULT NULL, key text DEFAULT NULL)
    RETURNS curate_internal.input
    LANGUAGE sql STABLE
    RETURN ROW(curate_internal.qualified(relation), columns, conditions, key)::curate_internal.input;

-- How to read a corpus without the views of its chain.
CREATE TYPE curate_internal.plan AS (
    base regclass,              -- the corpus, or what its chain of outputs leads back to
    steps curate_internal.output[],
    parts regclass[],           -- the base, or its partitions if they are scanned one by one
    remote boolean,             -- is any of them on a shard?
    distributed boolean,        -- does Citus distribute the base?
    colocation regclass,        -- its table that is distributed by the key, beside which decisions go
    verified boolean,           -- is it known that no row that a step judged has changed or gone?
    keys regclass,              -- the rows to read, unless that is all
    key_range text,             -- SQL for their bounds
    reads text[],               -- the columns that scans use, beside the key and the text
    listings text,              -- SQL for what the shards need to know of all that
    cost_column text,           -- which shrinks along with a text that earlier steps cut
    cost_per_byte numeric);     -- for the rows that have no cost

CREATE TYPE curate_internal.job AS (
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
    old curate_internal.output, -- what is being replaced or refreshed
    attachments regclass[],     -- its relations, if it is of the same operation
    only_new boolean,
    settled text,               -- with only_new, SQL for a table of the decisions that stay
    plan curate_internal.plan);

CREATE TYPE curate_internal.description AS (
    options jsonb,              -- if describe completes them
    effects curate_internal.effect[],
    reads text[],               -- columns of the corpus, beside the key, the text and the group
    cost_column text,
    inputs curate_internal.input[],
    attachments regclass[],     -- relations that belong to the output, if not the job's
    full_because text,          -- why a refresh must judge every row
    refers_to text,             -- a column of the decisions that names a row on which each depends
    retry_reasons text[],       -- decisions that only_new makes again
    partner jsonb,              -- the options of an output of the same corpus that shares the fit
    is_complement boolean);     -- does it keep the rows that its partner drops?

CREATE TYPE curate_internal.outcome AS (
    state bytea,                -- it starts with a version
    features regclass,          -- a work table that fit made, and that spares judge a scan
    decisions regclass,
    summary jsonb,              -- further figures
    effects curate_internal.effect[],   -- these three start as in the description
    inputs curate_internal.input[],
    attachments regclass[]);

-- What the layer carries from the start of a job to its record.
CREATE TYPE curate_internal.draft AS (
    outcome curate_internal.outcome,
    later regclass[],           -- the views that a refresh goes on to
    scope regclass,
    only_new boolean,
    fitted_at jsonb,
    details jsonb,
    record regclass,
    traits jsonb,               -- of its view
    redefined boolean);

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
    job.attachments := '{}';
    job.only_new := false;
    RETURN job;
END
$$;

-- Runs function(job, argument) on one snapshot. Work tables and changed settings end with it.
CREATE FUNCTION curate_internal.call(function regproc, job curate_internal.job, argument anyelement)
    RETURNS jsonb AS 'MODULE_PATHNAME', 'curate_call' LANGUAGE c STRICT;

-- Runs function(job, draft) as a role whose privileges the caller has.
CREATE FUNCTION curate_internal.call_as(
    role regrole, function regproc, job curate_internal.job, draft curate_internal.draft)
    RETURNS curate_internal.draft AS 'MODULE_PATHNAME', 'curate_call_as' LANGUAGE c STRICT;

-- These run a query on the job's snapshot, with workers. It may use the parameter as $1.
CREATE FUNCTION curate_internal.evaluate(query text, example anyelement, parameter bytea DEFAULT NULL)
    RETURNS anyelement AS 'MODULE_PATHNAME', 'curate_evaluate' LANGUAGE c;
CREATE FUNCTION curate_internal.create_table_as(
    destination text, query text, parameter bytea DEFAULT NULL)
    RETURNS regclass AS 'MODULE_PATHNAME', 'curate_create_table_as' LANGUAGE c;
CREATE FUNCTION curate_internal.work_table(query text, parameter bytea DEFAULT NULL) RETURNS regclass
    LANGUAGE sql
    RETURN curate_internal.create_table_as('', query, parameter);

-- Refuses a repeated or NULL key in the column id of a query.
CREATE FUNCTION curate_internal.check_unique(query text) RETURNS boolean
    LANGUAGE sql STRICT
    RETURN curate_internal.evaluate(pg_catalog.format(
        'SELECT curate_internal.refuse_key(id, copies)
         FROM (SELECT id, count(*) AS copies FROM (%s) r GROUP BY 1
               HAVING count(*) > 1 OR id IS NULL ORDER BY 1 NULLS FIRST LIMIT 1) r', query), true);

-- No setting of the session that refreshes may change a result. Those that give text its form are
-- fixed, and the others give a rule its meaning.
CREATE VIEW curate_internal.job_settings (name, fixed) AS VALUES
    ('IntervalStyle', 'postgres'), ('extra_float_digits', '1'), ('bytea_output', 'hex'),
    ('xmlbinary', 'base64'), ('quote_all_identifiers', 'off'), ('standard_conforming_strings', 'on'),
    ('array_nulls', 'on'), ('transform_null_equals', 'off'),
    ('TimeZone', NULL), ('timezone_abbreviations', NULL), ('DateStyle', NULL), ('lc_monetary', NULL),
    ('lc_numeric', NULL), ('lc_time', NULL), ('default_text_search_config', NULL);
GRANT SELECT ON curate_internal.job_settings TO PUBLIC;

-- Returns the settings that are not fixed, for the record. They come back from an old one, or if it
-- lacks them from the server's defaults.
CREATE FUNCTION curate_internal.use_settings(job curate_internal.job, old jsonb) RETURNS jsonb
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    used jsonb;
BEGIN
    PERFORM set_config(name, fixed, true) FROM curate_internal.job_settings WHERE fixed IS NOT NULL;
    SELECT jsonb_object_agg(name, CASE name WHEN 'DateStyle'
                                             THEN set_config(name, 'ISO', true) ELSE value END)
    INTO used
    FROM (SELECT name, CASE WHEN old IS NULL THEN current_setting(name)
                            ELSE set_config(name, old -> 'settings' ->> name, true) END AS value
          FROM curate_internal.job_settings WHERE fixed IS NULL) settings;
    PERFORM curate_internal.send_settings('off') WHERE (job.plan).distributed;
    RETURN used;
END
$$;
