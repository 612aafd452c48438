/*
 * The kernel of dedup_lines.
 *
 * A text is read once, for its outline: the runs of its lines, with a hash for each run that could
 * be boilerplate. The hashes are counted in SQL, which spills as work_mem says. The outline and the
 * common hashes then give the lines to remove, without the text.
 *
 * An outline is the text's hash, and then for each run a number, made of its length and its role.
 */
#include "postgres.h"

#include <unicode/uchar.h>

#include "funcapi.h"
#include "job/edits.h"
#include "lib/qunique.h"
#include "miscadmin.h"
#include "text/blocks.h"
#include "text/char_class.h"
#include "text/line_signs.h"
#include "util/arguments.h"
#include "utils/array.h"

typedef enum Role
{
	ROLE_BLANK,
	ROLE_FIXED,		/* never removed */
	ROLE_CANDIDATE, /* one line, or those of a wrapped sentence; its hash follows */
	NROLES
} Role;

typedef struct Run
{
	Role role;
	int32 lines;
	int64 hash;
} Run;

static Stretch
trimmed(const char *text, const Line *line)
{
	return trim_line(text + line->start, text + line[1].start);
}

static bool
has_word(Stretch line)
{
	int letters = 0;

	for (int32 offset = 0; offset < stretch_size(line) && letters < 2;)
	{
		UChar32 code = char_next(line.start, &offset, stretch_size(line));

		letters += code < 0x80 ? (uint8) ((code | 0x20) - 'a') < 26 : u_isalpha(code);
	}
	return letters == 2;
}

/*
 * In a large corpus every short number is common, and so is every choice such as "B. False". Those
 * stay, like the rules and underlines that give a text its shape.
 */
static Role
role_of(const char *text, const Line *line)
{
	Stretch content;

	if (line->kind != LINE_PROSE && line->kind != LINE_LIST)
		return line->kind == LINE_BLANK ? ROLE_BLANK : ROLE_FIXED;
	content = trimmed(text, line);
	return has_word(content) && (line->kind == LINE_PROSE || item_number(content) <= 0)
			   ? ROLE_CANDIDATE
			   : ROLE_FIXED;
}

/* The end of a wrapped sentence, such as "him.", may be common without being boilerplate. */
static bool
is_wrapped(const char *text, const Line *line)
{
	Stretch here = trimmed(text, line);
	Stretch next = trimmed(text, line + 1);
	char last = here.end[-1];

	if (stretch_size(here) < NARROWEST_WRAP || stretch_size(here) > WIDEST_WRAP ||
		stretch_size(next) > WIDEST_WRAP || last == '.' || last == '!' || last == '?')
		return false;
	return last == ',' || (*next.start >= 'a' && *next.start <= 'z') ||
		   (is_capital(last) && is_capital(next.start[0]) && is_capital(next.start[1]));
}

/* Reads the run that starts at a line. */
static Run
run_at(const char *text, const Line *first, const Line *end)
{
	Run run = {role_of(text, first)};
	const Line *line = first;

	do
	{
		CHECK_FOR_INTERRUPTS();
		if (run.role == ROLE_CANDIDATE)
		{
			Stretch content = trimmed(text, line);

			run.hash = (int64) hash_64(content.start, stretch_size(content), run.hash);
		}
		line++;
	} while (line < end && role_of(text, line) == run.role &&
			 (run.role != ROLE_CANDIDATE || is_wrapped(text, line - 1)));
	run.lines = (int32) (line - first);
	return run;
}

static Run
take_run(Bytes *outline)
{
	int64 number = take_number(outline, (int64) MaxAllocSize * NROLES);
	Run run = {(Role) (number % NROLES), (int32) (number / NROLES)};

	CHECK_FOR_INTERRUPTS();
	wire_check(run.lines > 0);
	if (run.role == ROLE_CANDIDATE)
		run.hash = (int64) take_fixed(outline, sizeof(int64));
	return run;
}

static int
compare_hashes(const void *a, const void *b)
{
	int64 first = *(const int64 *) a;
	int64 second = *(const int64 *) b;

	return (first > second) - (first < second);
}

