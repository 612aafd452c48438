/*
 * For each row and band, the first row that has the same key there: the leader of its bucket.
 *
 * The keys are stored in pages that each hold one band of a stretch of rows, so that a band is read
 * without the others. Most keys occur once, and two Bloom filters leave those out. A table takes
 * as many of the rest as it has room for, and a sort the others. The leaders replace the keys.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "operations/dedup/buckets.h"
#include "text/word_hashes.h"
#include "util/hash_filter.h"
#include "util/paged_array.h"
#include "utils/memutils.h"
#include "utils/tuplesort.h"

#define PAGE_ROWS (BLCKSZ / sizeof(uint32))

/* The spare keys keep the pages of a stretch from competing for the same lines of a cache. */
typedef uint32 BandPage[PAGE_ROWS + 16];

typedef struct Leader
{
	uint32 key;
	uint32 row;
} Leader;

struct Buckets
{
	int nbands;
	int kilobytes;
	uint32 nrows;
	PagedArray *pages;
	BandPage *stretch; /* a page for each band, of the rows that are being added or read */
};

/* Takes so many kilobytes, and a page for each band. */
Buckets *
buckets_begin(int nbands, int kilobytes)
{
	Buckets *buckets = palloc(sizeof(Buckets));

	*buckets = (Buckets){.nbands = nbands,
						 .kilobytes = kilobytes,
						 .pages = paged_array_create(BLCKSZ, kilobytes / 4),
						 .stretch = palloc0(nbands * sizeof(BandPage))};
	return buckets;
}

static void
store_stretch(Buckets *buckets)
{
	for (int band = 0; band < buckets->nbands; band++)
		memcpy(paged_array_append(buckets->pages), buckets->stretch[band], BLCKSZ);
}

/* Takes the next row's key in each band. */
void
buckets_add(Buckets *buckets, const uint32 *keys)
{
	for (int band = 0; band < buckets->nbands; band++)
		buckets->stretch[band][buckets->nrows % PAGE_ROWS] = keys[band];
	if (++buckets->nrows % PAGE_ROWS == 0)
		store_stretch(buckets);
}

static inline uint32
page_of(const Buckets *buckets, uint64 row, int band)
{
	return row / PAGE_ROWS * buckets->nbands + band;
}

static Tuplesortstate *
begin_pairs(const Buckets *buckets)
{
	return tuplesort_begin_datum(INT8OID, Int8LessOperator, InvalidOid, false,
								 buckets->kilobytes / 4, NULL, 0);
}

/* Flips the sign bit, so that the pairs sort as unsigned numbers. */
static void
put_pair(Tuplesortstate *pairs, uint32 first, uint32 second)
{
	tuplesort_putdatum(pairs, Int64GetDatum((int64) ((uint64) first << 32 | second) ^ PG_INT64_MIN),
					   false);
}

static bool
next_pair(Tuplesortstate *pairs, uint32 *first, uint32 *second)
{
	Datum pair;
	bool isnull;

	CHECK_FOR_INTERRUPTS();
#if PG_VERSION_NUM >= 160000
	if (!tuplesort_getdatum(pairs, true, false, &pair, &isnull, NULL))
#else
	if (!tuplesort_getdatum(pairs, true, &pair, &isnull, NULL))
#endif
		return false;
	*first = (uint64) (DatumGetInt64(pair) ^ PG_INT64_MIN) >> 32;
	*second = (uint32) DatumGetInt64(pair);
	return true;
}

static size_t
room_for(const Buckets *buckets, size_t item_size, int share)
{
	size_t bytes = Min((size_t) buckets->kilobytes * 1024, MaxAllocSize) / share;

	return Min(buckets->nrows, bytes / item_size);
}

