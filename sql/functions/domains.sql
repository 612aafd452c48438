-- Routing and mixtures

CREATE FUNCTION curate.route(prompt text, domains regclass, smoothing text DEFAULT 'pooled')
    RETURNS TABLE (name text, uce float8, margin float8)
    AS 'MODULE_PATHNAME', 'curate_route'
    LANGUAGE c STABLE STRICT PARALLEL RESTRICTED COST 1000 ROWS 20;
COMMENT ON FUNCTION curate.route(text, regclass, text) IS 'ranks domains for a prompt, best first';

-- The tokenizer of all the domains.
CREATE FUNCTION curate_internal.domains_tokenizer(domains regclass) RETURNS text
    AS 'MODULE_PATHNAME', 'curate_domains_tokenizer'
    LANGUAGE c STABLE STRICT;

-- The arithmetic of mixture.
CREATE FUNCTION curate_internal.mixture(
    domains regclass, target curate.unigram, words float8, max_copies float8)
    RETURNS TABLE (name text, weight float8, uce float8)
    AS 'MODULE_PATHNAME', 'curate_mixture_within'
    LANGUAGE c STABLE ROWS 20;

CREATE FUNCTION curate.mixture(
    domains regclass, target regclass, words numeric DEFAULT NULL, max_copies numeric DEFAULT 1)
    RETURNS TABLE (name text, weight float8, uce float8)
    LANGUAGE sql STABLE ROWS 20
BEGIN ATOMIC
    SELECT *
    FROM curate_internal.mixture(
        domains,
        CASE WHEN domains IS NOT NULL AND target IS NOT NULL
             THEN curate_internal.target(target, curate_internal.domains_tokenizer(domains)) END,
        words::float8, max_copies::float8);
END;
COMMENT ON FUNCTION curate.mixture(regclass, regclass, numeric, numeric) IS
    'the weights of the domains that serve a target best, within what they can supply';
