-- An order for unigrams and imprints. It means nothing, but count(DISTINCT ...) has to sort.

CREATE FUNCTION curate_internal.sort_order(curate.unigram, curate.unigram) RETURNS integer
    AS 'MODULE_PATHNAME', 'curate_order'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION curate_internal.less(curate.unigram, curate.unigram) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_less'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE OPERATOR pg_catalog.< (
    LEFTARG = curate.unigram, RIGHTARG = curate.unigram, FUNCTION = curate_internal.less,
    COMMUTATOR = OPERATOR(pg_catalog.>), NEGATOR = OPERATOR(pg_catalog.>=));
COMMENT ON OPERATOR pg_catalog.< (curate.unigram, curate.unigram) IS 'less';

CREATE FUNCTION curate_internal.less_or_equal(curate.unigram, curate.unigram) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_less_or_equal'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE OPERATOR pg_catalog.<= (
    LEFTARG = curate.unigram, RIGHTARG = curate.unigram, FUNCTION = curate_internal.less_or_equal,
    COMMUTATOR = OPERATOR(pg_catalog.>=), NEGATOR = OPERATOR(pg_catalog.>));
COMMENT ON OPERATOR pg_catalog.<= (curate.unigram, curate.unigram) IS 'less or equal';

CREATE FUNCTION curate_internal.greater_or_equal(curate.unigram, curate.unigram) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_greater_or_equal'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE OPERATOR pg_catalog.>= (
    LEFTARG = curate.unigram, RIGHTARG = curate.unigram, FUNCTION = curate_internal.greater_or_equal,
    COMMUTATOR = OPERATOR(pg_catalog.<=), NEGATOR = OPERATOR(pg_catalog.<));
COMMENT ON OPERATOR pg_catalog.>= (curate.unigram, curate.unigram) IS 'greater or equal';

CREATE FUNCTION curate_internal.greater(curate.unigram, curate.unigram) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_greater'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE OPERATOR pg_catalog.> (
    LEFTARG = curate.unigram, RIGHTARG = curate.unigram, FUNCTION = curate_internal.greater,
    COMMUTATOR = OPERATOR(pg_catalog.<), NEGATOR = OPERATOR(pg_catalog.<=));
COMMENT ON OPERATOR pg_catalog.> (curate.unigram, curate.unigram) IS 'greater';

CREATE OPERATOR CLASS curate.unigram_ops DEFAULT FOR TYPE curate.unigram USING btree AS
    OPERATOR 1 pg_catalog.<, OPERATOR 2 pg_catalog.<=, OPERATOR 3 pg_catalog.=,
    OPERATOR 4 pg_catalog.>=, OPERATOR 5 pg_catalog.>,
    FUNCTION 1 curate_internal.sort_order(curate.unigram, curate.unigram);
COMMENT ON OPERATOR CLASS curate.unigram_ops USING btree IS 'for sorting';
COMMENT ON OPERATOR FAMILY curate.unigram_ops USING btree IS 'for sorting';

CREATE FUNCTION curate_internal.sort_order(curate.imprint, curate.imprint) RETURNS integer
    AS 'MODULE_PATHNAME', 'curate_order'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;

CREATE FUNCTION curate_internal.less(curate.imprint, curate.imprint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_less'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE OPERATOR pg_catalog.< (
    LEFTARG = curate.imprint, RIGHTARG = curate.imprint, FUNCTION = curate_internal.less,
    COMMUTATOR = OPERATOR(pg_catalog.>), NEGATOR = OPERATOR(pg_catalog.>=));
COMMENT ON OPERATOR pg_catalog.< (curate.imprint, curate.imprint) IS 'less';

CREATE FUNCTION curate_internal.less_or_equal(curate.imprint, curate.imprint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_less_or_equal'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE OPERATOR pg_catalog.<= (
    LEFTARG = curate.imprint, RIGHTARG = curate.imprint, FUNCTION = curate_internal.less_or_equal,
    COMMUTATOR = OPERATOR(pg_catalog.>=), NEGATOR = OPERATOR(pg_catalog.>));
COMMENT ON OPERATOR pg_catalog.<= (curate.imprint, curate.imprint) IS 'less or equal';

CREATE FUNCTION curate_internal.greater_or_equal(curate.imprint, curate.imprint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_greater_or_equal'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE OPERATOR pg_catalog.>= (
    LEFTARG = curate.imprint, RIGHTARG = curate.imprint, FUNCTION = curate_internal.greater_or_equal,
    COMMUTATOR = OPERATOR(pg_catalog.<=), NEGATOR = OPERATOR(pg_catalog.<));
COMMENT ON OPERATOR pg_catalog.>= (curate.imprint, curate.imprint) IS 'greater or equal';

CREATE FUNCTION curate_internal.greater(curate.imprint, curate.imprint) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_greater'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
CREATE OPERATOR pg_catalog.> (
    LEFTARG = curate.imprint, RIGHTARG = curate.imprint, FUNCTION = curate_internal.greater,
    COMMUTATOR = OPERATOR(pg_catalog.<), NEGATOR = OPERATOR(pg_catalog.<=));
COMMENT ON OPERATOR pg_catalog.> (curate.imprint, curate.imprint) IS 'greater';

CREATE OPERATOR CLASS curate.imprint_ops DEFAULT FOR TYPE curate.imprint USING btree AS
    OPERATOR 1 pg_catalog.<, OPERATOR 2 pg_catalog.<=, OPERATOR 3 pg_catalog.=,
    OPERATOR 4 pg_catalog.>=, OPERATOR 5 pg_catalog.>,
    FUNCTION 1 curate_internal.sort_order(curate.imprint, curate.imprint);
COMMENT ON OPERATOR CLASS curate.imprint_ops USING btree IS 'for sorting';
COMMENT ON OPERATOR FAMILY curate.imprint_ops USING btree IS 'for sorting';
