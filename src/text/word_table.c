/*
 * The word table: open addressing with linear probing, at most half full.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "text/hash.h"
#include "text/word_table.h"

#define INLINE_SIZE ((int32) sizeof(WordKey))
#define MIN_SLOTS 64
#define MAX_SLOTS (1 << 25)

/* Slots fetched ahead of their use. */
#define BATCH_SIZE 64

/*
 * A long word's key has its hash in head, and in tail its place in the arena, from 1, above
 * this byte, which UTF-8 never holds. The arena has the word's size and then its bytes.
 */
#define LONG_MARK 0xFF

void
check_word_limits(size_t nwords, size_t bytes)
{
	if (nwords > MAX_DISTINCT_WORDS || bytes > (size_t) MAX_WORDS_MB * 1024 * 1024)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("vocabulary is too large"),
				errdetail("The limits are %d distinct words and %d MB in text form.",
						  MAX_DISTINCT_WORDS, MAX_WORDS_MB),
				errhint("Use curate.imprint_agg, whose size depends on the target alone."));
}

static inline bool
is_long(WordKey key)
{
	return (key.tail & 0xFF) == LONG_MARK;
}

static inline uint32
home_slot(const WordTable *table, WordKey key)
{
	uint64 hash = key.head ^ key.tail * UINT64CONST(0xC2B2AE3D27D4EB4F);

	hash = (hash ^ hash >> 32) * UINT64CONST(0x9E3779B97F4A7C15);
	return (uint32) ((hash >> 32) * table->nslots >> 32);
}

static pg_noinline WordKey
long_key(const char *word, int32 size)
{
	return (WordKey){hash_64(word, size, 0) | 1, LONG_MARK};
}

/* The key of a word of the tokenizer's, after which 16 bytes can always be read. */
static inline WordKey
padded_key(const char *word, int32 size)
{
	static const uint8 ones_then_zeros[2 * INLINE_SIZE] = {255, 255, 255, 255, 255, 255, 255, 255,
														   255, 255, 255, 255, 255, 255, 255, 255};
	WordKey key;
	WordKey mask;

	if (unlikely(size > INLINE_SIZE))
		return long_key(word, size);
	memcpy(&key, word, INLINE_SIZE);
	memcpy(&mask, ones_then_zeros + INLINE_SIZE - size, INLINE_SIZE);
	return (WordKey){key.head & mask.head, key.tail & mask.tail};
}

static WordKey
exact_key(const char *word, int32 size)
{
	WordKey key = {0};

	if (size > INLINE_SIZE)
		return long_key(word, size);
	memcpy(&key, word, size);
	return key;
}

static WordCount
slot_contents(const WordTable *table, const WordSlot *slot)
{
	WordCount entry = {.word = (const char *) &slot->key, .count = slot->value};

	if (is_long(slot->key))
	{
		const char *stored = table->arena + (slot->key.tail >> 8) - 1;

		memcpy(&entry.size, stored, sizeof(int32));
		entry.word = stored + sizeof(int32);
	}
	else
		entry.size = (int32) strnlen(entry.word, INLINE_SIZE);
	return entry;
}

/* Returns the slot that holds a word, or the empty slot where it would go. */
static WordSlot *
find_slot(const WordTable *table, WordKey key, const char *word, int32 size)
{
	for (uint32 i = home_slot(table, key);; i = (i + 1) & (table->nslots - 1))
	{
		WordSlot *slot = &table->slots[i];

		if (slot->key.head == 0)
			return slot;
		if (slot->key.head != key.head)
			continue;
		if (is_long(key))
		{
			WordCount entry = slot_contents(table, slot);

			if (entry.size == size && memcmp(entry.word, word, size) == 0)
				return slot;
		}
		else if (slot->key.tail == key.tail)
			return slot;
	}
}

/* Copies a long word to the arena, and returns its place. */
static uint64
store_long_word(WordTable *table, const char *word, int32 size)
{
	size_t place = table->arena_size;
	size_t needed = place + sizeof(int32) + size;

	check_word_limits(0, needed);
	if (needed > table->arena_capacity)
	{
		table->arena = table->arena ? repalloc(table->arena, 2 * needed)
									: MemoryContextAlloc(table->context, 2 * needed);
		table->arena_capacity = 2 * needed;
	}
	memcpy(table->arena + place, &size, sizeof(int32));
	memcpy(table->arena + place + sizeof(int32), word, size);
	table->arena_size = needed;
	return place;
}

/* Finds or adds a word. The caller has made room. */
static WordSlot *
enter_key(WordTable *table, WordKey key, const char *word, int32 size)
{
	WordSlot *slot = find_slot(table, key, word, size);

	if (slot->key.head == 0)
	{
		check_word_limits(table->nwords + 1, 0);
		if (is_long(key))
			key.tail |= (store_long_word(table, word, size) + 1) << 8;
		slot->key = key;
		table->nwords++;
	}
	return slot;
}

