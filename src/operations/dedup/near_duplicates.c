/*
 * Deciding which rows are near-duplicates, from their sketches alone.
 *
 * The rows that agree in a band form a bucket, and the first of them is its leader. One sort for
 * each band tells every row its leader. Then the rows are judged in order, each against the kept
 * rows of its buckets, which are chained from the leader. A million copies of a page thus cost a
 * million comparisons, and a row that is alone in all its buckets costs none.
 *
 * The sorts and the array of rows each take half of work_mem, and spill beyond that.
 */
#include "postgres.h"

#include "catalog/pg_operator.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "operations/dedup/near_duplicates.h"
#include "text/word_hashes.h"
#include "util/logarithm.h"
#include "util/paged_array.h"
#include "utils/tuplesort.h"

#define NO_ROW PG_UINT32_MAX
#define MIN_BAND_WIDTH 2

/* The chance that a pair of exactly the wanted similarity shares a band. */
#define BAND_RECALL 0.95

/*
 * Pages of one template may fill a bucket and yet all be kept, so a row meets only this many of
 * the latest. A true duplicate also shares the bands that come from the page's own words.
 */
#define MAX_CHAIN 32

typedef struct Row
{
	Hash128 hash;
	Signature signature;
	bool has_signature;
	bool kept; /* set beforehand if the row is settled */

	/*
	 * For each band. A leader starts with NO_ROW, and then holds the latest row that was kept in
	 * its bucket. Another row starts with its leader, and once kept holds the one kept before it.
	 */
	uint32 links[FLEXIBLE_ARRAY_MEMBER];
} Row;

struct NearDuplicates
{
	double similarity;
	Bands bands;
	size_t row_size;
	uint32 nrows;
	PagedArray *rows;
};

/* The kept row that is most similar so far. */
typedef struct Original
{
	uint32 row;
	double similarity;
} Original;

/* Takes the widest bands that find enough pairs, since wide bands make few candidates. */
Bands
choose_bands(double similarity)
{
	int width = SIGNATURE_SIZE;

	while (width > MIN_BAND_WIDTH &&
		   1 - power_portable(1 - power_portable(similarity, width), SIGNATURE_SIZE / width) <
			   BAND_RECALL)
		width--;
	return (Bands){.count = 1 + SIGNATURE_SIZE / width, .width = width};
}

static int
count_bands(Bands bands, Sketch sketch)
{
	return sketch.signature != NULL ? bands.count : 1;
}

static uint32
band_key(Bands bands, Sketch sketch, int band)
{
	if (band == 0)
		return hash_64(&sketch.hash, sizeof(Hash128), 0);
	return hash_64(sketch.signature->bytes + (size_t) (band - 1) * bands.width, bands.width, 0);
}

static uint64
bucket_hash(Bands bands, Sketch sketch, int band)
{
	return run_mix(((uint64) band << 32 | band_key(bands, sketch, band)) * RUN_MULTIPLIER);
}

void
filter_add_sketch(HashFilter filter, Bands bands, Sketch sketch)
{
	for (int band = 0; band < count_bands(bands, sketch); band++)
		filter_add(filter, bucket_hash(bands, sketch, band));
}

/* False means that the sketch shares no bucket with any that was added. */
bool
filter_may_have_band(HashFilter filter, Bands bands, Sketch sketch)
{
	for (int band = 0; band < count_bands(bands, sketch); band++)
		if (filter_may_have(filter, bucket_hash(bands, sketch, band)))
			return true;
	return false;
}

NearDuplicates *
near_duplicates_begin(double similarity)
{
	NearDuplicates *search = palloc(sizeof(NearDuplicates));

	*search = (NearDuplicates){.similarity = similarity, .bands = choose_bands(similarity)};
	search->row_size = offsetof(Row, links) + search->bands.count * sizeof(uint32);
	search->rows = paged_array_create(search->row_size, work_mem / 2);
	return search;
}

