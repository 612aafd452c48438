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

/* Takes a text, ngram, min_words, overlap and the id of the text's row. */
PG_FUNCTION_INFO_V1(curate_benchmark_step);
Datum
curate_benchmark_step(PG_FUNCTION_ARGS)
{
	BenchmarkPacker *packer = PG_ARGISNULL(0) ? NULL : (BenchmarkPacker *) PG_GETARG_POINTER(0);
	double overlap = PG_ARGISNULL(4) ? 0 : PG_GETARG_FLOAT8(4);
	const char *id = PG_ARGISNULL(5) ? NULL : TextDatumGetCString(PG_GETARG_DATUM(5));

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

PG_FUNCTION_INFO_V1(curate_benchmark_final);
Datum
curate_benchmark_final(PG_FUNCTION_ARGS)
{
	BenchmarkPacker *packer = PG_ARGISNULL(0) ? NULL : (BenchmarkPacker *) PG_GETARG_POINTER(0);
	long long ntexts = packer ? packer->added_texts : 0;
	StringInfoData packed;
	int32 stock_phrases;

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
	stock_phrases =
		benchmark_unpack((Bytes){packed.data + VARHDRSZ, packed.len - VARHDRSZ}).stock_phrases;
	if (stock_phrases > 0)
		ereport(NOTICE,
				errmsg("%d of %lld target texts are stock phrases and match nothing", stock_phrases,
					   ntexts),
				errdetail("They have only common words, and several longer texts open with them."),
				errhidecontext(true));
	return end_varlena(&packed);
}

PG_FUNCTION_INFO_V1(curate_benchmark_is_current);
Datum
curate_benchmark_is_current(PG_FUNCTION_ARGS)
{
	PG_RETURN_BOOL(benchmark_is_current(GETARG_BYTES(0)));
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
