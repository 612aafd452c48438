/*
 * The functions route and mixture.
 *
 * Each call reads the domains relation, so privileges and snapshots apply as usual, but of each
 * unigram only the header. The backend keeps the index of the last set of unigrams that it met.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/namespace.h"
#include "catalog/pg_type.h"
#include "job/query.h"
#include "types/unigram.h"
#include "uce/domains.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

typedef struct Domain
{
	char *name;
	Datum words; /* not detoasted */
	Hash128 digest;
	int32 nwords;
	double uce;
	double weight;
} Domain;

typedef struct Domains
{
	Tokenizer tokenizer;
	int32 count;
	Domain *items;
} Domains;

static struct
{
	MemoryContext context;
	Hash128 *digests;
	DomainIndex *index;
} cache;

static void
receive_domain(void *state, const Datum *values, const bool *nulls)
{
	Domains *domains = state;
	const Unigram *header;
	MemoryContext caller;

	if (nulls[1])
		return;
	if (domains->count == MAX_DOMAINS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("relation has more than %d domains", MAX_DOMAINS));
	header = unigram_header(values[1]);
	if (domains->count == 0)
		domains->tokenizer = header->tokenizer;
	tokenizer_check_same(domains->tokenizer, header->tokenizer);

	domains->items = repalloc(domains->items, (domains->count + 1) * sizeof(Domain));
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(domains->items));
	domains->items[domains->count++] =
		(Domain){.name = nulls[0] ? NULL : TextDatumGetCString(values[0]),
				 .words = datumCopy(values[1], false, -1),
				 .digest = header->digest,
				 .nwords = header->nwords};
	MemoryContextSwitchTo(caller);
}

/* Orders by name, as bytes, with NULL last. */
static int
compare_names(const void *left, const void *right)
{
	const Domain *a = left;
	const Domain *b = right;

	return a->name && b->name ? strcmp(a->name, b->name) : !a->name - !b->name;
}

static int
compare_results(const void *left, const void *right)
{
	const Domain *a = left;
	const Domain *b = right;

	if (a->weight != b->weight)
		return a->weight > b->weight ? -1 : 1;
	if (a->uce != b->uce)
		return a->uce < b->uce ? -1 : 1;
	return compare_names(a, b);
}

static void
check_domains(const Domains *domains)
{
	int64 nwords = 0;

	for (const Domain *domain = domains->items; domain < domains->items + domains->count; domain++)
	{
		const char *name = domain->name ? domain->name : "NULL";

		if (domain > domains->items && compare_names(domain - 1, domain) == 0)
			ereport(ERROR, errcode(ERRCODE_UNIQUE_VIOLATION),
					errmsg("domain \"%s\" is listed twice", name),
					errhint("Merge its rows with curate.sum and GROUP BY name."));
		/* Nothing would be cheaper for it than a word that it lacks. */
		if (domain->nwords == 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("domain \"%s\" has no words", name));
		nwords += domain->nwords;
	}
	if (nwords > MAX_POSTINGS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("domains have more than %d entries in all", MAX_POSTINGS));
}

static Domains
read_domains(Oid relation)
{
	Oid unigram = GetSysCacheOid2(TYPENAMENSP, Anum_pg_type_oid, CStringGetDatum("unigram"),
								  ObjectIdGetDatum(get_namespace_oid("curate", false)));
	Oid types[] = {TEXTOID, unigram};
	Domains domains = {.items = palloc(sizeof(Domain))};
	char *name = get_rel_name(relation);

	if (name == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE),
				errmsg("relation with OID %u does not exist", relation));
	if (get_attnum(relation, "name") == InvalidAttrNumber ||
		get_attnum(relation, "words") == InvalidAttrNumber)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("relation \"%s\" needs the columns \"name\" and \"words\"", name));

	name = quote_qualified_identifier(get_namespace_name(get_rel_namespace(relation)), name);
	query_rows((RowQuery){psprintf("SELECT d.name::pg_catalog.text, d.words FROM %s d", name), 0,
						  lengthof(types), types},
			   receive_domain, &domains);
	qsort(domains.items, domains.count, sizeof(Domain), compare_names);
	check_domains(&domains);
	return domains;
}

static WordList
word_list(const Unigram *unigram)
{
	return (WordList){unigram_words(unigram), unigram->nwords, unigram->total};
}

static bool
is_cached(const Domains *domains)
{
	if (cache.context == NULL || cache.index->ndomains != domains->count)
		return false;
	for (int32 d = 0; d < domains->count; d++)
		if (!hash_equal(&cache.digests[d], &domains->items[d].digest))
			return false;
	return true;
}

static const DomainIndex *
index_of(const Domains *domains)
{
	MemoryContext context;
	WordList *lists;

	if (is_cached(domains))
		return cache.index;
	if (cache.context != NULL)
		MemoryContextDelete(cache.context);
	cache.context = NULL;

	/* Until the index is whole, its context is one that an error frees. */
	context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_curate domains", ALLOCSET_DEFAULT_SIZES);
	cache.digests = MemoryContextAlloc(context, domains->count * sizeof(Hash128));
	lists = palloc(domains->count * sizeof(WordList));
	for (int32 d = 0; d < domains->count; d++)
	{
		lists[d] = word_list(unigram_open(PG_DETOAST_DATUM(domains->items[d].words)));
		cache.digests[d] = domains->items[d].digest;
	}
	cache.index = domain_index_build(lists, domains->count, context);
	MemoryContextSetParent(context, TopMemoryContext);
	cache.context = context;
	return cache.index;
}

