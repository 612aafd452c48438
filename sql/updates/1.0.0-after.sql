-- The end of the update from 1.0.0

DROP ROUTINE curate._name, curate._columns, curate._has_column, curate._check_column,
    curate._check_key, curate._check_unique, curate._is_temporary, curate._new_name,
    curate._lineage, curate._target, curate._domains_tokenizer, curate._mixture,
    curate._create_loss_table, curate._latest_comment, curate._record, curate._is_orphan,
    curate._selection, curate._option, curate._choice, curate._positive, curate._one_of,
    curate._bytes, curate._group_sql, curate._create_decisions, curate._check_corpus,
    curate._lock_output, curate._claim_output, curate._begin, curate._leaves,
    curate._report_fetching, curate._scans, curate._tally_step, curate._tally_combine,
    curate._tally_serialize, curate._tally_deserialize, curate._tally, curate._candidates,
    curate._verdict, curate._drive_filter, curate._uce_filter, curate._drive_prune,
    curate._chosen_losses, curate._prune_query, curate._prune, curate._ngram_index_step,
    curate._ngram_index_final, curate._ngram_index, curate._shared_words, curate._decontaminate,
    curate._dedup, curate._draw, curate._weights, curate._report_shortfalls, curate._sample,
    curate._digest_step, curate._digest_combine, curate._digest, curate._summarize,
    curate._view_options, curate._create_view, curate._publish, curate._run, curate._shape,
    curate._restoring, curate._follow_renames, curate._reshape, curate._swap, curate._chain,
    curate._decision;
DROP VIEW curate._view_inputs;
DROP TYPE curate._job;

-- Each function that gained arguments gets the grants and revokes of the one that it succeeds.
DO $$
DECLARE
    pair record;
    statement text;
BEGIN
    FOR pair IN
        SELECT old.proacl, old.proowner, new.oid::regprocedure AS new
        FROM pg_catalog.pg_proc old JOIN pg_catalog.pg_proc new USING (pronamespace)
        WHERE pronamespace = 'curate'::regnamespace AND old.proacl IS NOT NULL
          AND old.proname::text = '_' || new.proname::text || '_1_0'
    LOOP
        EXECUTE format('REVOKE ALL ON FUNCTION %s FROM PUBLIC', pair.new);
        FOR statement IN
            SELECT format('GRANT EXECUTE ON FUNCTION %s TO %s %s', pair.new,
                          CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END,
                          CASE WHEN a.is_grantable THEN 'WITH GRANT OPTION' END)
            FROM aclexplode(pair.proacl) a WHERE a.grantee <> pair.proowner
        LOOP
            EXECUTE statement;
        END LOOP;
        -- pg_dump leaves out what an extension's script granted, but these are the user's grants.
        DELETE FROM pg_catalog.pg_init_privs
        WHERE classoid = 'pg_proc'::regclass AND objoid = pair.new;
        DELETE FROM pg_catalog.pg_shdepend
        WHERE dbid = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
          AND classid = 'pg_proc'::regclass AND objid = pair.new AND deptype = 'i';
    END LOOP;
END
$$;

