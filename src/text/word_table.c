/*
 * The word table: open addressing with linear probing, at most half full.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "text/hash.h"
#include "text/word_table.h"

#define INLINE_SIZE ((int32) sizeof(WordKey))
#define MIN_SLOTS 64
#define MAX_SLOTS (1 << 25)

/* Words are hashed this many at a time, and their slots fetched this many words ahead. */
#define BATCH_SIZE 256
#define FETCH_AHEAD 24

#define HUGE_PAGE_SIZE (2 * 1024 * 1024)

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

static inline size_t
home_slot(const WordTable *table, WordKey key)
{
	return (key.head * UINT64CONST(0x9E3779B97F4A7C15) +
			key.tail * UINT64CONST(0xC2B2AE3D27D4EB4F)) >>
		   table->shift;
}

static pg_noinline WordKey
long_key(const char *word, int32 size)
{
	return (WordKey){hash_64(word, size, 0) | 1, LONG_MARK};
}

static inline uint64
load_64(const char *bytes)
{
	uint64 value;

	memcpy(&value, bytes, sizeof(value));
	return value;
}

/* The key of a short word of the tokenizer's, after which 16 bytes can always be read. */
static inline WordKey
padded_key(const char *word, size_t size)
{
	static const uint8 ones_then_zeros[2 * INLINE_SIZE] = {255, 255, 255, 255, 255, 255, 255, 255,
														   255, 255, 255, 255, 255, 255, 255, 255};
	const char *mask = (const char *) ones_then_zeros + INLINE_SIZE - size;

	return (WordKey){load_64(word) & load_64(mask), load_64(word + 8) & load_64(mask + 8)};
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
	for (size_t i = home_slot(table, key);; i = (i + 1) & (table->nslots - 1))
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

/* Puts a word in a new table. The more frequent word gets the nearer slot, and is found sooner. */
static void
move_word(WordTable *table, WordSlot word)
{
	WordKey key = {word.key.head, is_long(word.key) ? LONG_MARK : word.key.tail};

	for (size_t i = home_slot(table, key); word.key.head != 0; i = (i + 1) & (table->nslots - 1))
	{
		WordSlot holder = table->slots[i];

		if (holder.key.head == 0 || holder.value < word.value)
		{
			table->slots[i] = word;
			word = holder;
		}
	}
}

static void
allocate_slots(WordTable *table, uint32 nslots)
{
	size_t size = nslots * sizeof(WordSlot);
	char *slots = MemoryContextAlloc(table->context, size);

#ifdef MADV_HUGEPAGE
	/* With small pages, nearly every rare word of a large table costs a page walk as well. */
	if (size >= 2 * HUGE_PAGE_SIZE)
		(void) madvise((void *) TYPEALIGN(HUGE_PAGE_SIZE, slots), size - HUGE_PAGE_SIZE,
					   MADV_HUGEPAGE);
#endif
	table->slots = memset(slots, 0, size);
	table->nslots = nslots;
	table->shift = 64 - pg_leftmost_one_pos32(nslots);
}

void
word_table_init(WordTable *table, MemoryContext context)
{
	*table = (WordTable){.context = context};
	allocate_slots(table, MIN_SLOTS);
}

/*
 * Makes room for nwords in all. Call it before adding another table's words in the order of its
 * slots, which would otherwise pile up at one end of this table.
 */
void
word_table_reserve(WordTable *table, size_t nwords)
{
	WordSlot *old = table->slots;
	uint32 nold = table->nslots;

	if (likely(2 * nwords <= nold) || nold == MAX_SLOTS)
		return;
	/* A table of middling size is likely to grow on, and cheap enough to skip a size. */
	if (nold >= 4096 && nold <= 131072)
		nwords = Max(nwords, 2 * (size_t) nold);
	allocate_slots(table, pg_nextpower2_32(Min(2 * nwords, MAX_SLOTS)));
	for (uint32 i = 0; i < nold; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (old[i].key.head != 0)
			move_word(table, old[i]);
	}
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

/* The keys of some words, and their home slots. */
typedef struct Batch
{
	const char *text;
	const WordSpan *spans;
	size_t count;
	WordKey keys[BATCH_SIZE];
	WordSlot *homes[BATCH_SIZE + FETCH_AHEAD];
} Batch;

/* Hashes a batch of words from the first on, and starts to fetch the first slots. */
static void
hash_batch(Batch *batch, const WordTable *table, const Words *words, int32 first)
{
	/* Copies, or the compiler reloads the fields after each store. */
	const WordTable local = *table;
	const char *text = batch->text = words->text;
	const WordSpan *spans = batch->spans = words->spans + first;
	size_t count = batch->count = Min(BATCH_SIZE, words->count - first);

	for (size_t i = 0; i < count; i++)
	{
		const char *word = text + (uint32) spans[i].start;
		uint32 size = spans[i].end - spans[i].start;
		WordKey key =
			likely(size <= INLINE_SIZE) ? padded_key(word, size) : long_key(word, (int32) size);

		batch->keys[i].head = key.head;
		batch->homes[i] = &local.slots[home_slot(&local, key)];
		batch->keys[i].tail = key.tail;
	}
	for (size_t i = 0; i < FETCH_AHEAD; i++)
	{
		batch->homes[count + i] = local.slots;
		__builtin_prefetch(batch->homes[i]);
	}
}

/*
 * Returns zero if word i is short and in its home slot. A long word never is, because its key lacks
 * its place. Also fetches a later word's slot, which may lie across two cache lines.
 */
static inline uint64
home_difference(const Batch *batch, size_t i)
{
	const WordSlot *home = batch->homes[i];

	__builtin_prefetch(&batch->homes[i + FETCH_AHEAD]->key);
	__builtin_prefetch(&batch->homes[i + FETCH_AHEAD]->value);
	return (home->key.head ^ batch->keys[i].head) | (home->key.tail ^ batch->keys[i].tail);
}

/* Adds one to the value of each word. */
void
word_table_count(WordTable *table, const Words *words)
{
	Batch batch;

	for (int32 first = 0; first < words->count; first += BATCH_SIZE)
	{
		size_t count = Min(BATCH_SIZE, words->count - first);

		word_table_reserve(table, table->nwords + count);
		hash_batch(&batch, table, words, first);
		for (size_t i = 0; i < count; i++)
		{
			WordSlot *slot = batch.homes[i];

			if (unlikely(home_difference(&batch, i) != 0))
				slot = enter_key(table, batch.keys[i], batch.text + batch.spans[i].start,
								 batch.spans[i].end - batch.spans[i].start);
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
	for (int32 first = 0; first < words->count; first += BATCH_SIZE)
	{
		uint32 *found = values + first;
		uint16 displaced[BATCH_SIZE];
		size_t ndisplaced = 0;

		/* Hits and empty slots come in no pattern, so only list the other words, without a branch.
		 */
		hash_batch(&batch, table, words, first);
		for (size_t i = 0; i < batch.count; i++)
		{
			found[i] = (uint32) batch.homes[i]->value;
			displaced[ndisplaced] = i;
			ndisplaced += (home_difference(&batch, i) != 0) & (batch.homes[i]->key.head != 0);
		}
		for (const uint16 *i = displaced; i < displaced + ndisplaced; i++)
			found[*i] =
				(uint32) find_slot(table, batch.keys[*i], batch.text + batch.spans[*i].start,
								   batch.spans[*i].end - batch.spans[*i].start)
					->value;
	}
	return values;
}
