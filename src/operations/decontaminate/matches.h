/*
 * What a document shares with a benchmark.
 */
#ifndef CURATE_DECONTAMINATE_MATCHES_H
#define CURATE_DECONTAMINATE_MATCHES_H

#include "util/sort_hashes.h"

/* Numbers that are gathered with repeats. */
typedef struct NumberSet
{
	uint64 *items;
	size_t count;
	size_t capacity;
} NumberSet;

typedef struct Matches
{
	NumberSet texts; /* those that a match points to, which a shared preamble does not */
	double overlap;	 /* the best with any text */
	bool near_miss;	 /* did an overlap fail only for want of a telling word? */

	/* The words of the document, from first to before last, that show a match. Zero if none. */
	int32 first;
	int32 last;
} Matches;

/* Returns the place of a number among sorted ones, or -1. */
static inline int64
find_sorted(const uint64 *items, size_t count, uint64 number)
{
	size_t low = 0;

	for (; count > 1; count -= count / 2)
		low += items[low + count / 2] <= number ? count / 2 : 0;
	return count > 0 && items[low] == number ? (int64) low : -1;
}

/* Drops the repeats before it grows, so that they take no memory. */
static inline void
number_set_add(NumberSet *set, uint64 number)
{
	if (set->count == set->capacity)
	{
		set->count = sort_distinct(set->items, set->count);
		if (set->count >= set->capacity / 2)
		{
			set->capacity = Max(2 * set->capacity, 64);
			set->items = set->items ? repalloc_huge(set->items, set->capacity * sizeof(uint64))
									: palloc(set->capacity * sizeof(uint64));
		}
	}
	set->items[set->count++] = number;
}

#endif
