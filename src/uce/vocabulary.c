/*
 * A target's words, numbered, and texts as counts of those numbers.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "uce/vocabulary.h"

/* Up to this size a table is kept a quarter full, so that absent words rarely meet a neighbour. */
#define SPARSE_WORDS 1000000

void
vocabulary_init(Vocabulary *vocabulary, Tokenizer tokenizer, const WordCount *words, int32 nwords,
				MemoryContext context)
{
	/* The most frequent words go in first, and so get their home slots. */
	static const int64 tiers[] = {PG_INT64_MAX, 256, 16, 2, 0};

	vocabulary->tokenizer = tokenizer;
	vocabulary->nwords = nwords;
	word_table_init(&vocabulary->ids, context);
	word_table_reserve(&vocabulary->ids, nwords <= SPARSE_WORDS ? 2 * nwords : nwords);
	for (int tier = 1; tier < (int) lengthof(tiers); tier++)
	{
		for (int32 i = 0; i < nwords; i++)
		{
			CHECK_FOR_INTERRUPTS();
			if (words[i].count <= tiers[tier - 1] && words[i].count > tiers[tier])
				*word_table_enter(&vocabulary->ids, words[i].word, words[i].size) = i + 1;
		}
	}
}

/* Adds a text's words to the counts, and returns how many it has. */
int64
vocabulary_count(const Vocabulary *vocabulary, const char *text, size_t size, int64 *counts_by_id)
{
	return vocabulary_count_first(vocabulary, text, size, PG_INT64_MAX, counts_by_id);
}

/* The same, for no more than the first so many words. */
int64
vocabulary_count_first(const Vocabulary *vocabulary, const char *text, size_t size, int64 most,
					   int64 *counts_by_id)
{
	WordReader reader = read_words(vocabulary->tokenizer, text, size);
	int64 total = 0;

	while (total < most && next_words(&reader))
	{
		Words words = reader.words;

		words.count = (int32) Min(words.count, most - total);
		word_table_tally(&vocabulary->ids, &words, counts_by_id);
		total += words.count;
	}
	return total;
}

/* Makes an empty bag for a vocabulary of up to nwords. */
void
bag_init(Bag *bag, int32 nwords)
{
	*bag = (Bag){.ids = palloc((nwords + 1) * sizeof(uint32)),
				 .times = palloc0((nwords + 1) * sizeof(uint32))};
	bag_clear(bag);
}

void
bag_clear(Bag *bag)
{
	for (int32 i = 0; i < bag->ndistinct; i++)
		bag->times[bag->ids[i]] = 0;
	bag->size = bag->ndistinct = 0;
	/* Id 0 looks as if it had been seen, so it is never listed. */
	bag->times[0] = 1;
}

void
bag_add(Bag *bag, const uint32 *ids, int32 count)
{
	uint32 *times = bag->times;
	uint32 *next = bag->ids + bag->ndistinct;

	/* Whether a word is new cannot be predicted, so write it always and step on only then. */
	for (int32 i = 0; i < count; i++)
	{
		uint32 id = ids[i];

		*next = id;
		next += times[id]++ == 0;
	}
	bag->ndistinct = (int32) (next - bag->ids);
	bag->size += count;
}

void
bag_merge(Bag *bag, const Bag *other)
{
	for (int32 i = 0; i < other->ndistinct; i++)
	{
		uint32 id = other->ids[i];

		bag->ids[bag->ndistinct] = id;
		bag->ndistinct += bag->times[id] == 0;
		bag->times[id] += other->times[id];
	}
	bag->size += other->size;
}
