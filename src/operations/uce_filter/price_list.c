/*
 * Writing and reading a price list.
 */
#include "postgres.h"

#include "operations/uce_filter/price_list.h"

/* Lists are stored, so every version that was released has to stay readable. */
#define LIST_VERSION 1

void
put_level(StringInfo output, float level)
{
	uint32 bits;

	memcpy(&bits, &level, sizeof(bits));
	put_fixed(output, bits, sizeof(bits));
}

float
take_level(Bytes *input)
{
	uint32 bits = (uint32) take_fixed(input, sizeof(bits));
	float level;

	/* Neither negative, infinite nor NaN. */
	wire_check(bits < 0x7F800000);
	memcpy(&level, &bits, sizeof(level));
	return level;
}

void
price_list_write(const PriceList *list, StringInfo output)
{
	int start = begin_plan(output);

	put_number(output, LIST_VERSION);
	put_number(output, list->tokenizer);
	put_number(output, list->unit);
	put_words(output, list->words, list->nwords);
	put_number(output, list->cut_price);
	put_level(output, list->threshold);
	put_groups(output, &list->groups);
	put_cuts(output, list->cuts, list->groups.count);
	end_plan(output, start);
}

/* Reads a list, which goes on pointing into the input. */
PriceList
price_list_read(Bytes input)
{
	PriceList list;

	take_plan_digest(&input);
	wire_check(take_number(&input, PG_INT32_MAX) == LIST_VERSION);
	list.tokenizer = (Tokenizer) take_number(&input, TOKENIZER_STANDARD_CASEFOLD);
	list.unit = (Unit) take_number(&input, UNIT_PASSAGE);
	list.words = take_words(&input, &list.nwords, MAX_PRICE);
	list.cut_price = take_number(&input, MAX_CUT_PRICE);
	list.threshold = take_level(&input);
	list.groups = take_groups(&input);
	list.cuts = take_cuts(&input, list.groups.count);
	wire_check(input.size == 0 && list.threshold > 0);
	return list;
}
