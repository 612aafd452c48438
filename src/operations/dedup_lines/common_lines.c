/*
 * Looking up, writing and reading the common lines.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/dedup_lines/common_lines.h"
#include "text/scratch.h"

/* States are stored. One of another version has other hashes. */
#define STATE_VERSION 1

/* Makes the filter, which spares most lines a search. */
void
common_lines_index(CommonLines *common)
{
	common->filter = filter_create(common->count);
	for (int32 i = 0; i < common->count; i++)
		filter_add(common->filter, common->hashes[i]);
}

static int32
index_of(const CommonLines *common, int64 hash)
{
	const int64 *low = common->hashes;

	for (int32 count = common->count; count > 1; count -= count / 2)
		low += low[count / 2] <= hash ? count / 2 : 0;
	return *low == hash ? (int32) (low - common->hashes) : -1;
}

/* Returns each row's place among the common lines, or -1. The array lasts until the next call. */
const int32 *
common_lines_find(const CommonLines *common, Outline outline)
{
	static Scratch space;
	int32 *places;

	scratch_trim(&space);
	places = scratch_reserve(&space, (outline.count + 1) * sizeof(int32));
	for (int32 i = 0; i < outline.count; i++)
	{
		const Row *row = &outline.rows[i];

		places[i] = !is_any(row, ROW_WORDLESS) && filter_may_have(common->filter, row->hash)
						? index_of(common, (int64) row->hash)
						: -1;
	}
	return places;
}

void
common_lines_write(const CommonLines *common, StringInfo output)
{
	put_number(output, STATE_VERSION);
	put_number(output, common->max_documents);
	put_number(output, common->count);
	for (int32 i = 0; i < common->count; i++)
	{
		put_fixed(output, common->hashes[i], sizeof(int64));
		put_number(output, common->boilerplate[i]);
	}
}

CommonLines
common_lines_read(Bytes input)
{
	CommonLines common;

	wire_check(take_number(&input, PG_INT32_MAX) == STATE_VERSION);
	common.max_documents = take_number(&input, PG_INT64_MAX);
	common.count = (int32) take_number(&input, (int64) (input.size / (sizeof(int64) + 1)));
	common.hashes = palloc(common.count * sizeof(int64));
	common.boilerplate = palloc(common.count);
	for (int32 i = 0; i < common.count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		common.hashes[i] = (int64) take_fixed(&input, sizeof(int64));
		common.boilerplate[i] = take_number(&input, 1);
	}
	wire_check(input.size == 0);
	common_lines_index(&common);
	return common;
}
