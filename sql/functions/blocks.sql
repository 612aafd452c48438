-- Blocks: the runs of lines that are kept or removed together.

-- The lines of a text, each with its newline, its kind and the block that it belongs to.
CREATE FUNCTION curate_internal.lines(text text)
    RETURNS TABLE (number integer, block integer, kind text, line text)
    AS 'MODULE_PATHNAME', 'curate_lines'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000 ROWS 30;
