/*
 * Deciding which rows are near-duplicates, from their sketches alone.
 *
 * The rows that agree in a band form a bucket, and the first of them is its leader. The rows are
 * judged in order, each against the kept rows of its buckets, which are chained from the leader. A
 * million copies of a page thus cost a million comparisons, and a row that is alone in all its
 * buckets costs none.
 *
 * The buckets and the array of rows each take half of work_mem, and spill beyond that.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/dedup/buckets.h"
#include "operations/dedup/near_duplicates.h"
#include "text/vector.h"
#include "util/logarithm.h"
#include "util/paged_array.h"

#define MIN_BAND_WIDTH 2
#define MAX_BANDS (1 + SIGNATURE_SIZE / MIN_BAND_WIDTH)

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
	Ends ends;
	int64 group;
	bool has_signature;
	bool is_settled;
	bool is_duplicate;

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
	Buckets *buckets;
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

static inline uint32
band_key(Bands bands, Sketch sketch, int band)
{
	const uint8 *bytes =
		band == 0 ? sketch.hash.bytes : sketch.signature->bytes + (size_t) (band - 1) * bands.width;
	int width = band == 0 ? (int) sizeof(Hash128) : bands.width;
	uint64 key = sketch.group;

	for (int i = 0; i + 8 <= width; i += 8)
		key = run_mix(key + load_eight(bytes + i));
	for (int i = width / 8 * 8; i < width; i++)
		key = (key << 8 | key >> 56) ^ bytes[i];
	return Max(run_mix(key) >> 32, NO_KEY + 1);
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
	search->row_size = MAXALIGN(offsetof(Row, links) + search->bands.count * sizeof(uint32));
	search->buckets = buckets_begin(search->bands.count, work_mem / 2);
	search->rows = paged_array_create(search->row_size, work_mem / 2);
	return search;
}

/* A settled row is kept, whatever it resembles. */
void
near_duplicates_add(NearDuplicates *search, Sketch sketch, bool settled)
{
	uint32 keys[MAX_BANDS];
	Row *row;

	if (search->nrows++ == NO_ROW)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("cannot find near-duplicates among more than %u rows", NO_ROW),
				errhint("Split the corpus, by language or by year for example."));
	row = paged_array_append(search->rows);
	*row = (Row){.hash = sketch.hash,
				 .ends = sketch.ends,
				 .group = sketch.group,
				 .has_signature = sketch.signature != NULL,
				 .is_settled = settled};
	if (row->has_signature)
		row->signature = *sketch.signature;
	memset(row->links, 0xFF, search->bands.count * sizeof(uint32));
	for (int band = 0; band < search->bands.count; band++)
		keys[band] = band < count_bands(search->bands, sketch)
						 ? band_key(search->bands, sketch, band)
						 : NO_KEY;
	buckets_add(search->buckets, keys);
}

static double
row_similarity(const Row *a, const Row *b)
{
	if (a->group != b->group)
		return -1;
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
		double similarity =
			other->is_duplicate || number == best->row ? -1 : row_similarity(row, other);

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
	memcpy(paged_array_change(search->rows, number), row, search->row_size);
}

/* Takes a copy of a row, with its leaders for links. */
static void
judge_row(NearDuplicates *search, Row *row, Judgement *judgement)
{
	Original best = {NO_ROW, search->similarity};
	const Row *original;

	for (int band = 0; band < search->bands.count && !row->is_settled; band++)
		search_bucket(search, row, band, &best);
	if (best.row == NO_ROW)
	{
		keep_row(search, row, judgement->row);
		return;
	}
	((Row *) paged_array_change(search->rows, judgement->row))->is_duplicate = true;
	original = paged_array_read(search->rows, best.row);
	judgement->is_duplicate = true;
	judgement->original = best.row;
	judgement->similarity = best.similarity;
	judgement->shares_only_opening = share_only_opening(row->ends, original->ends);
}

/* Reports each row that is not settled, in order. */
void
near_duplicates_finish(NearDuplicates *search, JudgementCallback report, void *state)
{
	Row *row = palloc(search->row_size);

	buckets_find_leaders(search->buckets);
	for (uint32 number = 0; number < search->nrows; number++)
	{
		Judgement judgement = {.row = number};

		CHECK_FOR_INTERRUPTS();
		memcpy(row, paged_array_read(search->rows, number), offsetof(Row, links));
		if (buckets_leaders_of(search->buckets, number, row->links))
			judge_row(search, row, &judgement);
		judgement.sketch = (Sketch){.hash = row->hash,
									.signature = row->has_signature ? &row->signature : NULL,
									.group = row->group};
		if (!row->is_settled)
			report(state, &judgement);
	}
	buckets_end(search->buckets);
	paged_array_end(search->rows);
}
