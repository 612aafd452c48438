/*
 * The word table: open addressing with linear probing, at most half full.
 */
#include "postgres.h"

#include <sys/mman.h>

#include "miscadmin.h"
#include "port/pg_bitutils.h"
#include "text/hash.h"
#include "text/word_probe.h"

#define MIN_SLOTS 64
#define MAX_SLOTS (1 << 25)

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

static pg_noinline WordKey
long_key(const char *word, int32 size)
{
	return (WordKey){hash_64(word, size, 0) | 1, LONG_MARK};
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

/* Counts the bytes that are not zero, without a branch. */
static inline int32
used_bytes(uint64 bytes)
{
	const uint64 ones = UINT64CONST(0x0101010101010101);
	uint64 high_bits = ((bytes & 0x7F * ones) + 0x7F * ones) | bytes;

	return (int32) ((high_bits >> 7 & ones) * ones >> 56);
}

static inline WordCount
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
		entry.size = used_bytes(slot->key.head) + used_bytes(slot->key.tail);
	return entry;
}

static inline WordSlot *
next_slot(const WordTable *table, WordSlot *slot)
{
	return likely(slot + 1 < table->slots + table->nslots) ? slot + 1 : table->slots;
}

/* Returns the slot, from this one on, that holds a short word, or the first that is empty. */
static inline WordSlot *
find_short(const WordTable *table, WordKey key, WordSlot *slot)
{
	while (((slot->key.head ^ key.head) | (slot->key.tail ^ key.tail)) != 0 && slot->key.head != 0)
		slot = next_slot(table, slot);
	return slot;
}

