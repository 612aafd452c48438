/*
 * Which texts hold each of many hashes: an index that is built once and then only read.
 *
 * A posting is one number, with a hash above and a text below. The postings are sorted, so those
 * of one hash lie together, and a directory by the hash's highest bits says where to look. That
 * takes ten bytes a posting, and builds several times faster than a hash table of lists.
 */
#ifndef CURATE_DECONTAMINATE_POSTINGS_H
#define CURATE_DECONTAMINATE_POSTINGS_H

typedef struct Postings
{
	uint64 hash_mask; /* the bits of a posting that are not the text */
	int bucket_shift;
	uint32 *starts; /* of each bucket, and of one more */
	uint64 *items;
	uint32 count;
} Postings;

/* The postings of one hash, in order of their texts. The first also stands for the hash. */
typedef struct PostingRange
{
	uint32 first;
	uint32 count;
} PostingRange;

typedef struct PostingsBuilder PostingsBuilder;

/* Calls postings_add() for each posting. It runs twice, and must add the same both times. */
typedef void (*ListPostings)(PostingsBuilder *builder, void *state);

extern void postings_add(PostingsBuilder *builder, uint64 hash, int32 text);
extern Postings postings_build(size_t expected, int32 ntexts, ListPostings list, void *state);
extern PostingRange postings_find(const Postings *postings, uint64 hash);
extern PostingRange postings_from(const Postings *postings, uint32 first);
extern int32 postings_find_text(const Postings *postings, PostingRange range, int32 text);
extern uint32 postings_count_hashes(const Postings *postings);
extern uint32 *postings_fewest_holders(const Postings *postings, int32 ntexts);

/*
 * Starts to fetch what postings_find() will read for each of some hashes. GCC finds that a function
 * of prefetches does nothing, and drops its calls unless it is inlined first.
 */
static pg_attribute_always_inline void
postings_prefetch(const Postings *postings, const uint64 *hashes, int count)
{
	for (int i = 0; i < count; i++)
		__builtin_prefetch(postings->starts + (hashes[i] >> postings->bucket_shift));
	for (int i = 0; i < count; i++)
		__builtin_prefetch(postings->items + postings->starts[hashes[i] >> postings->bucket_shift]);
}

static inline int32
posting_text(const Postings *postings, uint32 posting)
{
	return (int32) (postings->items[posting] & ~postings->hash_mask);
}

#endif
