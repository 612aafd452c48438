/*
 * All that the priced method needs to judge a document: it goes to workers and shards, and is
 * stored with the output for the rows that come later.
 */
#ifndef CURATE_UCE_FILTER_PRICE_LIST_H
#define CURATE_UCE_FILTER_PRICE_LIST_H

#include "operations/uce_filter/plan.h"

/* A price is an integer, so that sums do not depend on order. This is the mean kept word's. */
#define MEAN_PRICE (1 << 18)
#define MAX_PRICE PG_INT32_MAX
#define MAX_CUT_PRICE (INT64CONST(1) << 56)

/* These numbers are stored. */
typedef enum Unit
{
	UNIT_LINE = 0,
	UNIT_DOCUMENT = 1,
	UNIT_PASSAGE = 2
} Unit;

typedef struct PriceList
{
	Tokenizer tokenizer;
	Unit unit;

	int32 nwords;
	WordCount *words; /* the target's, most frequent first, each with its price for a count */
	int64 cut_price;  /* what a cut must gain */
	float threshold;  /* the price that users see as 1 */

	Groups groups;
	Cut *cuts;
} PriceList;

extern void price_list_write(const PriceList *list, StringInfo output);
extern PriceList price_list_read(Bytes input);
extern void put_level(StringInfo output, float level);
extern float take_level(Bytes *input);

#endif
