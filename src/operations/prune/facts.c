/*
 * What prune or focus decided of each span of a row, packed into one column of its decision.
 *
 * The decisions hold the losses that were ranked, since the loss table may change or be dropped.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "operations/prune/facts.h"
#include "util/arguments.h"
#include "utils/builtins.h"

#define FACTS_VERSION 1

enum
{
	OUT_START,
	OUT_END,
	OUT_FACT,
	OUT_LOSS,
	OUT_TOKENS,
	OUT_REASON,
	OUT_COLUMNS
};

const char *const verdict_reasons[] = {
	[VERDICT_KEPT] = "kept",
	[VERDICT_OVER_CAPACITY] = "over_capacity",
	[VERDICT_WELL_LEARNED] = "well_learned",
	[VERDICT_CHOSEN] = "chosen",
	[VERDICT_NOT_CHOSEN] = "not_chosen",
};

void
begin_facts(StringInfo facts)
{
	begin_varlena(facts);
	put_fixed(facts, FACTS_VERSION, 1);
}

/* Spans must come in the order of their starts. */
void
put_fact(StringInfo facts, Loss loss, Verdict verdict)
{
	put_number(facts, loss.start);
	put_number(facts, loss.end - loss.start);
	put_number(facts, (int64) loss.tokens - NO_TOKENS);
	put_number(facts, verdict);
	put_loss(facts, loss.value);
}

/* Steps over so many characters, or as many as there are, and returns them. */
static Bytes
take_characters(Bytes *text, int64 count)
{
	size_t size = 0;

	for (; count > 0 && size < text->size; count--)
		size += pg_utf_mblen((const unsigned char *) text->data + size);
	size = Min(size, text->size);
	return (Bytes){take_raw(text, size), size};
}

/* Returns a row for each span. One walk finds their words, where substr() would start over. */
PG_FUNCTION_INFO_V1(curate_unpack_facts);
Datum
curate_unpack_facts(PG_FUNCTION_ARGS)
{
	Bytes facts;
	Bytes text = PG_ARGISNULL(1) ? (Bytes){"", 0} : GETARG_BYTES(1);
	int64 position = 0;

	begin_rows(fcinfo);
	if (PG_ARGISNULL(0))
		return 0;
	facts = GETARG_BYTES(0);
	wire_check(take_fixed(&facts, 1) == FACTS_VERSION);
	while (facts.size > 0)
	{
		int64 start = take_number(&facts, PG_INT32_MAX);
		int64 length = take_number(&facts, PG_INT32_MAX - start);
		int64 tokens = take_number(&facts, (int64) PG_INT32_MAX - NO_TOKENS) + NO_TOKENS;
		int64 verdict = take_number(&facts, VERDICT_NOT_CHOSEN);
		Datum values[OUT_COLUMNS];
		bool nulls[OUT_COLUMNS] = {
			[OUT_FACT] = PG_ARGISNULL(1), [OUT_TOKENS] = tokens == NO_TOKENS};
		Bytes rest;
		Bytes fact;

		wire_check(start >= position);
		take_characters(&text, start - position);
		position = start;
		rest = text;
		fact = take_characters(&rest, length);

		values[OUT_START] = Int32GetDatum((int32) start);
		values[OUT_END] = Int32GetDatum((int32) (start + length));
		values[OUT_FACT] = PointerGetDatum(cstring_to_text_with_len(fact.data, (int) fact.size));
		values[OUT_LOSS] = Float8GetDatum(take_loss(&facts));
		values[OUT_TOKENS] = Int32GetDatum((int32) tokens);
		values[OUT_REASON] = CStringGetTextDatum(verdict_reasons[verdict]);
		put_row(fcinfo, values, nulls);
		pfree(DatumGetPointer(values[OUT_FACT]));
		pfree(DatumGetPointer(values[OUT_REASON]));
	}
	return 0;
}