/* Returns the outline of a text. */
PG_FUNCTION_INFO_V1(curate_line_outline);
Datum
curate_line_outline(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);
	Hash128 hash = hash_128(text.data, text.size, 0);
	Lines lines = split_lines(text.data, text.size);
	StringInfoData outline;

	begin_varlena(&outline);
	appendBinaryStringInfo(&outline, (const char *) &hash, sizeof(hash));
	for (int32 i = 0; i < lines.count;)
	{
		Run run = run_at(text.data, &lines.line[i], &lines.line[lines.count]);

		put_number(&outline, (uint64) run.lines * NROLES + run.role);
		if (run.role == ROLE_CANDIDATE)
			put_fixed(&outline, run.hash, sizeof(int64));
		i += run.lines;
	}
	return end_varlena(&outline);
}

/* Returns a row for each distinct hash of an outline. */
PG_FUNCTION_INFO_V1(curate_line_hashes);
Datum
curate_line_hashes(PG_FUNCTION_ARGS)
{
	FuncCallContext *calls;

	if (SRF_IS_FIRSTCALL())
	{
		Bytes outline = GETARG_BYTES(0);
		int64 *hashes;
		size_t count = 0;

		calls = SRF_FIRSTCALL_INIT();
		hashes = MemoryContextAlloc(calls->multi_call_memory_ctx, outline.size);
		take_raw(&outline, sizeof(Hash128));
		while (outline.size > 0)
		{
			Run run = take_run(&outline);

			if (run.role == ROLE_CANDIDATE)
				hashes[count++] = run.hash;
		}
		qsort(hashes, count, sizeof(int64), compare_hashes);
		calls->max_calls = qunique(hashes, count, sizeof(int64), compare_hashes);
		calls->user_fctx = hashes;
	}
	calls = SRF_PERCALL_SETUP();
	if (calls->call_cntr < calls->max_calls)
	{
		int64 hash = ((int64 *) calls->user_fctx)[calls->call_cntr];

		SRF_RETURN_NEXT(calls, Int64GetDatum(hash));
	}
	SRF_RETURN_DONE(calls);
}

/*
 * Returns what to remove from an outline, given those of its hashes that are common. A paragraph
 * that goes whole takes the blank lines after it along.
 */
PG_FUNCTION_INFO_V1(curate_judge_lines);
Datum
curate_judge_lines(PG_FUNCTION_ARGS)
{
	Bytes outline = GETARG_BYTES(0);
	ArrayType *array = PG_GETARG_ARRAYTYPE_P_COPY(1);
	int64 *common = (int64 *) ARR_DATA_PTR(array);
	size_t ncommon = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	Hash128 hash = *(const Hash128 *) take_raw(&outline, sizeof(Hash128));
	int32 *bounds =
		MemoryContextAllocHuge(CurrentMemoryContext, (outline.size + 2) * sizeof(int32));
	int32 nbounds = 0;
	int64 line = 1;
	int64 kept = 0;
	int64 removed = 0;
	bool paragraph_left = false;
	bool removing = false;

	wire_check(!array_contains_nulls(array));
	qsort(common, ncommon, sizeof(int64), compare_hashes);
	while (outline.size > 0)
	{
		Run run = take_run(&outline);
		bool remove;

		if (run.role == ROLE_BLANK)
		{
			remove = removing && !paragraph_left;
			paragraph_left = false;
		}
		else
		{
			remove = run.role == ROLE_CANDIDATE &&
					 bsearch(&run.hash, common, ncommon, sizeof(int64), compare_hashes) != NULL;
			paragraph_left |= !remove;
			*(remove ? &removed : &kept) += run.lines;
		}
		if (remove != removing)
			bounds[nbounds++] = (int32) line;
		removing = remove;
		line += run.lines;
		wire_check(line <= PG_INT32_MAX);
	}
	if (removing)
		bounds[nbounds++] = (int32) line;

	return one_row(fcinfo,
				   (Datum[]){hash_datum(hash), multirange_of(bounds, nbounds),
							 Int64GetDatum(kept + removed), Int64GetDatum(kept)},
				   (bool[4]){0});
}
