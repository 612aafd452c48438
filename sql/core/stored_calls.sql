-- What outputs call. Dumps name the functions in curate, so they can never change.

CREATE FUNCTION curate_internal.unchanged_support(internal) RETURNS internal
    AS 'MODULE_PATHNAME', 'curate_unchanged_support'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION curate._unchanged(text text, text_hash uuid) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_unchanged'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 100 SUPPORT curate_internal.unchanged_support;
COMMENT ON FUNCTION curate._unchanged(text, uuid) IS 'is this the text that was judged?';

CREATE FUNCTION curate._without_lines(text text, lines int4multirange) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_without_lines'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100;
COMMENT ON FUNCTION curate._without_lines(text, int4multirange) IS 'a text without some lines';

CREATE FUNCTION curate._recorded(record regclass) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_recorded'
    LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION curate._recorded(regclass) IS
    'fails unless the snapshot sees the decisions that a view was defined for';

CREATE FUNCTION curate._replaced(text text, spans int4range[], replacements text[]) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_replaced'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100;
COMMENT ON FUNCTION curate._replaced(text, int4range[], text[]) IS 'a text with some spans replaced';

CREATE FUNCTION curate._relink() RETURNS trigger
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    named regclass[] := ARRAY(SELECT to_regclass(n) FROM jsonb_array_elements_text(NEW.header -> 'names') n);
BEGIN
    IF NOT EXISTS (SELECT FROM curate_internal.view_inputs i
                   WHERE i.view = NEW.output AND i.input = TG_RELID) THEN
        NEW.output := coalesce(named[1], 0);
        NEW.decisions := coalesce(named[2], 0);
        NEW.attachments := named[3:];
    END IF;
    RETURN NEW;
END
$$;
COMMENT ON FUNCTION curate._relink() IS
    'gives a record that was replicated in binary the OIDs of the subscriber';