/* Returns the slot that holds a word, or the empty slot where it would go. */
static WordSlot *
find_slot(const WordTable *table, WordKey key, const char *word, int32 size)
{
	WordSlot *slot = &table->slots[home_slot(table, key)];

	if (!is_long(key))
		return find_short(table, key, slot);
	for (; slot->key.head != 0; slot = next_slot(table, slot))
	{
		if (slot->key.head == key.head)
		{
			WordCount entry = slot_contents(table, slot);

			if (entry.size == size && memcmp(entry.word, word, size) == 0)
				break;
		}
	}
	return slot;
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

/* Puts a word in the empty slot that a search for it ended at. */
static void
fill_slot(WordTable *table, WordSlot *slot, WordKey key, const char *word, int32 size)
{
	check_word_limits(table->nwords + 1, 0);
	if (is_long(key))
		key.tail |= (store_long_word(table, word, size) + 1) << 8;
	slot->key = key;
	table->nwords++;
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
	table->shift = 32 - pg_leftmost_one_pos32(nslots);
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
	WordKey key = exact_key(word, size);
	WordSlot *slot;

	word_table_reserve(table, table->nwords + 1);
	slot = find_slot(table, key, word, size);
	if (slot->key.head == 0)
		fill_slot(table, slot, key, word, size);
	return &slot->value;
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
	WordCount *entries = palloc((table->nwords + 1) * sizeof(WordCount));
	WordCount *entry = entries;

	/* Empty slots come in no pattern, so write each, and step on only after a word. */
	for (const WordSlot *slot = table->slots; slot < table->slots + table->nslots; slot++)
	{
		CHECK_FOR_INTERRUPTS();
		*entry = slot_contents(table, slot);
		entry += slot->key.head != 0;
	}
	return entries;
}

/* Finds a word that its home slot did not settle, or the empty slot where it would go. */
static inline WordSlot *
find_unsettled(const WordTable *table, const char *text, WordSpan span, uint32 home, WordKey *key)
{
	const char *word = text + span.start;
	int32 size = span.end - span.start;

	if (unlikely(size > INLINE_SIZE))
	{
		*key = long_key(word, size);
		return find_slot(table, *key, word, size);
	}
	*key = padded_key(word, size);
	return find_short(table, *key, slot_at(table->slots, home));
}

/* Adds one to the value of each word. */
void
word_table_count(WordTable *table, const Words *words)
{
	for (int32 first = 0; first < words->count; first += PROBE_BATCH)
	{
		const WordSpan *spans = words->spans + first;
		int32 count = Min(PROBE_BATCH, words->count - first);
		WordSlot *slots;
		Probes probes;

		word_table_reserve(table, table->nwords + count);
		probe_words(table, words->text, spans, count, false, &probes);

		/* Count every word in its home slot, and then move the few that belong elsewhere. */
		slots = table->slots;
		for (int32 i = 0; i < probes.nunsettled; i++)
			__builtin_prefetch((char *) slots + probes.homes[probes.unsettled[i]] + 64);
#pragma GCC unroll 4
		for (int32 i = 0; i < count; i++)
			slot_at(slots, probes.homes[i])->value++;
		for (const uint16 *i = probes.unsettled; i < probes.unsettled + probes.nunsettled; i++)
		{
			WordSpan span = spans[*i];
			WordKey key;
			WordSlot *slot = find_unsettled(table, words->text, span, probes.homes[*i], &key);

			if (slot->key.head == 0)
				fill_slot(table, slot, key, words->text + span.start, span.end - span.start);
			slot_at(slots, probes.homes[*i])->value--;
			slot->value++;
		}
	}
}

/* Probes a batch in a table that will not change, and prefetches where the searches go on. */
static pg_attribute_always_inline void
probe_to_read(const WordTable *table, const char *text, const WordSpan *spans, int32 count,
			  Probes *probes)
{
	const char *slots = (const char *) table->slots;

	probe_words(table, text, spans, count, true, probes);
	for (int32 i = 0; i < probes->nunsettled; i++)
		__builtin_prefetch(slots + probes->homes[probes->unsettled[i]] + 64);
}

/* Returns each word's value, zero if it is absent, in an array that lasts until the next call. */
const uint32 *
word_table_lookup(const WordTable *table, const Words *words)
{
	static Scratch scratch;
	WordSlot *slots = table->slots;
	uint32 *values;

	scratch_trim(&scratch);
	values = scratch_reserve(&scratch, (words->count + 1) * sizeof(uint32));
	for (int32 first = 0; first < words->count; first += PROBE_BATCH)
	{
		const WordSpan *spans = words->spans + first;
		int32 count = Min(PROBE_BATCH, words->count - first);
		uint32 *found = values + first;
		Probes probes;
		WordKey key;

		probe_to_read(table, words->text, spans, count, &probes);
#pragma GCC unroll 4
		for (int32 i = 0; i < count; i++)
			found[i] = (uint32) slot_at(slots, probes.homes[i])->value;
		for (const uint16 *i = probes.unsettled; i < probes.unsettled + probes.nunsettled; i++)
			found[*i] =
				(uint32) find_unsettled(table, words->text, spans[*i], probes.homes[*i], &key)
					->value;
	}
	return values;
}

/* Adds one to the count that each word's value names, which for an absent word is the first. */
void
word_table_tally(const WordTable *table, const Words *words, int64 *restrict counts)
{
	WordSlot *slots = table->slots;

	for (int32 first = 0; first < words->count; first += PROBE_BATCH)
	{
		const WordSpan *spans = words->spans + first;
		int32 count = Min(PROBE_BATCH, words->count - first);
		Probes probes;
		WordKey key;

		probe_to_read(table, words->text, spans, count, &probes);
#pragma GCC unroll 4
		for (int32 i = 0; i < count; i++)
			counts[slot_at(slots, probes.homes[i])->value]++;
		for (const uint16 *i = probes.unsettled; i < probes.unsettled + probes.nunsettled; i++)
		{
			counts[slot_at(slots, probes.homes[*i])->value]--;
			counts[find_unsettled(table, words->text, spans[*i], probes.homes[*i], &key)->value]++;
		}
	}
}
