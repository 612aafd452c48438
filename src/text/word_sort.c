/*
 * Putting words in byte order: a radix sort from the first byte on, because a small corpus has a
 * new word for every few that it counts, and a comparison sort would take longer than the counting.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "text/word_sort.h"

/* Fewer words than this, and words that agree for longer than this, are sorted by comparison. */
#define FEW_WORDS 24
#define MAX_DEPTH 32

int
compare_words(const WordCount *a, const WordCount *b)
{
	int order = memcmp(a->word, b->word, Min(a->size, b->size));

	return order != 0 ? order : a->size - b->size;
}

static inline int
compare_items(const SortedWord *a, const SortedWord *b)
{
	if (likely(a->bytes != b->bytes))
		return a->bytes < b->bytes ? -1 : 1;
	return compare_words(a->word, b->word);
}

#define ST_SORT comparison_sort
#define ST_ELEMENT_TYPE SortedWord
#define ST_COMPARE compare_items
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

static void
insertion_sort(SortedWord *items, size_t count)
{
	for (size_t i = 1; i < count; i++)
	{
		SortedWord item = items[i];
		size_t place = i;

		for (; place > 0 && compare_items(&item, &items[place - 1]) < 0; place--)
			items[place] = items[place - 1];
		items[place] = item;
	}
}

/* Takes the eight bytes from depth on, with zeros after a word's end. */
static void
load_bytes(SortedWord *items, size_t count, int depth)
{
	for (SortedWord *item = items; item < items + count; item++)
	{
		int32 left = item->word->size - depth;
		uint64 bytes = 0;

		CHECK_FOR_INTERRUPTS();
		if (left > 0)
			memcpy(&bytes, item->word->word + depth, Min(left, (int32) sizeof(bytes)));
		item->bytes = pg_ntoh64(bytes);
	}
}

/* Sorts words that agree in their first depth bytes. */
static void
radix_sort(SortedWord *items, SortedWord *spare, size_t count, int depth)
{
	int shift = 56 - 8 * (depth % 8);
	uint32 ends[256];
	uint32 start = 0;
	uint64 present[4] = {0};
	uint8 bytes[256];
	int nbytes = 0;

	if (depth % 8 == 0)
		load_bytes(items, count, depth);
	if (count < FEW_WORDS || depth == MAX_DEPTH)
	{
		(count < FEW_WORDS ? insertion_sort : comparison_sort)(items, count);
		return;
	}

	CHECK_FOR_INTERRUPTS();
	memset(ends, 0, sizeof(ends));
	for (size_t i = 0; i < count; i++)
	{
		int byte = (uint8) (items[i].bytes >> shift);

		ends[byte]++;
		present[byte / 64] |= UINT64CONST(1) << byte % 64;
	}
	/* Most bytes do not occur, and a small bucket should not pay for all 256. */
	for (int part = 0; part < 4; part++)
		for (uint64 bits = present[part]; bits != 0; bits &= bits - 1)
			bytes[nbytes++] = 64 * part + __builtin_ctzll(bits);
	for (const uint8 *byte = bytes; byte < bytes + nbytes; byte++)
	{
		start += ends[*byte];
		ends[*byte] = start - ends[*byte];
	}
	for (size_t i = 0; i < count; i++)
		spare[ends[(uint8) (items[i].bytes >> shift)]++] = items[i];
	memcpy(items, spare, count * sizeof(SortedWord));

	/* A zero byte is the end of a word, so its bucket holds only copies of one word. */
	start = 0;
	for (const uint8 *byte = bytes; byte < bytes + nbytes; start = ends[*byte++])
		if (*byte != 0 && ends[*byte] - start > 1)
			radix_sort(items + start, spare, ends[*byte] - start, depth + 1);
}

SortedWord *
sort_words(const WordCount *words, size_t nwords)
{
	SortedWord *items = palloc(nwords * sizeof(SortedWord));
	SortedWord *spare = palloc(nwords * sizeof(SortedWord));

	for (size_t i = 0; i < nwords; i++)
		items[i].word = &words[i];
	radix_sort(items, spare, nwords, 0);
	pfree(spare);
	return items;
}
