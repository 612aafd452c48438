/*
 * What is private in one place of a row is private in all.
 *
 * A number or a password is often known only by the word before it. Without this pass it would
 * survive where the row repeats it, or where a chat's turn holds it without that word.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/redact/context.h"
#include "text/hash.h"

/* Shorter values recur by chance. The sizes from here on fit the bits of a word. */
#define MIN_SIZE 6
#define MAX_SIZE (MIN_SIZE + 63)
#define MIX_BITS 10

typedef struct Value
{
	uint64 hash;
	int32 kind;
} Value;

typedef struct Values
{
	Value *slots;
	uint64 mask;
	uint64 sizes[1 << MIX_BITS]; /* by a mix of the first bytes */
} Values;

static Value *
slot_of(const Values *values, uint64 hash)
{
	uint64 slot = hash >> 1;

	while (values->slots[slot & values->mask].hash != 0 &&
		   values->slots[slot & values->mask].hash != hash)
		slot++;
	return &values->slots[slot & values->mask];
}

static inline uint32
mix_of(const char *value)
{
	uint32 first;

	memcpy(&first, value, sizeof(first));
	return first * 0x9E3779B1U >> (32 - MIX_BITS);
}

/* Never 0, which marks an empty slot. */
static uint64
hash_value(const char *value, int32 size)
{
	return hash_64(value, size, 0) | 1;
}

static void
remember(Values *values, const Search *search)
{
	for (int32 i = 0; i < search->nspans; i++)
	{
		PrivateSpan span = search->spans[i];
		int32 size = span.end - span.start;
		uint64 hash;

		if (size < MIN_SIZE || size > MAX_SIZE)
			continue;
		hash = hash_value(search->text + span.start, size);
		*slot_of(values, hash) = (Value){hash, span.kind};
		values->sizes[mix_of(search->text + span.start)] |= UINT64CONST(1) << (size - MIN_SIZE);
	}
}

static void
find_at(const Values *values, Search *search, int32 at)
{
	for (uint64 sizes = values->sizes[mix_of(search->text + at)]; sizes != 0; sizes &= sizes - 1)
	{
		int32 end = at + MIN_SIZE + __builtin_ctzll(sizes);
		const Value *value;

		if (end > search->size)
			break;
		if (is_alnum(byte_at(search, end)))
			continue;
		value = slot_of(values, hash_value(search->text + at, end - at));
		if (value->hash != 0)
			search_add(search, at, end, value->kind);
	}
}

static void
find_values(const Values *values, Search *search)
{
	const char *text = search->text;
	int32 nknown = search->nspans;
	int32 at = 0;

	for (int32 i = 0; i <= nknown; i++)
	{
		int32 end =
			Min(i < nknown ? search->spans[i].start : search->size, search->size - MIN_SIZE + 1);

		for (; at < end; at++)
			if (unlikely(values->sizes[mix_of(text + at)] != 0) && starts_word(search, at))
			{
				CHECK_FOR_INTERRUPTS();
				find_at(values, search, at);
			}
		if (i < nknown)
			at = search->spans[i].end;
	}
}

/* Adds to each search the values that any of them found, and leaves their spans merged. */
void
search_repeats(Search *searches, int nsearches)
{
	Values *values;
	uint64 count = 0;

	for (int i = 0; i < nsearches; i++)
	{
		search_merge(&searches[i]);
		count += searches[i].nspans;
	}
	if (count == 0)
		return;
	values = palloc0(sizeof(Values));
	while (values->mask < 2 * count)
		values->mask = 2 * values->mask + 1;
	values->slots = palloc0((values->mask + 1) * sizeof(Value));
	for (int i = 0; i < nsearches; i++)
		remember(values, &searches[i]);
	for (int i = 0; i < nsearches; i++)
	{
		find_values(values, &searches[i]);
		search_merge(&searches[i]);
	}
}
