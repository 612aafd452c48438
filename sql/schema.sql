\echo Use "CREATE EXTENSION pg_curate" to load this file. \quit

DO $$
BEGIN
    IF pg_catalog.getdatabaseencoding() OPERATOR(pg_catalog.<>) 'UTF8' THEN
        RAISE feature_not_supported USING
            MESSAGE = 'pg_curate needs a database with encoding UTF8',
            DETAIL = pg_catalog.format('This database uses %s.', pg_catalog.getdatabaseencoding()),
            HINT = 'Make one with CREATE DATABASE ... ENCODING ''UTF8'' TEMPLATE template0.';
    END IF;
END
$$;

CREATE SCHEMA curate;
COMMENT ON SCHEMA curate IS 'corpus curation by unigram cross-entropy and by training loss';
GRANT USAGE ON SCHEMA curate TO PUBLIC;

CREATE SCHEMA curate_internal;
COMMENT ON SCHEMA curate_internal IS 'the inner parts of pg_curate, which any release may change';
GRANT USAGE ON SCHEMA curate_internal TO PUBLIC;