/* A settled row is kept, whatever it resembles. */
void
near_duplicates_add(NearDuplicates *search, Sketch sketch, bool settled)
{
	Row *row;

	if (search->nrows++ == NO_ROW)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("cannot find near-duplicates among more than %u rows", NO_ROW),
				errhint("Split the corpus, by language or by year for example."));
	row = paged_array_append(search->rows);
	*row = (Row){.hash = sketch.hash, .has_signature = sketch.signature != NULL, .kept = settled};
	if (row->has_signature)
		row->signature = *sketch.signature;
	memset(row->links, 0xFF, search->bands.count * sizeof(uint32));
}

static Tuplesortstate *
begin_pairs(void)
{
	return tuplesort_begin_datum(INT8OID, Int8LessOperator, InvalidOid, false, work_mem / 4, NULL,
								 0);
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

/* Links each row to the leader of its bucket in one band. */
static void
find_leaders(NearDuplicates *search, int band)
{
	Tuplesortstate *by_key = begin_pairs();
	Tuplesortstate *by_row = begin_pairs();
	uint32 leader = NO_ROW;
	uint32 leader_key = 0;
	uint32 number;
	uint32 key;

	for (number = 0; number < search->nrows; number++)
	{
		const Row *row = paged_array_read(search->rows, number);

		CHECK_FOR_INTERRUPTS();
		if (band == 0 || row->has_signature)
			put_pair(by_key, band_key(search->bands, (Sketch){row->hash, &row->signature}, band),
					 number);
	}

	tuplesort_performsort(by_key);
	while (next_pair(by_key, &key, &number))
	{
		if (leader != NO_ROW && key == leader_key)
			put_pair(by_row, number, leader);
		else
		{
			leader = number;
			leader_key = key;
		}
	}
	tuplesort_end(by_key);

	/* In order of rows, each page is written once. */
	tuplesort_performsort(by_row);
	while (next_pair(by_row, &number, &leader))
		((Row *) paged_array_change(search->rows, number))->links[band] = leader;
	tuplesort_end(by_row);
}

static double
row_similarity(const Row *a, const Row *b)
{
	if (a->has_signature && b->has_signature)
		return estimate_similarity(&a->signature, &b->signature);
	return hash_equal(&a->hash, &b->hash);
}

/* Compares a row with the kept rows of its bucket in one band: the leader, and then the latest. */
static void
search_bucket(NearDuplicates *search, const Row *row, int band, Original *best)
{
	uint32 number = row->links[band];

	for (int length = 0; number != NO_ROW && length <= MAX_CHAIN; length++)
	{
		const Row *other = paged_array_read(search->rows, number);
		double similarity = other->kept ? row_similarity(row, other) : -1;

		if (similarity > best->similarity || (similarity == best->similarity && number < best->row))
			*best = (Original){number, similarity};
		number = other->links[band];
	}
}

static void
keep_row(NearDuplicates *search, Row *row, uint32 number)
{
	for (int band = 0; band < search->bands.count; band++)
	{
		if (row->links[band] != NO_ROW)
		{
			Row *leader = paged_array_change(search->rows, row->links[band]);

			row->links[band] = leader->links[band];
			leader->links[band] = number;
		}
	}
	row->kept = true;
	memcpy(paged_array_change(search->rows, number), row, search->row_size);
}

/* Reports the duplicates, in order. */
void
near_duplicates_finish(NearDuplicates *search, DuplicateCallback report, void *state)
{
	Row *row = palloc(search->row_size);

	for (int band = 0; band < search->bands.count; band++)
		find_leaders(search, band);

	for (uint32 number = 0; number < search->nrows; number++)
	{
		Original best = {NO_ROW, search->similarity};

		CHECK_FOR_INTERRUPTS();
		memcpy(row, paged_array_read(search->rows, number), search->row_size);
		for (int band = 0; band < search->bands.count && !row->kept; band++)
			search_bucket(search, row, band, &best);
		if (best.row == NO_ROW)
			keep_row(search, row, number);
		else
			report(state, number, best.row, best.similarity);
	}
	paged_array_end(search->rows);
}