/* Moves the words that have at least the value low and less than high to their new slots. */
static void
move_slots(WordTable *table, const WordSlot *old, uint32 nold, uint64 low, uint64 high)
{
	for (const WordSlot *slot = old; slot < old + nold; slot++)
	{
		WordKey key = {slot->key.head, is_long(slot->key) ? LONG_MARK : slot->key.tail};
		uint32 i;

		CHECK_FOR_INTERRUPTS();
		if (key.head == 0 || (uint64) slot->value < low || (uint64) slot->value >= high)
			continue;
		for (i = home_slot(table, key); table->slots[i].key.head != 0;)
			i = (i + 1) & (table->nslots - 1);
		table->slots[i] = *slot;
	}
}

void
word_table_init(WordTable *table, MemoryContext context)
{
	*table = (WordTable){.context = context, .nslots = MIN_SLOTS};
	table->slots = MemoryContextAllocZero(context, MIN_SLOTS * sizeof(WordSlot));
}

/*
 * Makes room for nwords in all. Call it before adding another table's words in the order of its
 * slots, which would otherwise pile up at one end of this table.
 */
void
word_table_reserve(WordTable *table, size_t nwords)
{
	const uint64 frequent = 4;
	WordSlot *old = table->slots;
	uint32 nold = table->nslots;
	uint32 nslots;

	if (likely(2 * nwords <= nold) || nold == MAX_SLOTS)
		return;
	nslots = pg_nextpower2_32(Min(2 * nwords, MAX_SLOTS));
	table->slots = MemoryContextAllocZero(table->context, nslots * sizeof(WordSlot));
	table->nslots = nslots;

	/* Frequent words move first, so that they get their home slots and are found at once. */
	move_slots(table, old, nold, frequent, PG_UINT64_MAX);
	move_slots(table, old, nold, 0, frequent);
	pfree(old);
}

/* Returns a word's value, which starts at zero. The pointer lasts until the next change. */
int64 *
word_table_enter(WordTable *table, const char *word, int32 size)
{
	word_table_reserve(table, table->nwords + 1);
	return &enter_key(table, exact_key(word, size), word, size)->value;
}

/* Returns a word's value, or zero. */
int64
word_table_get(const WordTable *table, const char *word, int32 size)
{
	return find_slot(table, exact_key(word, size), word, size)->value;
}

/* Lists the words in no order. They point into the table. */
WordCount *
word_table_list(const WordTable *table)
{
	WordCount *entries = palloc(table->nwords * sizeof(WordCount));
	WordCount *entry = entries;

	for (const WordSlot *slot = table->slots; slot < table->slots + table->nslots; slot++)
	{
		CHECK_FOR_INTERRUPTS();
		if (slot->key.head != 0)
			*entry++ = slot_contents(table, slot);
	}
	return entries;
}

/* The keys of some words, and their home slots, which are on their way into the cache. */
typedef struct Batch
{
	WordKey keys[BATCH_SIZE];
	WordSlot *homes[BATCH_SIZE];
} Batch;

static pg_attribute_always_inline void
fetch_batch(Batch *batch, const WordTable *table, const char *text, const WordSpan *spans,
			int count)
{
	/* A copy, or the compiler reloads the fields after each store. */
	const WordTable local = *table;

	for (int i = 0; i < count; i++)
	{
		WordKey key = padded_key(text + spans[i].start, spans[i].end - spans[i].start);

		batch->keys[i] = key;
		batch->homes[i] = &local.slots[home_slot(&local, key)];
		__builtin_prefetch(batch->homes[i]);
	}
}

/* Zero if the slot holds this short word. A long word never matches, for lack of its place. */
static inline uint64
key_difference(const WordSlot *slot, WordKey key)
{
	return (slot->key.head ^ key.head) | (slot->key.tail ^ key.tail);
}

/* Adds one to the value of each word. */
void
word_table_count(WordTable *table, const Words *words)
{
	Batch batch;

	for (int32 done = 0; done < words->count; done += BATCH_SIZE)
	{
		const WordSpan *spans = words->spans + done;
		int count = Min(BATCH_SIZE, words->count - done);

		word_table_reserve(table, table->nwords + count);
		fetch_batch(&batch, table, words->text, spans, count);
		for (int i = 0; i < count; i++)
		{
			WordSlot *slot = batch.homes[i];

			if (unlikely(key_difference(slot, batch.keys[i]) != 0))
				slot = enter_key(table, batch.keys[i], words->text + spans[i].start,
								 spans[i].end - spans[i].start);
			slot->value++;
		}
	}
}

/* Returns each word's value, zero if it is absent, in an array that lasts until the next call. */
const uint32 *
word_table_lookup(const WordTable *table, const Words *words)
{
	static Scratch scratch;
	uint32 *values;
	Batch batch;

	scratch_trim(&scratch);
	values = scratch_reserve(&scratch, (words->count + 1) * sizeof(uint32));
	for (int32 done = 0; done < words->count; done += BATCH_SIZE)
	{
		const WordSpan *spans = words->spans + done;
		int count = Min(BATCH_SIZE, words->count - done);

		fetch_batch(&batch, table, words->text, spans, count);
		for (int i = 0; i < count; i++)
		{
			const WordSlot *slot = batch.homes[i];

			/* One branch serves both a hit and an empty slot, which come in no pattern. */
			if (unlikely(Min(key_difference(slot, batch.keys[i]), slot->key.head) != 0))
				slot = find_slot(table, batch.keys[i], words->text + spans[i].start,
								 spans[i].end - spans[i].start);
			values[done + i] = (uint32) slot->value;
		}
	}
	return values;
}
