-- Targets: the relations whose words a corpus is measured against

-- The words of a target relation.
CREATE FUNCTION curate_internal.target(target regclass, tokenizer text) RETURNS curate.unigram
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    unigrams text[] := ARRAY(SELECT c.name FROM curate_internal.columns(target) c
                             WHERE c.base_type = 'curate.unigram'::regtype ORDER BY c.place);
    words curate.unigram;
    nothing curate.unigram := curate.to_unigram('', coalesce(tokenizer, 'standard'));
BEGIN
    IF target IS NULL THEN
        RAISE null_value_not_allowed USING MESSAGE = 'target cannot be NULL';
    ELSIF cardinality(unigrams) > 1 THEN
        RAISE ambiguous_column USING
            MESSAGE = format('target %s has more than one column of type unigram', target),
            HINT = 'Make a view that selects one of them.';
    ELSIF cardinality(unigrams) = 1 THEN
        EXECUTE format('SELECT curate.sum(t.%I::curate.unigram) FROM %s t', unigrams[1], target)
            INTO words;
    ELSE
        PERFORM curate_internal.check_column(target, 'text', '{text, varchar}');
        EXECUTE format('SELECT curate.unigram_agg(t.text::text, %L::text) FROM %s t',
                       curate.tokenizer(nothing), target) INTO words;
    END IF;
    -- Adding nothing makes sure that the tokenizers agree.
    RETURN coalesce(CASE WHEN tokenizer IS NULL THEN words ELSE curate.add(words, nothing) END,
                    nothing);
END
$$;

-- The columns that give a target its words.
CREATE FUNCTION curate_internal.target_input(target regclass) RETURNS curate_internal.input
    LANGUAGE sql STABLE STRICT
    RETURN curate_internal.new_input(target, ARRAY(
        SELECT c.name FROM curate_internal.columns(target) c
        WHERE c.name = 'text' OR c.base_type = 'curate.unigram'::regtype ORDER BY c.place));
