/*
 * Scratch space that lives as long as the backend, so that a row costs no allocation.
 */
#ifndef CURATE_SCRATCH_H
#define CURATE_SCRATCH_H

#include "utils/memutils.h"

typedef struct Scratch
{
	void *data;
	size_t capacity;
} Scratch;

/* Makes room for size bytes, keeping the contents. */
static inline void *
scratch_reserve(Scratch *scratch, size_t size)
{
	if (unlikely(size > scratch->capacity))
	{
		size_t capacity = size + size / 2;

		scratch->data = scratch->data ? repalloc_huge(scratch->data, capacity)
									  : MemoryContextAllocHuge(TopMemoryContext, capacity);
		scratch->capacity = capacity;
	}
	return scratch->data;
}

/* Gives back the memory that one unusual text took. */
static inline void
scratch_trim(Scratch *scratch)
{
	if (unlikely(scratch->capacity > 1024 * 1024))
	{
		pfree(scratch->data);
		*scratch = (Scratch){0};
	}
}

#endif
