/*
 * Exact order statistics of any number of losses, in bounded memory.
 */
#ifndef CURATE_QUANTILE_H
#define CURATE_QUANTILE_H

#include "storage/buffile.h"

/* Losses, in a buffer of up to work_mem and beyond that in a temporary file. */
typedef struct LossPool
{
	MemoryContext context;
	int64 count;
	uint64 *buffer;
	size_t buffered;
	size_t capacity;
	BufFile *file;
} LossPool;

extern void loss_pool_init(LossPool *pool);
extern void loss_pool_add(LossPool *pool, double loss);
extern double loss_pool_at(LossPool *pool, int64 position);
extern void loss_pool_clear(LossPool *pool);
extern void loss_pool_free(LossPool *pool);

#endif
