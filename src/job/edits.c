/*
 * Edits of a text: the lines that a step removes, or the spans that it replaces.
 *
 * Where edits of either kind travel together, each is packed: a byte for its kind, the count of its
 * bounds, the bounds, and for spans each one's replacement.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "job/edits.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "util/arguments.h"
#include "util/ranges.h"
#include "utils/array.h"
#include "utils/multirangetypes.h"

typedef struct TextEdit
{
	int32 nbounds;
	int32 *bounds;		 /* in pairs: lines from 1, or characters from 0 */
	Bytes *replacements; /* one for each pair, or NULL for lines */
} TextEdit;

static TypeCacheEntry *
int4range_type(void)
{
	return lookup_type_cache(INT4RANGEOID, TYPECACHE_RANGE_INFO);
}

/* Makes an int4multirange of pairs of bounds, each a start and an end. */
Datum
multirange_of(const int32 *bounds, int32 nbounds)
{
	return PointerGetDatum(make_multirange(INT4MULTIRANGEOID, int4range_type(), nbounds / 2,
										   ranges_of(bounds, nbounds)));
}

/* Gets the start and the end of one range. */
static void
range_at(const MultirangeType *ranges, uint32 index, int32 *start, int32 *end)
{
	RangeBound lower;
	RangeBound upper;

	CHECK_FOR_INTERRUPTS();
	multirange_get_bounds(int4range_type(), ranges, index, &lower, &upper);
	*start = lower.infinite ? PG_INT32_MIN : DatumGetInt32(lower.val);
	*end = upper.infinite ? PG_INT32_MAX : DatumGetInt32(upper.val);
}

/* Takes lines off the text until *line is the wanted one, and returns them. */
static Bytes
take_lines(Bytes *text, int32 *line, int32 wanted)
{
	const char *start = text->data;

	for (; *line < wanted && text->size > 0; ++*line)
	{
		const char *newline = memchr(text->data, '\n', text->size);

		CHECK_FOR_INTERRUPTS();
		take_raw(text, newline ? (size_t) (newline - text->data) + 1 : text->size);
	}
	return (Bytes){start, text->data - start};
}

/* Returns the pairs of bounds of an int4multirange. */
int32 *
bounds_of(Datum multirange, int32 *nbounds)
{
	const MultirangeType *ranges = DatumGetMultirangeTypeP(multirange);
	int32 *bounds = palloc(2 * sizeof(int32) * ranges->rangeCount);

	for (uint32 i = 0; i < ranges->rangeCount; i++)
		range_at(ranges, i, &bounds[2 * i], &bounds[2 * i + 1]);
	*nbounds = (int32) (2 * ranges->rangeCount);
	return bounds;
}

/* Returns a text without some lines. It ends in a newline only if the source does. */
static Datum
without_lines(Bytes text, const int32 *bounds, int32 nbounds)
{
	bool final_newline = text.size > 0 && text.data[text.size - 1] == '\n';
	StringInfoData output;
	int32 line = 1;

	begin_varlena(&output);
	for (int32 i = 0; i < nbounds; i += 2)
	{
		Bytes kept = take_lines(&text, &line, bounds[i]);

		appendBinaryStringInfo(&output, kept.data, (int) kept.size);
		take_lines(&text, &line, bounds[i + 1]);
	}
	appendBinaryStringInfo(&output, text.data, (int) text.size);
	if (!final_newline && output.data[output.len - 1] == '\n')
		output.len--;
	return end_varlena(&output);
}

PG_FUNCTION_INFO_V1(curate_without_lines);
Datum
curate_without_lines(PG_FUNCTION_ARGS)
{
	int32 nbounds;
	const int32 *bounds = bounds_of(PG_GETARG_DATUM(1), &nbounds);

	return nbounds == 0 ? PG_GETARG_DATUM(0) : without_lines(GETARG_BYTES(0), bounds, nbounds);
}

static bool
starts_character(char byte)
{
	return (byte & 0xC0) != 0x80;
}

/* Takes characters off the text until *position is the wanted one, and returns them. */
static Bytes
take_characters(Bytes *text, int32 *position, int32 wanted)
{
	size_t size = 0;

	CHECK_FOR_INTERRUPTS();
	for (; size < text->size; size++)
		if (starts_character(text->data[size]))
		{
			if (*position >= wanted)
				break;
			++*position;
		}
	return (Bytes){take_raw(text, size), size};
}

