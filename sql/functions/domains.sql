-- Routing and mixtures

CREATE FUNCTION curate.route(prompt text, domains regclass, smoothing text DEFAULT 'pooled')
    RETURNS TABLE (name text, uce float8, margin float8)
    AS 'MODULE_PATHNAME', 'curate_route'
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 20;
COMMENT ON FUNCTION curate.route(text, regclass, text) IS 'ranks domains for a prompt, best first';

CREATE FUNCTION curate_internal.domains_tokenizer(domains regclass) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_domains_tokenizer'
    LANGUAGE c STABLE STRICT;
COMMENT ON FUNCTION curate_internal.domains_tokenizer(regclass) IS 'the tokenizer of all the domains';

CREATE FUNCTION curate_internal.mixture(domains regclass, target curate.unigram)
    RETURNS TABLE (name text, weight float8, uce float8)
    AS 'MODULE_PATHNAME', 'curate_mixture'
    LANGUAGE c STABLE STRICT ROWS 20;
COMMENT ON FUNCTION curate_internal.mixture(regclass, curate.unigram) IS 'the arithmetic of mixture';

CREATE FUNCTION curate.mixture(domains regclass, target regclass)
    RETURNS TABLE (name text, weight float8, uce float8)
    LANGUAGE sql STABLE STRICT ROWS 20
BEGIN ATOMIC
    SELECT *
    FROM curate_internal.mixture(domains, curate_internal.target(target, curate_internal.domains_tokenizer(domains)));
END;
COMMENT ON FUNCTION curate.mixture(regclass, regclass) IS
    'the weights of the domains that serve a target best';