/* Puts the domains in the order of their results, best first. */
static void
rank_domains(Domains *domains, const double *uce, const double *weights)
{
	for (int32 d = 0; d < domains->count; d++)
	{
		domains->items[d].uce = uce[d];
		domains->items[d].weight = weights ? weights[d] : 0;
	}
	qsort(domains->items, domains->count, sizeof(Domain), compare_results);
}

static void
put_domain(FunctionCallInfo fcinfo, const Domain *domain, double second, double third,
		   bool third_is_null)
{
	Datum values[] = {domain->name ? CStringGetTextDatum(domain->name) : 0, Float8GetDatum(second),
					  Float8GetDatum(third)};
	bool nulls[] = {domain->name == NULL, false, third_is_null};

	put_row(fcinfo, values, nulls);
}

/* Ranks the domains for a prompt. */
PG_FUNCTION_INFO_V1(curate_route);
Datum
curate_route(PG_FUNCTION_ARGS)
{
	char *smoothing = text_to_cstring(PG_GETARG_TEXT_PP(2));
	bool pooled = strcmp(smoothing, "pooled") == 0;
	Domains domains;
	WordList prompt;
	double *uce;

	if (!pooled && strcmp(smoothing, "floor") != 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("unknown smoothing \"%s\"", smoothing),
				errhint("Use \"pooled\" or \"floor\"."));
	domains = read_domains(PG_GETARG_OID(1));
	prompt = word_list(unigram_of_text(domains.tokenizer, GETARG_BYTES(0)));
	uce = (pooled ? domains_pooled_bits : domains_uce)(index_of(&domains), prompt);

	begin_rows(fcinfo);
	if (uce == NULL)
		return (Datum) 0;
	rank_domains(&domains, uce, NULL);
	for (int32 d = 0; d < domains.count; d++)
	{
		const Domain *domain = &domains.items[d];
		bool last = d == domains.count - 1;

		put_domain(fcinfo, domain, domain->uce, last ? 0 : domain[1].uce - domain->uce, last);
	}
	return (Datum) 0;
}

/* Returns the domains' tokenizer, or NULL if there are none. */
PG_FUNCTION_INFO_V1(curate_domains_tokenizer);
Datum
curate_domains_tokenizer(PG_FUNCTION_ARGS)
{
	Domains domains = read_domains(PG_GETARG_OID(0));

	fcinfo->isnull = domains.count == 0;
	PG_RETURN_TEXT_P(cstring_to_text(tokenizer_name(domains.tokenizer)));
}

/* The largest share of so many words that each domain can supply. */
static double *
supply_caps(const DomainIndex *index, double words, double max_copies)
{
	double *caps = palloc(index->ndomains * sizeof(double));

	if (words > (double) index->grand_total * max_copies)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("domains cannot supply %.0f words", words),
				errdetail("They have %lld words, and max_copies is %g.",
						  (long long) index->grand_total, max_copies),
				errhint("Ask for fewer words, or raise max_copies."));
	for (int32 d = 0; d < index->ndomains; d++)
		caps[d] = Min((double) index->totals[d] * max_copies / words, 1);
	return caps;
}

/* Weighs the domains in argument 0 for the target in argument 1. Zero words means no limit. */
static Datum
mixture(FunctionCallInfo fcinfo, double words, double max_copies)
{
	Domains domains = read_domains(PG_GETARG_OID(0));
	const Unigram *unigram = GETARG_UNIGRAM(1);
	WordList target = word_list(unigram);
	const DomainIndex *index = index_of(&domains);
	double *weights;

	check_target(unigram);
	if (domains.count > 0)
		tokenizer_check_same(domains.tokenizer, unigram->tokenizer);
	weights =
		domains_mixture(index, target, words > 0 ? supply_caps(index, words, max_copies) : NULL);
	if (weights == NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("no domain has any word of the target"));

	begin_rows(fcinfo);
	rank_domains(&domains, domains_uce(index, target), weights);
	for (int32 d = 0; d < domains.count; d++)
		put_domain(fcinfo, &domains.items[d], domains.items[d].weight, domains.items[d].uce, false);
	return (Datum) 0;
}

static double
at_least_one(FunctionCallInfo fcinfo, int n, const char *name)
{
	double value;

	if (PG_ARGISNULL(n))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED), errmsg("%s cannot be NULL", name));
	value = PG_GETARG_FLOAT8(n);
	if (!isfinite(value) || value < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be finite and at least 1, not %g", name, value));
	return value;
}

/* Weighs the domains for a target, within what they can supply. */
PG_FUNCTION_INFO_V1(curate_mixture_within);
Datum
curate_mixture_within(PG_FUNCTION_ARGS)
{
	double words = PG_ARGISNULL(2) ? 0 : at_least_one(fcinfo, 2, "words");
	double max_copies = at_least_one(fcinfo, 3, "max_copies");

	if (words == 0 && max_copies != 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("max_copies needs words"),
				errhint("Give the number of words to train on."));
	if (!PG_ARGISNULL(0) && !PG_ARGISNULL(1))
		return mixture(fcinfo, words, max_copies);
	begin_rows(fcinfo);
	return (Datum) 0;
}
