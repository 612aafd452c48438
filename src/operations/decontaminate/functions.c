/*
 * The SQL functions behind decontaminate: an aggregate that packs the target, and the search.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "operations/decontaminate/benchmark.h"
#include "operations/decontaminate/leaks.h"
#include "types/unigram.h"
#include "utils/array.h"
#include "utils/builtins.h"

/* Adds the text in argument 1 to the aggregate's state. Arguments 2 and 3 are ngram and min_words.
 */
static Datum
add_text(FunctionCallInfo fcinfo, double overlap, const char *id)
{
	BenchmarkPacker *packer = PG_ARGISNULL(0) ? NULL : (BenchmarkPacker *) PG_GETARG_POINTER(0);

	if (PG_ARGISNULL(1) || PG_ARGISNULL(2) || PG_ARGISNULL(3))
		return skip_row(fcinfo);
	if (packer == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(aggregate_context(fcinfo));

		packer = benchmark_begin((MatchRules){PG_GETARG_INT32(2), PG_GETARG_INT32(3), overlap});
		MemoryContextSwitchTo(caller);
	}
	benchmark_add(packer, GETARG_BYTES(1), id);
	PG_RETURN_POINTER(packer);
}

PG_FUNCTION_INFO_V1(curate_benchmark_step);
Datum
curate_benchmark_step(PG_FUNCTION_ARGS)
{
	return add_text(fcinfo, PG_ARGISNULL(4) ? 0 : PG_GETARG_FLOAT8(4),
					PG_ARGISNULL(5) ? NULL : TextDatumGetCString(PG_GETARG_DATUM(5)));
}

PG_FUNCTION_INFO_V1(curate_ngram_index_final);
Datum
curate_ngram_index_final(PG_FUNCTION_ARGS)
{
	BenchmarkPacker *packer = PG_ARGISNULL(0) ? NULL : (BenchmarkPacker *) PG_GETARG_POINTER(0);
	long long ntexts = packer ? packer->ntexts + packer->short_texts + packer->numeric_texts : 0;
	StringInfoData packed;

	if (ntexts == 0)
		report_empty_target();
	if (packer->short_texts > 0)
		ereport(NOTICE,
				errmsg("%lld of %lld target texts have fewer than %d words and match nothing",
					   (long long) packer->short_texts, ntexts, packer->rules.min_words),
				errhint("A lower min_words catches them, and more innocent text too."),
				errhidecontext(true));
	if (packer->numeric_texts > 0)
		ereport(NOTICE,
				errmsg("%lld of %lld target texts are mostly numbers and match nothing",
					   (long long) packer->numeric_texts, ntexts),
				errhidecontext(true));
	begin_varlena(&packed);
	benchmark_pack(packer, &packed);
	return end_varlena(&packed);
}

static Datum
words_datum(Leaks leaks)
{
	return PointerGetDatum(cstring_to_text_with_len(leaks.words.data, (int) leaks.words.size));
}

static Datum
ids_datum(Leaks leaks)
{
	Datum *ids = palloc(leaks.nids * sizeof(Datum));

	for (size_t i = 0; i < leaks.nids; i++)
		ids[i] = CStringGetTextDatum(leaks.ids[i]);
	return PointerGetDatum(
		construct_array(ids, (int) leaks.nids, TEXTOID, -1, false, TYPALIGN_INT));
}

/* Returns all that is decided from a text, so that it is fetched only once. */
PG_FUNCTION_INFO_V1(curate_leaks);
Datum
curate_leaks(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);
	Leaks leaks = find_leaks(GETARG_BYTES(1), text);
	Datum values[] = {hash_datum(hash_128(text.data, text.size, 0)), Float8GetDatum(leaks.overlap),
					  leaks.found ? words_datum(leaks) : 0, leaks.nids > 0 ? ids_datum(leaks) : 0};
	bool nulls[] = {false, !leaks.has_overlap, !leaks.found, leaks.nids == 0};

	return one_row(fcinfo, values, nulls);
}

/* Only the SQL of version 1.0.0 calls this and the next. */
PG_FUNCTION_INFO_V1(curate_ngram_index_step);
Datum
curate_ngram_index_step(PG_FUNCTION_ARGS)
{
	return add_text(fcinfo, 0, NULL);
}

PG_FUNCTION_INFO_V1(curate_shared_words);
Datum
curate_shared_words(PG_FUNCTION_ARGS)
{
	Leaks leaks = find_leaks(GETARG_BYTES(1), GETARG_BYTES(0));

	fcinfo->isnull = !leaks.found;
	return fcinfo->isnull ? 0 : words_datum(leaks);
}
