/*
 * Which texts hold each of many hashes.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/decontaminate/postings.h"
#include "port/pg_bitutils.h"
#include "util/sort_hashes.h"

#define POSTINGS_PER_BUCKET 4
#define BATCH_SIZE 64

/* Postings wait in a batch while their buckets are fetched from memory. */
struct PostingsBuilder
{
	Postings *postings; /* without items while they are being counted */
	int count;
	uint64 batch[BATCH_SIZE];
};

static void
flush_batch(PostingsBuilder *builder)
{
	const Postings postings = *builder->postings;

	CHECK_FOR_INTERRUPTS();
	if (postings.items != NULL)
		postings_prefetch(&postings, builder->batch, builder->count);
	for (int i = 0; i < builder->count; i++)
	{
		uint32 *start = &postings.starts[builder->batch[i] >> postings.bucket_shift];

		if (postings.items == NULL)
			++*start;
		else
			postings.items[--*start] = builder->batch[i];
	}
	builder->count = 0;
}

void
postings_add(PostingsBuilder *builder, uint64 hash, int32 text)
{
	const Postings *postings = builder->postings;

	__builtin_prefetch(postings->starts + (hash >> postings->bucket_shift));
	builder->batch[builder->count++] = (hash & postings->hash_mask) | text;
	if (builder->count == BATCH_SIZE)
		flush_batch(builder);
}

static void
list_postings(Postings *postings, ListPostings list, void *state)
{
	PostingsBuilder builder = {.postings = postings};

	list(&builder, state);
	flush_batch(&builder);
}

/* Sorts by counting into buckets, and then within each. A posting that repeats is kept once. */
Postings
postings_build(size_t expected, int32 ntexts, ListPostings list, void *state)
{
	int bucket_bits = (int) pg_ceil_log2_64(expected / POSTINGS_PER_BUCKET + 2);
	size_t nbuckets = (size_t) 1 << bucket_bits;
	Postings postings = {.hash_mask = PG_UINT64_MAX << pg_ceil_log2_32(ntexts),
						 .bucket_shift = 64 - bucket_bits,
						 .starts = palloc0((nbuckets + 1) * sizeof(uint32))};

	list_postings(&postings, list, state);
	for (size_t bucket = 1; bucket <= nbuckets; bucket++)
		postings.starts[bucket] += postings.starts[bucket - 1];
	postings.items = palloc(postings.starts[nbuckets] * sizeof(uint64));
	list_postings(&postings, list, state);

	for (size_t bucket = 0; bucket < nbuckets; bucket++)
	{
		uint64 *items = postings.items + postings.starts[bucket];
		size_t count = sort_distinct(items, postings.starts[bucket + 1] - postings.starts[bucket]);

		CHECK_FOR_INTERRUPTS();
		postings.starts[bucket] = postings.count;
		for (size_t i = 0; i < count; i++)
			postings.items[postings.count++] = items[i];
	}
	postings.starts[nbuckets] = postings.count;
	return postings;
}

/* Returns the first posting from low to before high that is not below a value, or else high. */
static inline uint32
lower_bound(const Postings *postings, uint32 low, uint32 high, uint64 value)
{
	uint32 count = high - low;

	for (; count > 1; count -= count / 2)
		low += postings->items[low + count / 2 - 1] < value ? count / 2 : 0;
	return low + (count > 0 && postings->items[low] < value);
}

/* Returns the postings of the hash that has this first posting. */
PostingRange
postings_from(const Postings *postings, uint32 first)
{
	uint64 last = postings->items[first] | ~postings->hash_mask;
	uint32 end = postings->starts[(last >> postings->bucket_shift) + 1];

	if (postings->items[end - 1] > last)
		end = lower_bound(postings, first, end, last + 1);
	return (PostingRange){first, end - first};
}

PostingRange
postings_find(const Postings *postings, uint64 hash)
{
	const uint32 *start = &postings->starts[hash >> postings->bucket_shift];
	uint64 key = hash & postings->hash_mask;
	uint32 first = lower_bound(postings, start[0], start[1], key);

	if (first == start[1] || (postings->items[first] & postings->hash_mask) != key)
		return (PostingRange){0};
	return postings_from(postings, first);
}

/* Returns the posting of one text in a range, or -1. */
int32
postings_find_text(const Postings *postings, PostingRange range, int32 text)
{
	uint64 wanted = (postings->items[range.first] & postings->hash_mask) | text;
	uint32 end = range.first + range.count;
	uint32 found = lower_bound(postings, range.first, end, wanted);

	return found < end && postings->items[found] == wanted ? (int32) found : -1;
}

uint32
postings_count_hashes(const Postings *postings)
{
	uint32 count = postings->count > 0;

	for (uint32 i = 1; i < postings->count; i++)
		count += ((postings->items[i] ^ postings->items[i - 1]) & postings->hash_mask) != 0;
	return count;
}

/* Returns for each text how many texts hold the rarest of its hashes, or zero if it has none. */
uint32 *
postings_fewest_holders(const Postings *postings, int32 ntexts)
{
	uint32 *fewest = palloc0(ntexts * sizeof(uint32));
	PostingRange range;

	for (uint32 first = 0; first < postings->count; first += range.count)
	{
		CHECK_FOR_INTERRUPTS();
		range = postings_from(postings, first);
		for (uint32 posting = first; posting < first + range.count; posting++)
		{
			uint32 *own = &fewest[posting_text(postings, posting)];

			/* Zero wraps round to the largest number. */
			*own = Min(*own - 1, range.count - 1) + 1;
		}
	}
	return fewest;
}
