/*
 * Finding the boilerplate of a corpus, in memory that does not grow with it.
 *
 * The outlines are sorted, which brings copies of a page together, and then read three times:
 *
 *		sketch	count lines in an array of counters, each of which several lines share
 *		count	sort the few hashes whose counter is above the limit, for their exact counts
 *		vote	let each place where a common line stands count for it or against it
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "operations/dedup_lines/common_lines.h"
#include "operations/dedup_lines/page.h"
#include "text/scratch.h"
#include "util/arguments.h"
#include "util/datum_sort.h"
#include "util/sort_hashes.h"

#define MOST_COUNTERS (16 * 1024 * 1024)
#define MOST_COMMON_LINES 4000000

/* The default limit is the square root of the pages over this, and at least so much. */
#define LIMIT_DIVISOR 25
#define LEAST_LIMIT 5

/* A line whose numbers are others on more than one page in so many is a filled-in form. */
#define STRAYS_ONE_IN 100

struct Census
{
	Tuplesortstate *outlines;
	int64 pages;
	int64 rows;

	uint16 *counters;
	uint64 ncounters;
	Tuplesortstate *hashes;

	CommonLines common;
	int64 *balances; /* votes for each common line, less those against */
};

Census *
census_begin(void)
{
	Census *census = palloc0(sizeof(Census));

	census->outlines = datum_sort_begin(BYTEAOID, true);
	return census;
}

void
census_add(Census *census, Datum outline)
{
	int32 rows = outline_rows(datum_bytes(outline).size);

	/* A line by itself stands nowhere. */
	if (rows < 2)
		return;
	census->rows += rows;
	tuplesort_putdatum(census->outlines, outline, false);
}

/* Shows a visitor one outline of each text. */
static void
visit_pages(Census *census, void (*visit)(Census *, Outline))
{
	Hash128 last_hash;
	Datum datum;

	for (bool first = true; datum_sort_next(census->outlines, &datum); first = false)
	{
		Outline outline = outline_read(datum_bytes(datum));

		if (first || !hash_equal(&last_hash, outline.text_hash))
			visit(census, outline);
		last_hash = *outline.text_hash;
		pfree(DatumGetPointer(datum));
	}
	tuplesort_rescan(census->outlines);
}

static inline uint16 *
counter_of(const Census *census, const Row *row)
{
	return &census->counters[(row->hash >> 32) * census->ncounters >> 32];
}

static void
sketch_page(Census *census, Outline outline)
{
	census->pages++;
	for (const Row *row = outline.rows; row < outline.rows + outline.count; row++)
	{
		uint16 *counter = counter_of(census, row);

		*counter += *counter < PG_UINT16_MAX && !is_any(row, ROW_WORDLESS | ROW_FIXED);
	}
}

static void
count_page(Census *census, Outline outline)
{
	static Scratch space;
	int64 limit = Min(census->common.max_documents, PG_UINT16_MAX - 1);
	uint64 *hashes;
	size_t count = 0;

	scratch_trim(&space);
	hashes = scratch_reserve(&space, outline.count * sizeof(uint64));
	for (const Row *row = outline.rows; row < outline.rows + outline.count; row++)
	{
		hashes[count] = row->hash;
		count += *counter_of(census, row) > limit && !is_any(row, ROW_WORDLESS | ROW_FIXED);
	}
	count = sort_distinct(hashes, count);
	for (size_t i = 0; i < count; i++)
		tuplesort_putdatum(census->hashes, Int64GetDatum((int64) hashes[i]), false);
}

/*
 * Lists the hashes that come more often than the limit, unless their line also comes with other
 * numbers. Such variants share a counter, and are sorted together. Returns false if the list is
 * full.
 */
static bool
list_common_lines(Census *census)
{
	CommonLines *common = &census->common;
	Datum datum;
	bool more = datum_sort_next(census->hashes, &datum);

	common->count = 0;
	while (more)
	{
		int64 commonest = DatumGetInt64(datum);
		int64 most = 0;
		int64 all = 0;

		while (more && ((DatumGetInt64(datum) ^ commonest) & ~NUMBER_BITS) == 0)
		{
			int64 hash = DatumGetInt64(datum);
			int64 pages = 0;

			for (; more && DatumGetInt64(datum) == hash; pages++)
				more = datum_sort_next(census->hashes, &datum);
			commonest = pages > most ? hash : commonest;
			most = Max(most, pages);
			all += pages;
		}
		if (most <= common->max_documents || (all - most) * STRAYS_ONE_IN > all)
			continue;
		if (common->count == MOST_COMMON_LINES)
			return false;
		common->hashes[common->count++] = commonest;
	}
	return true;
}

static void
count_lines(Census *census)
{
	CommonLines *common = &census->common;
	int64 asked = common->max_documents;

	census->hashes = datum_sort_begin(INT8OID, true);
	visit_pages(census, count_page);
	pfree(census->counters);
	tuplesort_performsort(census->hashes);
	common->hashes = palloc(Min(census->rows / (asked + 1), MOST_COMMON_LINES) * sizeof(int64));
	for (; !list_common_lines(census); common->max_documents *= 2)
		tuplesort_rescan(census->hashes);
	tuplesort_end(census->hashes);
	common_lines_index(common);
	if (common->max_documents > asked)
		ereport(NOTICE,
				errmsg("raised max_documents from %lld to %lld", (long long) asked,
					   (long long) common->max_documents),
				errdetail("At most %d lines can be common.", MOST_COMMON_LINES));
}

static void
vote_on_page(Census *census, Outline outline)
{
	cast_votes(outline, common_lines_find(&census->common, outline), census->balances);
}

CommonLines
census_end(Census *census, int64 max_documents)
{
	CommonLines *common = &census->common;

	tuplesort_performsort(census->outlines);
	census->ncounters = Min(census->rows + 1, MOST_COUNTERS);
	census->counters = palloc0(census->ncounters * sizeof(uint16));
	visit_pages(census, sketch_page);

	common->max_documents =
		max_documents > 0 ? max_documents
						  : Max(LEAST_LIMIT, (int64) sqrt((double) census->pages) / LIMIT_DIVISOR);
	count_lines(census);

	census->balances = palloc0(common->count * sizeof(int64));
	if (common->count > 0)
		visit_pages(census, vote_on_page);
	common->boilerplate = palloc(common->count);
	for (int32 i = 0; i < common->count; i++)
		common->boilerplate[i] = census->balances[i] > 0;
	pfree(census->balances);
	tuplesort_end(census->outlines);
	return *common;
}
