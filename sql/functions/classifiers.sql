-- Classifiers: relations that pg-curate load-classifier makes of fastText's models

-- A worker could not read a classifier that is a temporary table.
CREATE FUNCTION curate.predict(classifier regclass, text text, k integer DEFAULT 1)
    RETURNS TABLE (label text, probability float8)
    AS 'MODULE_PATHNAME', 'curate_predict'
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 1;
COMMENT ON FUNCTION curate.predict(regclass, text, integer) IS
    'the k likeliest labels of a text, the likeliest first';

-- Keeps a classifier open on this server until the transaction ends, and returns its header.
CREATE FUNCTION curate_internal.open_classifier(classifier regclass) RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_open_classifier'
    LANGUAGE c STRICT;

-- The number of a label, from 0. An unknown label is an error.
CREATE FUNCTION curate_internal.label_number(classifier regclass, label text) RETURNS integer
    AS 'MODULE_PATHNAME', 'curate_label_number'
    LANGUAGE c STRICT;

-- Opens a classifier on a shard, by a query that receives $1 there. Returns false if that has no row.
CREATE FUNCTION curate_internal.send_classifier(classifier regclass, query text) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_send_classifier'
    LANGUAGE c STRICT;

-- Takes a piece of a classifier, and returns true. Only an immutable function of a row goes to a
-- shard, hence the key. Taking a piece again changes nothing.
CREATE FUNCTION curate_internal.receive_classifier(key anyelement, message bytea) RETURNS boolean
    AS 'MODULE_PATHNAME', 'curate_receive_classifier'
    LANGUAGE c IMMUTABLE;

CREATE TYPE curate_internal.classification AS (
    text_hash uuid, label text, confidence float8, score float8);

-- A text's likeliest label under the open classifier with this header, and the probability of the
-- label numbered scored, or of the likeliest if that is negative.
CREATE FUNCTION curate_internal.classify_text(text text, header bytea, scored integer)
    RETURNS curate_internal.classification
    AS 'MODULE_PATHNAME', 'curate_classify_text'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