static int32
count_characters(Bytes text)
{
	int32 count = 0;

	take_characters(&text, &count, PG_INT32_MAX);
	return count;
}

static Datum
with_replacements(Bytes text, const TextEdit *edit)
{
	StringInfoData output;
	int32 position = 0;

	begin_varlena(&output);
	for (int32 i = 0; i < edit->nbounds; i += 2)
	{
		Bytes kept = take_characters(&text, &position, edit->bounds[i]);
		Bytes replacement = edit->replacements[i / 2];

		appendBinaryStringInfo(&output, kept.data, (int) kept.size);
		appendBinaryStringInfo(&output, replacement.data, (int) replacement.size);
		take_characters(&text, &position, edit->bounds[i + 1]);
	}
	appendBinaryStringInfo(&output, text.data, (int) text.size);
	return end_varlena(&output);
}

static void
check_spans(bool valid)
{
	if (!valid)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("invalid spans of a text"),
				errdetail("Each must be bounded and have one value, and replaced ones must be in "
						  "order."));
}

/* Returns the pairs of bounds of an int4range[]. */
static int32 *
bounds_of_spans(ArrayType *array, int32 *nbounds)
{
	Datum *spans;
	int nspans;
	int32 *bounds;

	deconstruct_array(array, INT4RANGEOID, -1, false, TYPALIGN_INT, &spans, NULL, &nspans);
	bounds = palloc(2 * sizeof(int32) * nspans);
	for (int i = 0; i < nspans; i++)
	{
		RangeBound lower;
		RangeBound upper;
		bool empty;

		range_deserialize(int4range_type(), DatumGetRangeTypeP(spans[i]), &lower, &upper, &empty);
		check_spans(!empty && !lower.infinite && !upper.infinite);
		bounds[2 * i] = DatumGetInt32(lower.val);
		bounds[2 * i + 1] = DatumGetInt32(upper.val);
	}
	*nbounds = 2 * nspans;
	return bounds;
}

/* Returns the edit in the arguments from n on: an int4range[] and a text[]. */
static TextEdit
replacement_arguments(FunctionCallInfo fcinfo, int n)
{
	TextEdit edit;
	Datum *texts;
	int ntexts;

	edit.bounds = bounds_of_spans(PG_GETARG_ARRAYTYPE_P(n), &edit.nbounds);
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(n + 1), TEXTOID, -1, false, TYPALIGN_INT, &texts, NULL,
					  &ntexts);
	check_spans(edit.nbounds == 2 * ntexts);
	for (int32 i = 0; i < edit.nbounds; i++)
		check_spans(edit.bounds[i] >= (i > 0 ? edit.bounds[i - 1] : 0));
	edit.replacements = palloc(ntexts * sizeof(Bytes));
	for (int i = 0; i < ntexts; i++)
		edit.replacements[i] = datum_bytes(texts[i]);
	return edit;
}

PG_FUNCTION_INFO_V1(curate_replaced);
Datum
curate_replaced(PG_FUNCTION_ARGS)
{
	TextEdit edit = replacement_arguments(fcinfo, 1);

	return edit.nbounds == 0 ? PG_GETARG_DATUM(0) : with_replacements(GETARG_BYTES(0), &edit);
}

/* pack_edit(lines) and pack_edit(spans, replacements) return NULL if nothing changes. */
PG_FUNCTION_INFO_V1(curate_pack_edit);
Datum
curate_pack_edit(PG_FUNCTION_ARGS)
{
	TextEdit edit = {0};
	StringInfoData output;

	if (PG_NARGS() == 1)
		edit.bounds = bounds_of(PG_GETARG_DATUM(0), &edit.nbounds);
	else
		edit = replacement_arguments(fcinfo, 0);
	if (edit.nbounds == 0)
		PG_RETURN_NULL();

	begin_varlena(&output);
	put_number(&output, edit.replacements != NULL);
	put_number(&output, edit.nbounds);
	for (int32 i = 0; i < edit.nbounds; i++)
		put_number(&output, Max(edit.bounds[i], 0));
	for (int32 i = 0; edit.replacements != NULL && i < edit.nbounds / 2; i++)
		put_bytes(&output, edit.replacements[i]);
	return end_varlena(&output);
}

