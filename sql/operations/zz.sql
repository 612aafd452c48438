-- The operations as users call them. Each only gathers its options, which is what refresh needs to
-- run it again, and notes the current schema before _run sets the search path.

CREATE FUNCTION curate.uce_filter(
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
    RETURN curate._run(
        'uce_filter', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'target', curate._name(target), 'keep', keep, 'keep_words', keep_words,
            'keep_units', keep_units, 'unit', unit, 'method', method, 'rounds', rounds,
            'group_by', group_by, 'tokenizer', tokenizer, 'id_column', id_column,
            'text_column', text_column));
COMMENT ON FUNCTION curate.uce_filter(
    regclass, regclass, text, numeric, numeric, numeric, text, text, integer, text, text, text,
    text, boolean) IS
    'removes the lines or documents that raise UCE most';

CREATE FUNCTION curate.prune(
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
    RETURN curate._run(
        'prune', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'losses', curate._name(losses), 'quantile', quantile, 'capacity', capacity,
            'run', run, 'step', step, 'last_steps', last_steps, 'method', method,
            'min_probability', min_probability, 'rank_by', rank_by, 'unscored', unscored,
            'group_by', group_by, 'seed', seed, 'id_column', id_column,
            'text_column', text_column));
COMMENT ON FUNCTION curate.prune(
    regclass, regclass, text, numeric, numeric, text, bigint, integer, text, numeric, text, text,
    text, bigint, text, text, boolean) IS
    'drops the highest losses, and thins the lowest';

CREATE FUNCTION curate.decontaminate(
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
    RETURN curate._run(
        'decontaminate', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'target', curate._name(target), 'target_columns', target_columns, 'ngram', ngram,
            'min_words', min_words, 'id_column', id_column, 'text_column', text_column));
COMMENT ON FUNCTION curate.decontaminate(
    regclass, regclass, text, text[], integer, integer, text, text, boolean) IS
    'drops the documents that quote a target';

CREATE FUNCTION curate.dedup(
    corpus regclass,
    output text,
    id_column text DEFAULT 'id',
    text_column text DEFAULT 'text',
    replace boolean DEFAULT false)
    RETURNS curate.summary
    LANGUAGE sql
    RETURN curate._run(
        'dedup', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'id_column', id_column, 'text_column', text_column));
COMMENT ON FUNCTION curate.dedup(
    regclass, text, text, text, boolean) IS
    'keeps one of each set of equal texts';

CREATE FUNCTION curate.sample(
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
    RETURN curate._run(
        'sample', corpus, output, pg_catalog.current_schema()::text, replace,
        pg_catalog.jsonb_build_object(
            'keep', keep, 'keep_words', keep_words, 'group_by', group_by,
            'weights', curate._name(weights), 'seed', seed, 'tokenizer', tokenizer,
            'id_column', id_column, 'text_column', text_column));
COMMENT ON FUNCTION curate.sample(
    regclass, text, numeric, numeric, text, regclass, bigint, text, text, text, boolean) IS
    'keeps random documents, up to a budget of words';
