/*
 * How a text opens and ends. Texts that are similar only by a long opening, as chats with one
 * system prompt are, may be no duplicates to the user, who should hear of them.
 */
#ifndef CURATE_DEDUP_ENDS_H
#define CURATE_DEDUP_ENDS_H

#include "port/pg_bitutils.h"
#include "text/word_hashes.h"

#define OPENING_WORDS 30
#define ENDING_WORDS 8

/* All zeros for a text that is too short to have both. */
typedef struct Ends
{
	uint64 opening; /* its hash */
	uint64 ending;	/* a bit for each of its 2-grams */
} Ends;

static inline Ends
find_ends(WordHashes words)
{
	Ends ends = {0};

	if (words.count < OPENING_WORDS + ENDING_WORDS)
		return ends;
	ends.opening = run_hash(words.items, OPENING_WORDS);
	for (int32 i = words.count - ENDING_WORDS; i + 1 < words.count; i++)
		ends.ending |= UINT64CONST(1) << (run_hash(words.items + i, 2) >> 58);
	return ends;
}

static inline bool
share_only_opening(Ends a, Ends b)
{
	return a.opening == b.opening &&
		   3 * pg_popcount64(a.ending & b.ending) < pg_popcount64(a.ending | b.ending);
}

#endif
