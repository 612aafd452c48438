/*
 * What the priced method does with one document, wherever that document lives.
 */
#ifndef CURATE_UCE_FILTER_PRICING_H
#define CURATE_UCE_FILTER_PRICING_H

#include "operations/uce_filter/price_list.h"
#include "operations/uce_filter/verdict.h"

/* A sample takes this many bytes of a text at most, and a block for each so many of them. */
#define SAMPLE_TEXT_BYTES (256 * 1024)
#define SAMPLE_BLOCK_BYTES 32

/* A row counts for this many bytes more than its text, so that short rows make no huge sample. */
#define SAMPLE_ROW_BYTES 128

/* A price list, ready to be applied. */
typedef struct Pricer
{
	PriceList list;
	Vocabulary vocabulary;
	uint32 *prices; /* by id */
} Pricer;

typedef struct ScoredUnit
{
	float level;
	int32 line; /* its first */
	int32 words;
	bool bound;	  /* would a cut before it damage the document? */
	int64 weight; /* its share of the document's cost, or else its words */
} ScoredUnit;

/* A document's units with their levels, from which a cut makes its verdict without the text. */
typedef struct ScoredDocument
{
	const Hash128 *text_hash;
	uint64 group;
	int64 cost;
	int32 nlines;
	int32 nunits;
	ScoredUnit *units;
} ScoredDocument;

extern Pricer *pricer_prepare(Bytes list);
extern int32 pricer_tally_words(const Pricer *pricer);

extern void pricer_write_sample(Pricer *pricer, const Document *document, StringInfo output);
extern void pricer_write_scores(Pricer *pricer, const Document *document, StringInfo output);
extern void pricer_tally(Pricer *pricer, const Document *document, Tally *tally);

extern void take_group_and_cost(Bytes *input, uint64 *group, int64 *cost);
extern ScoredDocument take_scored(Bytes *input);
extern Verdict judge_scored(const PriceList *list, const ScoredDocument *scored, Bytes key,
							int64 *weight);

static inline int64
price_of(const uint32 *prices, const uint32 *ids, int32 count)
{
	int64 sum = 0;

#pragma GCC unroll 4
	for (int32 i = 0; i < count; i++)
		sum += prices[ids[i]];
	return sum;
}

static inline Place
unit_place(const ScoredUnit *unit, Bytes key)
{
	return (Place){score_rank(unit->level), key, unit->line};
}

#endif
