/*
 * SQL functions that show how a text is split into blocks.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "text/blocks.h"
#include "util/arguments.h"
#include "utils/builtins.h"

/* Returns a row for each line of a text. */
PG_FUNCTION_INFO_V1(curate_lines);
Datum
curate_lines(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);
	Lines lines = split_lines(text.data, text.size);
	int32 block = 0;

	begin_rows(fcinfo);
	for (int32 i = 0; i < lines.count; i++)
	{
		const Line *line = &lines.line[i];
		Datum values[4];
		bool nulls[4] = {0};

		CHECK_FOR_INTERRUPTS();
		block += line->cut_before;
		values[0] = Int32GetDatum(i + 1);
		values[1] = Int32GetDatum(block);
		values[2] = CStringGetTextDatum(line_kind_name(line->kind));
		values[3] = PointerGetDatum(
			cstring_to_text_with_len(text.data + line->start, line[1].start - line->start));
		put_row(fcinfo, values, nulls);
		pfree(DatumGetPointer(values[2]));
		pfree(DatumGetPointer(values[3]));
	}
	return (Datum) 0;
}
