-- A function cannot gain an argument in place, and users' views and functions may be bound to it.
-- So an update renames it, and makes it call its successor. Dumps then have these names, which is
-- why a fresh installation has them too.

CREATE FUNCTION curate._uce_filter_1_0(
    corpus regclass,
    target regclass,
    output text,
    keep numeric DEFAULT NULL,
    keep_words numeric DEFAULT NULL,
    keep_units numeric DEFAULT NULL,
    unit text DEFAULT 'line',
    method text DEFAULT 'greedy',
    rounds integer DEFAULT 4,
    group_by text DEFAULT NULL,
    tokenizer text DEFAULT NULL,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate.uce_filter(
        corpus, target, output, keep, keep_words, keep_units, unit, method, rounds, group_by,
        tokenizer, id_column, text_column, replace);
COMMENT ON FUNCTION curate._uce_filter_1_0(
    regclass, regclass, text, numeric, numeric, numeric, text, text, integer, text, text, text,
    text, boolean) IS
    'uce_filter with the arguments of 1.0.0';

CREATE FUNCTION curate._prune_1_0(
    corpus regclass,
    losses regclass,
    output text,
    quantile numeric DEFAULT NULL,
    capacity numeric DEFAULT NULL,
    run text DEFAULT NULL,
    step bigint DEFAULT NULL,
    last_steps integer DEFAULT 1,
    method text DEFAULT 'flatten',
    min_probability numeric DEFAULT 0.25,
    rank_by text DEFAULT 'sum',
    unscored text DEFAULT 'keep',
    group_by text DEFAULT NULL,
    seed bigint DEFAULT 0,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate.prune(
        corpus, losses, output, quantile, capacity, run, step, last_steps, method, min_probability,
        rank_by, unscored, group_by, seed, id_column, text_column, replace);
COMMENT ON FUNCTION curate._prune_1_0(
    regclass, regclass, text, numeric, numeric, text, bigint, integer, text, numeric, text, text,
    text, bigint, text, text, boolean) IS
    'prune with the arguments of 1.0.0';

CREATE FUNCTION curate._decontaminate_1_0(
    corpus regclass,
    target regclass,
    output text,
    target_columns text[] DEFAULT '{text}',
    ngram integer DEFAULT 13,
    min_words integer DEFAULT 8,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate.decontaminate(
        corpus, target, output, target_columns, ngram, min_words, id_column, text_column, replace);
COMMENT ON FUNCTION curate._decontaminate_1_0(
    regclass, regclass, text, text[], integer, integer, text, text, boolean) IS
    'decontaminate with the arguments of 1.0.0';

CREATE FUNCTION curate._dedup_1_0(
    corpus regclass,
    output text,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate.dedup(
        corpus, output, id_column, text_column, replace);
COMMENT ON FUNCTION curate._dedup_1_0(
    regclass, text, text, text, boolean) IS
    'dedup with the arguments of 1.0.0';

CREATE FUNCTION curate._sample_1_0(
    corpus regclass,
    output text,
    keep numeric DEFAULT NULL,
    keep_words numeric DEFAULT NULL,
    group_by text DEFAULT NULL,
    weights regclass DEFAULT NULL,
    seed bigint DEFAULT 0,
    tokenizer text DEFAULT 'standard',
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate.sample(
        corpus, output, keep, keep_words, group_by, weights, seed, tokenizer, id_column,
        text_column, replace);
COMMENT ON FUNCTION curate._sample_1_0(
    regclass, text, numeric, numeric, text, regclass, bigint, text, text, text, boolean) IS
    'sample with the arguments of 1.0.0';

CREATE FUNCTION curate._refresh_1_0(output regclass) RETURNS SETOF curate.summary
    LANGUAGE sql ROWS 3
BEGIN ATOMIC
    SELECT * FROM curate.refresh(output);
END;
COMMENT ON FUNCTION curate._refresh_1_0(regclass) IS 'refresh with the arguments of 1.0.0';

CREATE FUNCTION curate._mixture_1_0(domains regclass, target regclass)
    RETURNS TABLE (name text, weight float8, uce float8)
    LANGUAGE sql STABLE STRICT ROWS 20
BEGIN ATOMIC
    SELECT m.name, m.weight, m.uce FROM curate.mixture(domains, target) m;
END;
COMMENT ON FUNCTION curate._mixture_1_0(regclass, regclass) IS
    'mixture with the arguments of 1.0.0';

