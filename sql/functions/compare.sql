-- Sources against benchmarks, on equal numbers of words

CREATE FUNCTION curate_internal.imprint_agg_step(bytea, text, curate.unigram, bigint)
    RETURNS bytea
    AS 'MODULE_PATHNAME', 'curate_imprint_agg_step'
    LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000;

-- The imprint of the first so many words of each text, or of all if that is NULL.
CREATE AGGREGATE curate_internal.first_words_agg(text text, target curate.unigram, most bigint) (
    SFUNC = curate_internal.imprint_agg_step, STYPE = bytea, SSPACE = 262144,
    FINALFUNC = curate_internal.imprint_final, COMBINEFUNC = curate_internal.imprint_combine, PARALLEL = SAFE);

-- Unigram cross-entropy on a part of an imprint's target.
CREATE FUNCTION curate_internal.uce_on_part(imprint curate.imprint, part curate.unigram)
    RETURNS float8
    AS 'MODULE_PATHNAME', 'curate_uce_on_part'
    LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;

-- The words of each group of a target relation.
CREATE FUNCTION curate_internal.target_parts(
    target regclass, group_by text, tokenizer text, OUT names text[], OUT parts curate.unigram[])
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    counted text := (SELECT c.name FROM curate_internal.columns(target) c
                     WHERE c.base_type = 'curate.unigram'::regtype);
BEGIN
    PERFORM curate_internal.check_column(target, group_by, NULL);
    EXECUTE format(
        'SELECT array_agg(name), array_agg(part)
         FROM (SELECT min(t.%1$I::text COLLATE "C") AS name, %2$s AS part FROM %3$s t
               GROUP BY curate_internal.bytes(t.%1$I) LIMIT 1001) parts',
        group_by,
        CASE WHEN counted IS NULL THEN format('curate.unigram_agg(t.text::text, %L)', tokenizer)
             ELSE format('curate.sum(t.%I::curate.unigram)', counted) END,
        target) INTO names, parts;
    IF cardinality(names) > 1000 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = format('target %s has more than 1000 groups', target),
            HINT = 'Name a column with fewer values in target_group_by.';
    END IF;
END
$$;

-- The size of each source, and the row and word at which it has given so many words. The rows of a
-- source are taken in the order of their places, and the last is cut short. By default all give as
-- many words as the smallest has, leaving aside those that are tiny beside the rest.
CREATE FUNCTION curate_internal.equal_cuts(
    rows_sql text, tokenizer text, INOUT words bigint, OUT sources jsonb, OUT cuts jsonb)
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
    EXECUTE format($query$
        WITH rows AS MATERIALIZED (
            SELECT id, grp, name, place, coalesce(curate.count_words(text, $1), 0) AS words
            FROM (%s) s),
        sources AS MATERIALIZED (
            SELECT grp, min(name) AS name, sum(words) AS total FROM rows GROUP BY grp LIMIT 10001),
        sizes AS (
            SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY total DESC) AS median, max(total) AS most
            FROM sources WHERE total > 0),
        budget AS MATERIALIZED (
            SELECT coalesce($2, min(total) FILTER (WHERE total >= greatest(
                       least(median / 10, 100000), least(most / 10, 1000), 1))) AS words,
                   count(*) AS sources
            FROM sources, sizes),
        running AS (
            SELECT *, (SELECT words FROM budget) - (sum(words) OVER w - words) AS wanted,
                   count(*) OVER (w RANGE CURRENT ROW) AS copies
            FROM rows WINDOW w AS (PARTITION BY grp ORDER BY place))
        SELECT words, (SELECT jsonb_agg(s) FROM sources s), CASE WHEN sources <= 10000 THEN (
            SELECT jsonb_object_agg(grp, jsonb_build_array(encode(place, 'hex'), wanted))
            FROM running
            WHERE CASE WHEN copies > 1 OR id IS NULL THEN curate_internal.refuse_key(id, copies)
                       ELSE wanted BETWEEN 1 AND running.words END) END
        FROM budget
        $query$, rows_sql) INTO words, sources, cuts USING tokenizer, words;
    IF jsonb_array_length(sources) > 10000 THEN
        RAISE program_limit_exceeded USING
            MESSAGE = 'corpus has more than 10000 groups',
            HINT = 'Name a column with fewer values in group_by.';
    END IF;
END
$$;

-- Says which sources are too small to be compared.
CREATE FUNCTION curate_internal.report_sizes(sources jsonb, words bigint)
    RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
DECLARE
    short text[];
BEGIN
    SELECT array_agg(quote_nullable(s.name) ORDER BY s.name COLLATE "C")
               FILTER (WHERE s.total < coalesce(words, 1))
    INTO short
    FROM jsonb_to_recordset(sources) s (name text, total bigint);
    IF short IS NOT NULL THEN
        RAISE NOTICE USING
            MESSAGE = format('too few words to be compared: %s%s', array_to_string(short[:10], ', '),
                             ' and ' || nullif(greatest(cardinality(short) - 10, 0), 0) || ' more'),
            DETAIL = format('Their uce is NULL. The others are compared on %s words.', coalesce(words, 0)),
            HINT = 'A lower number in "words" ranks them too, though less surely.';
    END IF;
