/*
 * Searching a document for the texts of a benchmark, by runs of words and by overlap.
 */
#include "postgres.h"

#include "lib/qunique.h"
#include "operations/decontaminate/leaks.h"
#include "operations/decontaminate/ngrams.h"
#include "operations/decontaminate/overlap.h"
#include "text/tokenizer.h"
#include "text/typography.h"

/*
 * The indexes of the latest benchmark, which last until the transaction ends. They are not kept in
 * fn_extra, of which a scan has one for each partition.
 */
static struct
{
	MemoryContext context;
	MemoryContextCallback on_reset;
	bool ready;
	uint64 digest;
	Benchmark benchmark;
	RunIndex *runs;
	OverlapIndex *overlaps;
} cache;

static void
forget_indexes(void *unused)
{
	cache.context = NULL;
	cache.ready = false;
}

static void
build_indexes(Bytes packed)
{
	MemoryContext caller;

	if (cache.context != NULL)
		MemoryContextDelete(cache.context);
	cache.context =
		AllocSetContextCreate(TopTransactionContext, "pg_curate benchmark", ALLOCSET_DEFAULT_SIZES);
	cache.on_reset.func = forget_indexes;
	MemoryContextRegisterResetCallback(cache.context, &cache.on_reset);

	caller = MemoryContextSwitchTo(cache.context);
	cache.digest = benchmark_digest(packed);
	cache.benchmark = benchmark_unpack(packed);
	cache.runs = index_runs(&cache.benchmark);
	cache.overlaps = cache.benchmark.rules.overlap > 0 ? index_overlaps(&cache.benchmark) : NULL;
	MemoryContextSwitchTo(caller);
}

/* Returns the words of a text from first to before last, counted from 0, with spaces between. */
static Bytes
join_words(Bytes text, int64 first, int64 last)
{
	WordReader reader = read_words(TOKENIZER_STANDARD_CASEFOLD, text.data, text.size);
	StringInfoData output;

	initStringInfo(&output);
	for (int64 seen = 0; seen < last && next_words(&reader); seen += reader.words.count)
	{
		for (int64 i = Max(first - seen, 0); i < Min(last - seen, reader.words.count); i++)
		{
			WordSpan span = reader.words.spans[i];

			if (seen + i > first)
				appendStringInfoChar(&output, ' ');
			appendBinaryStringInfo(&output, reader.words.text + span.start, span.end - span.start);
		}
	}
	return (Bytes){output.data, output.len};
}

static void
list_ids(NumberSet texts, Leaks *leaks)
{
	size_t count = 0;

	texts.count = sort_distinct(texts.items, texts.count);
	for (size_t i = 0; i < texts.count; i++)
		count += cache.benchmark.texts[texts.items[i]].nids;
	leaks->ids = palloc_extended(count * sizeof(char *), MCXT_ALLOC_HUGE);
	for (size_t i = 0, listed = 0; i < texts.count; i++)
	{
		const BenchmarkText *text = &cache.benchmark.texts[texts.items[i]];

		memcpy(leaks->ids + listed, text->ids, text->nids * sizeof(char *));
		listed += text->nids;
	}
	qsort(leaks->ids, count, sizeof(char *), pg_qsort_strcmp);
	count = qunique(leaks->ids, count, sizeof(char *), pg_qsort_strcmp);
	leaks->nids = Min(count, MAX_MATCHED_IDS);
}

static void
search_words(WordHashes words, Matches *matches)
{
	find_runs(cache.runs, words, matches);
	if (cache.overlaps != NULL)
		find_overlaps(cache.overlaps, words, matches);
}

Leaks
find_leaks(Bytes packed_benchmark, Bytes document)
{
	Matches matches = {0};
	Leaks leaks;

	if (!cache.ready || cache.digest != benchmark_digest(packed_benchmark))
		build_indexes(packed_benchmark);

	/* An error in the search may leave the indexes half changed. */
	cache.ready = false;
	document = strip_typography(document).text;
	search_words(hash_quoted_words(document.data, document.size), &matches);

	/* The missing word may have been joined to an "s" that was no possessive. */
	if (matches.last == 0 && matches.near_miss)
		search_words(hash_words(document.data, document.size), &matches);
	cache.ready = true;

	leaks = (Leaks){.found = matches.last > 0,
					.has_overlap = cache.overlaps != NULL,
					.overlap = matches.overlap};
	if (leaks.found)
	{
		list_ids(matches.texts, &leaks);
		leaks.words =
			join_words(document, matches.first, Min(matches.last, matches.first + MAX_NGRAM));
	}
	return leaks;
}
