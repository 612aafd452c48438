/*
 * Exact order statistics by radix selection.
 *
 * A loss is held as bits that sort as the numbers do. So six sequential passes, each of which
 * counts one digit among the losses that share the digits found so far, find any position without
 * sorting. The passes leave the file as soon as those losses fit in memory.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "util/quantile.h"
#include "utils/memutils.h"

#define DIGIT_BITS 11
#define NDIGITS (1 << DIGIT_BITS)
#define FIRST_SHIFT (5 * DIGIT_BITS)
#define SIGN_BIT (UINT64CONST(1) << 63)

/* One pass of a selection. */
typedef struct Pass
{
	LossPool *pool;
	uint64 prefix;
	uint64 prefix_mask;
	int shift;
	int64 counts[NDIGITS];
} Pass;

void
loss_pool_init(LossPool *pool)
{
	*pool = (LossPool){.context = CurrentMemoryContext, .capacity = 64};
	pool->buffer = palloc(pool->capacity * sizeof(uint64));
}

/* Empties the pool, for further use. */
void
loss_pool_clear(LossPool *pool)
{
	if (pool->file != NULL)
		BufFileClose(pool->file);
	pool->file = NULL;
	pool->buffered = 0;
	pool->count = 0;
}

void
loss_pool_free(LossPool *pool)
{
	loss_pool_clear(pool);
	pfree(pool->buffer);
}

static void
spill(LossPool *pool)
{
	MemoryContext caller = MemoryContextSwitchTo(pool->context);

	if (pool->file == NULL)
		pool->file = BufFileCreateTemp(false);
	BufFileWrite(pool->file, pool->buffer, pool->buffered * sizeof(uint64));
	pool->buffered = 0;
	MemoryContextSwitchTo(caller);
}

/* Adds a finite number. */
void
loss_pool_add(LossPool *pool, double loss)
{
	uint64 bits;

	if (unlikely(pool->buffered == pool->capacity))
	{
		size_t doubled = 2 * pool->capacity * sizeof(uint64);

		if (doubled > Min((size_t) work_mem * 1024, MaxAllocSize))
			spill(pool);
		else
		{
			pool->buffer = repalloc(pool->buffer, doubled);
			pool->capacity *= 2;
		}
	}
	/* Minus zero would sort apart from zero. */
	loss = loss == 0 ? 0 : loss;
	memcpy(&bits, &loss, sizeof(bits));
	pool->buffer[pool->buffered++] = bits & SIGN_BIT ? ~bits : bits | SIGN_BIT;
	pool->count++;
}

static inline bool
has_prefix(const Pass *pass, uint64 value)
{
	return (value & pass->prefix_mask) == pass->prefix;
}

static void
count_digits(Pass *pass, const uint64 *values, size_t count)
{
	CHECK_FOR_INTERRUPTS();
	for (size_t i = 0; i < count; i++)
		if (has_prefix(pass, values[i]))
			pass->counts[values[i] >> pass->shift & (NDIGITS - 1)]++;
}

/* Puts the losses that have the digits found so far in the buffer, which must have room. */
static void
buffer_matches(Pass *pass, const uint64 *values, size_t count)
{
	LossPool *pool = pass->pool;

	CHECK_FOR_INTERRUPTS();
	for (size_t i = 0; i < count; i++)
		if (has_prefix(pass, values[i]))
			pool->buffer[pool->buffered++] = values[i];
}

/* Hands the whole file to a function, a block at a time. */
static void
read_file(Pass *pass, void (*visit)(Pass *, const uint64 *, size_t))
{
	BufFile *file = pass->pool->file;
	uint64 block[BLCKSZ / sizeof(uint64)];
	size_t bytes;

	if (BufFileSeek(file, 0, 0, SEEK_SET) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not rewind temporary file"));
	while ((bytes = BufFileRead(file, block, sizeof(block))) > 0)
		visit(pass, block, bytes / sizeof(uint64));
}

/* Returns the loss at a position, from 0, in ascending order. Add no more until it is cleared. */
double
loss_pool_at(LossPool *pool, int64 position)
{
	Pass pass;
	bool in_file = pool->file != NULL;
	uint64 bits;
	double loss;

	Assert(position >= 0 && position < pool->count);
	if (in_file)
		spill(pool);

	pass.pool = pool;
	pass.prefix = pass.prefix_mask = 0;
	for (pass.shift = FIRST_SHIFT; pass.shift >= 0; pass.shift -= DIGIT_BITS)
	{
		uint64 digit = 0;

		memset(pass.counts, 0, sizeof(pass.counts));
		if (in_file)
			read_file(&pass, count_digits);
		else
			count_digits(&pass, pool->buffer, pool->buffered);
		while (position >= pass.counts[digit])
			position -= pass.counts[digit++];
		pass.prefix |= digit << pass.shift;
		pass.prefix_mask |= (uint64) (NDIGITS - 1) << pass.shift;
		if (in_file && (size_t) pass.counts[digit] <= pool->capacity)
		{
			read_file(&pass, buffer_matches);
			in_file = false;
		}
	}

	/* Beside a file, the buffer holds only copies. */
	if (pool->file != NULL)
		pool->buffered = 0;
	bits = pass.prefix & SIGN_BIT ? pass.prefix ^ SIGN_BIT : ~pass.prefix;
	memcpy(&loss, &bits, sizeof(loss));
	return loss;
}
