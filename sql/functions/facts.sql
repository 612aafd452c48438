-- Facts in plain text.

CREATE FUNCTION curate.find_facts(text text) RETURNS int4range[]
    AS 'MODULE_PATHNAME', 'curate_find_facts'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION curate.find_facts(text) IS
    'the spans of plain prose that probably state a fact, in characters counted from 0';