static TextEdit
unpack_edit(Bytes packed)
{
	bool replaces = take_number(&packed, 1);
	TextEdit edit = {.nbounds = (int32) take_number(&packed, (int64) packed.size)};

	wire_check(edit.nbounds % 2 == 0);
	edit.bounds = palloc(edit.nbounds * sizeof(int32));
	for (int32 i = 0; i < edit.nbounds; i++)
		edit.bounds[i] = (int32) take_number(&packed, PG_INT32_MAX);
	if (replaces)
		edit.replacements = palloc(edit.nbounds / 2 * sizeof(Bytes));
	for (int32 i = 0; replaces && i < edit.nbounds / 2; i++)
	{
		edit.replacements[i] = take_bytes(&packed);
		pg_verifymbstr(edit.replacements[i].data, (int) edit.replacements[i].size, false);
	}
	return edit;
}

Bytes
apply_edit(Bytes text, Bytes packed)
{
	TextEdit edit = unpack_edit(packed);

	return datum_bytes(edit.replacements != NULL ? with_replacements(text, &edit)
												 : without_lines(text, edit.bounds, edit.nbounds));
}

/* A part of a text that an edit takes out, in characters, and how far the rest then moves. */
typedef struct Gap
{
	int32 start;
	int32 end;
	int64 shift_before;
	int64 shift_after;
} Gap;

static Gap *
find_gaps(Bytes text, const TextEdit *edit)
{
	Gap *gaps = palloc(edit->nbounds / 2 * sizeof(Gap));
	int32 line = 1;
	int32 position = 0;
	int64 shift = 0;

	for (int32 i = 0; i < edit->nbounds; i += 2)
	{
		Gap gap = {edit->bounds[i], edit->bounds[i + 1], shift};

		if (edit->replacements != NULL)
			shift += count_characters(edit->replacements[i / 2]);
		else
		{
			gap.start = position += count_characters(take_lines(&text, &line, edit->bounds[i]));
			gap.end = position += count_characters(take_lines(&text, &line, edit->bounds[i + 1]));
		}
		gap.shift_after = shift -= gap.end - gap.start;
		gaps[i / 2] = gap;
	}
	return gaps;
}

/* A span that takes in a part of a gap takes in all that replaces it. */
static int64
move_bound(int32 bound, bool is_end, const Gap *gaps, int32 ngaps)
{
	int32 low = 0;
	int32 high = ngaps;
	const Gap *gap;

	while (low < high)
	{
		int32 middle = low + (high - low) / 2;

		if (gaps[middle].start < bound)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == 0)
		return bound;
	gap = &gaps[low - 1];
	if (bound < gap->end && !is_end)
		return gap->start + gap->shift_before;
	return Max(bound, gap->end) + gap->shift_after;
}

/*
 * move_spans(spans, text, edits, result) returns where some spans of a text lie after a series of
 * packed edits. It returns NULL unless those edits give that result.
 */
PG_FUNCTION_INFO_V1(curate_move_spans);
Datum
curate_move_spans(PG_FUNCTION_ARGS)
{
	int32 nbounds;
	int32 *bounds = bounds_of_spans(PG_GETARG_ARRAYTYPE_P(0), &nbounds);
	Bytes text = GETARG_BYTES(1);
	Bytes result = GETARG_BYTES(3);
	Datum *edits;
	bool *unedited;
	int nedits;

	deconstruct_array(PG_GETARG_ARRAYTYPE_P(2), BYTEAOID, -1, false, TYPALIGN_INT, &edits,
					  &unedited, &nedits);
	for (int step = 0; step < nedits; step++)
	{
		TextEdit edit;
		const Gap *gaps;
		int32 length;

		if (unedited[step])
			continue;
		edit = unpack_edit(datum_bytes(edits[step]));
		gaps = find_gaps(text, &edit);
		text = apply_edit(text, datum_bytes(edits[step]));
		length = count_characters(text);
		for (int32 i = 0; i < nbounds; i++)
		{
			int64 moved = move_bound(bounds[i], i % 2, gaps, edit.nbounds / 2);

			bounds[i] = (int32) Max(0, Min(moved, length));
		}
	}
	if (text.size != result.size || memcmp(text.data, result.data, text.size) != 0)
		PG_RETURN_NULL();
	return range_array_of(bounds, nbounds);
}