/* Returns a filter of the keys that occur twice in a band, and of a few others. */
static HashFilter
find_shared_keys(const Buckets *buckets, int band)
{
	HashFilter seen = filter_create(room_for(buckets, sizeof(uint16), 2));
	HashFilter shared = filter_create(room_for(buckets, sizeof(uint16), 8));

	for (uint64 first = 0; first < buckets->nrows; first += PAGE_ROWS)
	{
		const uint32 *keys = paged_array_read(buckets->pages, page_of(buckets, first, band));
		uint32 count = Min(buckets->nrows - first, PAGE_ROWS);

		CHECK_FOR_INTERRUPTS();
		for (uint32 i = 0; i < count; i++)
		{
			uint64 hash = keys[i] * RUN_MULTIPLIER;

			filter_add(filter_may_have(seen, hash) ? shared : seen, hash);
		}
	}
	pfree(seen.words);
	return shared;
}

/*
 * Replaces a band's keys by the leaders that a table can tell, and otherwise by NO_ROW. No key ever
 * leaves the table, so one that is there came with its first row. Returns the pairs of a key and a
 * row that found their place in the table taken.
 */
static Tuplesortstate *
look_up_leaders(Buckets *buckets, int band)
{
	HashFilter shared = find_shared_keys(buckets, band);
	size_t size = room_for(buckets, sizeof(Leader), 4) + 1;
	Leader *table = palloc0(size * sizeof(Leader));
	Tuplesortstate *by_key = begin_pairs(buckets);

	for (uint64 first = 0; first < buckets->nrows; first += PAGE_ROWS)
	{
		uint32 *page = paged_array_change(buckets->pages, page_of(buckets, first, band));
		uint32 count = Min(buckets->nrows - first, PAGE_ROWS);

		CHECK_FOR_INTERRUPTS();
		for (uint32 i = 0; i < count; i++)
		{
			uint32 key = page[i];
			Leader *leader = &table[(uint64) key * size >> 32];

			page[i] = NO_ROW;
			if (!filter_may_have(shared, key * RUN_MULTIPLIER) || key == NO_KEY)
				continue;
			if (leader->key == key)
				page[i] = leader->row;
			else if (leader->key == NO_KEY)
				*leader = (Leader){key, first + i};
			else
				put_pair(by_key, key, first + i);
		}
	}
	pfree(shared.words);
	pfree(table);
	return by_key;
}

static void
find_leaders(Buckets *buckets, int band)
{
	Tuplesortstate *by_key = look_up_leaders(buckets, band);
	Tuplesortstate *by_row = begin_pairs(buckets);
	uint32 leader = NO_ROW;
	uint32 leader_key = NO_KEY;
	uint32 row;
	uint32 key;

	tuplesort_performsort(by_key);
	while (next_pair(by_key, &key, &row))
	{
		if (key == leader_key)
			put_pair(by_row, row, leader);
		else
		{
			leader = row;
			leader_key = key;
		}
	}
	tuplesort_end(by_key);

	/* In order of rows, each page is written once. */
	tuplesort_performsort(by_row);
	while (next_pair(by_row, &row, &leader))
	{
		uint32 *page = paged_array_change(buckets->pages, page_of(buckets, row, band));

		page[row % PAGE_ROWS] = leader;
	}
	tuplesort_end(by_row);
}

/* No row can be added after this. */
void
buckets_find_leaders(Buckets *buckets)
{
	if (buckets->nrows % PAGE_ROWS != 0)
		store_stretch(buckets);
	for (int band = 0; band < buckets->nbands; band++)
		find_leaders(buckets, band);
}

/*
 * Gives a row's leader in each band, or NO_ROW where no row comes before it, and returns whether it
 * has any. Each row must be asked for in turn.
 */
bool
buckets_leaders_of(Buckets *buckets, uint32 row, uint32 *leaders)
{
	uint32 all = NO_ROW;

	for (int band = 0; band < buckets->nbands; band++)
	{
		if (row % PAGE_ROWS == 0)
			memcpy(buckets->stretch[band],
				   paged_array_read(buckets->pages, page_of(buckets, row, band)), BLCKSZ);
		all &= leaders[band] = buckets->stretch[band][row % PAGE_ROWS];
	}
	return all != NO_ROW;
}

void
buckets_end(Buckets *buckets)
{
	paged_array_end(buckets->pages);
}