END
$$;

-- The work of compare, in PL/pgSQL, where an argument cannot share its name with a column. The
-- function is stable, so both passes see the same rows. Documents lie in TOAST, so the size of a
-- table says nothing of whether workers pay.
CREATE FUNCTION curate_internal.compare(
    corpus regclass, target regclass, group_by text, target_group_by text, words numeric,
    seed bigint, tokenizer text, id_column text, text_column text)
    RETURNS SETOF record
    LANGUAGE plpgsql STABLE ROWS 20
    SET search_path = pg_catalog, pg_temp SET min_parallel_table_scan_size = 0
    SET parallel_setup_cost = 100 SET jit = off
AS $$
DECLARE
    whole curate.unigram;
    names text[];
    parts curate.unigram[];
    rows_sql text;
    chosen record;
BEGIN
    IF num_nulls(corpus, group_by, seed, id_column, text_column) > 0 THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'corpus, group_by, seed, id_column and text_column cannot be NULL';
    ELSIF words NOT BETWEEN 1 AND 1e18 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('words must be from 1 to 10^18, not %s', words);
    END IF;
    PERFORM curate_internal.check_key(corpus, id_column),
            curate_internal.check_column(corpus, text_column, '{text, varchar}'),
            curate_internal.check_column(corpus, group_by, NULL);
    whole := curate_internal.target(target, tokenizer);
    IF curate.total_words(whole) = 0 THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'target is empty', HINT = 'Give a target that has at least one word.';
    ELSIF target_group_by IS NULL THEN
        names := ARRAY(SELECT c.relname::text FROM pg_catalog.pg_class c WHERE c.oid = target);
        parts := ARRAY[whole];
    ELSE
        SELECT * INTO names, parts
        FROM curate_internal.target_parts(target, target_group_by, curate.tokenizer(whole));
    END IF;

    -- A place is a hash of the key, and then the key itself, so that no two are equal.
    rows_sql := format($query$
        SELECT s.%1$I AS id, s.%2$I::text AS text, s.%3$I::text COLLATE "C" AS name,
               coalesce(encode(curate_internal.bytes(s.%3$I), 'hex'), 'null') COLLATE "C" AS grp,
               curate_internal.bytes(curate_internal.hash_on(%5$L, curate_internal.bytes(s.%1$I)))
               || curate_internal.bytes(s.%1$I) AS place
        FROM %4$s s
        $query$, id_column, text_column, group_by, corpus, curate_internal.hash_on(seed, 'compare'));
    chosen := curate_internal.equal_cuts(rows_sql, curate.tokenizer(whole), floor(words)::bigint);
    PERFORM curate_internal.report_sizes(chosen.sources, chosen.words);

    RETURN QUERY EXECUTE format($query$
        WITH scores AS MATERIALIZED (
            SELECT grp, curate.total_words(imprint) AS words,
                   ARRAY(SELECT curate_internal.uce_on_part(imprint, nullif(part, $6))
                         FROM unnest($2) WITH ORDINALITY p (part, n) ORDER BY n) AS uces
            FROM (SELECT grp, curate_internal.first_words_agg(text, $1, CASE
                         WHEN place = decode($4 -> grp ->> 0, 'hex') THEN ($4 -> grp -> 1)::bigint
                         END) AS imprint
                  FROM (%s) s WHERE place <= decode($4 -> grp ->> 0, 'hex') GROUP BY grp) imprints)
        SELECT s.name, t.name, t.uce, coalesce(c.words, s.total)
        FROM jsonb_to_recordset($5) s (grp text COLLATE "C", name text, total bigint)
        FULL JOIN scores c USING (grp), unnest($3, c.uces) t (name, uce)
        ORDER BY t.name COLLATE "C", t.uce, s.name COLLATE "C"
        $query$, rows_sql)
        USING whole, parts, names, chosen.cuts, chosen.sources,
              curate.to_unigram('', curate.tokenizer(whole));
END
$$;

CREATE FUNCTION curate.compare(
    corpus regclass, target regclass, group_by text, target_group_by text DEFAULT NULL,
    words numeric DEFAULT NULL, seed bigint DEFAULT 0, tokenizer text DEFAULT NULL,
    id_column text DEFAULT 'id', text_column text DEFAULT 'text')
    RETURNS TABLE (name text, target text, uce float8, words bigint)
    LANGUAGE sql STABLE ROWS 20
BEGIN ATOMIC
    SELECT * FROM curate_internal.compare(corpus, compare.target, group_by, target_group_by,
                                          compare.words, seed, tokenizer, id_column, text_column)
        AS c (name text, target text, uce float8, words bigint);
END;
COMMENT ON FUNCTION curate.compare(regclass, regclass, text, text, numeric, bigint, text, text, text)
    IS 'each source''s UCE on each benchmark, on equal numbers of words';
