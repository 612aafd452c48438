/*
 * Several word distributions, indexed by word, so that a prompt costs one lookup for each of its
 * words whatever the number and the size of the domains.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "uce/domains.h"
#include "util/count.h"
#include "util/logarithm.h"

/* Pooled smoothing: a word's share in the domain, and in all domains together. */
#define OWN_WEIGHT 0.7
#define POOL_WEIGHT 0.3

/* A word's value holds the place of its first posting, from 1, above the number of postings. */
Postings
find_postings(const DomainIndex *index, const WordCount *word)
{
	int64 value = word_table_get(&index->words, word->word, word->size);
	const Posting *begin = index->postings + (value >> 32);

	return (Postings){begin, begin + (uint32) value};
}

DomainIndex *
domain_index_build(const WordList *domains, int32 ndomains, MemoryContext context)
{
	DomainIndex *index = MemoryContextAllocZero(context, sizeof(DomainIndex));
	int64 npostings = 0;
	int64 next = 1;

	index->ndomains = ndomains;
	index->totals = MemoryContextAlloc(context, ndomains * sizeof(int64));
	for (int32 d = 0; d < ndomains; d++)
	{
		index->totals[d] = domains[d].total;
		index->grand_total = add_counts(index->grand_total, domains[d].total);
		npostings += domains[d].nwords;
	}
	Assert(npostings <= MAX_POSTINGS);
	index->postings = MemoryContextAlloc(context, (npostings + 1) * sizeof(Posting));

	/* First count each word's domains, then give it that many postings and fill them. */
	word_table_init(&index->words, context);
	for (int filling = 0; filling <= 1; filling++)
	{
		for (int32 d = 0; d < ndomains; d++)
		{
			for (int32 i = 0; i < domains[d].nwords; i++)
			{
				const WordCount *word = &domains[d].words[i];
				int64 *value = word_table_enter(&index->words, word->word, word->size);

				CHECK_FOR_INTERRUPTS();
				if (filling && *value >> 32 == 0)
				{
					next += *value;
					*value = (next - *value) << 32;
				}
				if (filling)
					index->postings[(*value >> 32) + (uint32) *value] = (Posting){word->count, d};
				++*value;
			}
		}
	}
	return index;
}

/* Each domain's UCE on the target. */
double *
domains_uce(const DomainIndex *index, WordList target)
{
	double *bits = palloc0(index->ndomains * sizeof(double));
	int32 *present = palloc0(index->ndomains * sizeof(int32));
	bool known = false;

	for (const WordCount *word = target.words; word < target.words + target.nwords; word++)
	{
		Postings postings = find_postings(index, word);
		double share = (double) word->count / (double) target.total;

		CHECK_FOR_INTERRUPTS();
		for (const Posting *posting = postings.begin; posting < postings.end; posting++)
		{
			bits[posting->domain] -= share * log2_ratio(posting->count, 1);
			present[posting->domain]++;
			known = true;
		}
	}
	if (!known)
		return NULL;
	for (int32 d = 0; d < index->ndomains; d++)
		bits[d] += log2_ratio(index->totals[d] + target.nwords - present[d], 1);
	return bits;
}

/* Each domain's bits for a word of the prompt, with pooled smoothing, over the known words. */
double *
domains_pooled_bits(const DomainIndex *index, WordList prompt)
{
	double *bits = palloc0(index->ndomains * sizeof(double));
	double pool_bits = 0;
	int64 known = 0;

	/* Every domain pays the pool's price for a word, less a rebate if it has the word itself. */
	for (const WordCount *word = prompt.words; word < prompt.words + prompt.nwords; word++)
	{
		Postings postings = find_postings(index, word);
		int64 pooled = 0;
		double floor_share;

		CHECK_FOR_INTERRUPTS();
		for (const Posting *posting = postings.begin; posting < postings.end; posting++)
			pooled += posting->count;
		if (pooled == 0)
			continue;

		known += word->count;
		floor_share = POOL_WEIGHT * (double) pooled / (double) index->grand_total;
		pool_bits -= (double) word->count * log2_portable(floor_share);
		for (const Posting *posting = postings.begin; posting < postings.end; posting++)
			bits[posting->domain] -=
				(double) word->count *
				log2_portable(1 + OWN_WEIGHT * posting_share(index, posting) / floor_share);
	}
	if (known == 0)
		return NULL;
	for (int32 d = 0; d < index->ndomains; d++)
		bits[d] = (pool_bits + bits[d]) / (double) known;
	return bits;
}
