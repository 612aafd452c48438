/*
 * The driver of focus.
 *
 * A fact belongs to a text, so all copies of a text share their losses. The driver spools each row
 * as it comes, and each text's latest losses when the text ends. Once every group has its
 * threshold, it reads the two side by side.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "job/job.h"
#include "miscadmin.h"
#include "operations/focus/choice.h"
#include "operations/prune/facts.h"
#include "operations/prune/reader.h"
#include "util/paged_array.h"
#include "util/ranges.h"
#include "utils/array.h"
#include "utils/builtins.h"

/* A longer answer can be put in so many ways that being wrong says nothing about capacity. */
#define MAX_ANSWER_TOKENS 32

enum
{
	COLUMN_THRESHOLD = COMMON_COLUMNS,
	COLUMN_LOSS_STEP,
	COLUMN_TOKENS,
	COLUMN_WEIGHTED_SPANS = COLUMN_TOKENS,
	COLUMN_WEIGHTS,
	COLUMN_FACTS
};

static const OwnColumn answer_columns[] = {
	{"threshold", FLOAT8OID}, {"loss_step", INT8OID}, {"tokens", INT4OID}};
static const OwnColumn span_columns[] = {{"threshold", FLOAT8OID},
										 {"loss_step", INT8OID},
										 {"weighted_spans", INT4RANGEARRAYOID},
										 {"weights", FLOAT8ARRAYOID},
										 {"facts", BYTEAOID}};

/* The spool of texts has, for each, a count and then so many losses. */
typedef union TextItem
{
	size_t count;
	Loss loss;
} TextItem;

typedef struct Row
{
	LossRow read;
	bool is_copy; /* of the row before */
} Row;

typedef struct Driver
{
	LossReader reader;
	Decisions decisions;
	double progress;
	Choice choice;
	StringInfoData thresholds; /* a double for each group */
	PagedArray *texts;
	uint32 next_item;

	/* The text being read or decided. */
	Losses losses;
	size_t distinct; /* how many of them were left when repeats last went */
	int64 copies;

	int64 scored_rows;
	int64 facts;
	int64 long_answers;
	int64 right;
	int64 chosen;
} Driver;

static bool
is_too_long(const Driver *driver, Loss loss)
{
	return !driver->reader.by_span && loss.tokens > MAX_ANSWER_TOKENS;
}

static void
take_loss_of_text(void *state, Loss loss, int32 length, bool is_reference)
{
	Driver *driver = state;

	losses_append(&driver->losses, loss);
	/* A text may have any number of copies, and memory must not grow with them. */
	if (driver->losses.count > 2 * driver->distinct + 1024)
	{
		losses_drop_repeats(&driver->losses);
		driver->distinct = driver->losses.count;
	}
}

static void
end_row(void *state)
{
	Driver *driver = state;
	Row row = {driver->reader.row, driver->copies++ > 0};

	decisions_spool(&driver->decisions, driver->reader.id,
					PointerGetDatum(cstring_to_text_with_len((const char *) &row, sizeof(row))));
}

static void
end_text(void *state)
{
	Driver *driver = state;
	Losses *losses = &driver->losses;
	size_t count = 0;

	losses_drop_repeats(losses);
	for (size_t first = 0, end = 0; first < losses->count; first = end)
	{
		while (end < losses->count && same_span(&losses->items[end], &losses->items[first]))
			end++;
		if (is_too_long(driver, losses->items[first]))
			driver->long_answers++;
		else
			choice_add(&driver->choice, &losses->items[first], end - first);
		losses->items[count++] = losses->items[first];
	}

	((TextItem *) paged_array_append(driver->texts))->count = count;
	for (size_t i = 0; i < count; i++)
		((TextItem *) paged_array_append(driver->texts))->loss = losses->items[i];
	driver->scored_rows += count > 0 ? driver->copies : 0;
	driver->copies = 0;
	losses->count = driver->distinct = 0;
}

static void
end_group(void *state, Bytes group)
{
	Driver *driver = state;
	double threshold = choice_threshold(&driver->choice, driver->progress, !driver->reader.by_span);

	appendBinaryStringInfo(&driver->thresholds, (const char *) &threshold, sizeof(threshold));
	driver->facts += driver->choice.pool.count;
	driver->right += driver->choice.most_right;
	choice_clear(&driver->choice);
}

static double
threshold_of(const Driver *driver, int64 group)
{
	return ((const double *) driver->thresholds.data)[group];
}

static void
check_facts(const Driver *driver)
{
	int64 answers = driver->facts + driver->long_answers;

	if (driver->long_answers > driver->facts)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("answers are too long for focus"),
			errdetail("%lld of %lld have more than %d tokens, and are hardly ever wholly right.",
					  (long long) driver->long_answers, (long long) answers, MAX_ANSWER_TOKENS),
			errhint("Score the facts in them as spans, or use curate.prune."));
	if (driver->facts > 0 && driver->right == 0 && driver->progress == 1)
		ereport(WARNING, errmsg("the run has got no fact right yet, so all are chosen"),
				errhint("Train for more steps, or with a higher learning rate."));
}

static void
read_text(Driver *driver)
{
	const TextItem *item = paged_array_read(driver->texts, driver->next_item++);

	driver->losses.count = 0;
	for (size_t left = item->count; left > 0; left--)
	{
		item = paged_array_read(driver->texts, driver->next_item++);
		losses_append(&driver->losses, item->loss);
	}
}

static void
decide_loss(Decision *decision, Loss loss)
{
	decide_column(decision, COLUMN_SCORE, Float8GetDatum(loss.value));
	if (loss.step != NO_STEP)
		decide_column(decision, COLUMN_LOSS_STEP, Int64GetDatum(loss.step));
}

static void
decide_answer(Driver *driver, Row row, double threshold, Decision *decision)
{
	Loss loss = driver->losses.items[0];

	decide_loss(decision, loss);
	if (loss.tokens != NO_TOKENS)
		decide_column(decision, COLUMN_TOKENS, Int32GetDatum(loss.tokens));
	if (is_too_long(driver, loss))
		decide_kept(decision, true, "too_long");
	else if (loss.value > threshold)
		decide_kept(decision, false, "over_capacity");
	else
	{
		decide_kept(decision, !row.is_copy, row.is_copy ? "duplicate" : "kept");
		driver->chosen += !row.is_copy;
	}
}

/* Where spans overlap, the one that starts first gives the weight. The score is their mean loss. */
static void
decide_spans(Driver *driver, Row row, double threshold, Decision *decision)
{
	const Losses *losses = &driver->losses;
	int32 *bounds = palloc(2 * sizeof(int32) * losses->count);
	Datum *weights = palloc(sizeof(Datum) * losses->count);
	int32 count = 0;
	int32 covered = 0;
	Loss mean = {.step = NO_STEP};
	StringInfoData facts;

	begin_facts(&facts);
	for (size_t i = 0; i < losses->count; i++)
	{
		Loss loss = losses->items[i];
		bool chosen = loss.value <= threshold;

		put_fact(&facts, loss, chosen ? VERDICT_CHOSEN : VERDICT_NOT_CHOSEN);
		driver->chosen += chosen && !row.is_copy;
		mean.value += (loss.value - mean.value) / (double) (i + 1);
		mean.step = Max(mean.step, loss.step);
		if (loss.end > covered)
		{
			bounds[2 * (size_t) count] = Max(loss.start, covered);
			bounds[2 * (size_t) count + 1] = covered = loss.end;
			weights[count++] = Float8GetDatum(choice_weight(loss.value, threshold));
		}
	}
	decide_column(decision, COLUMN_WEIGHTED_SPANS, range_array_of(bounds, 2 * count));
	decide_column(decision, COLUMN_WEIGHTS,
				  PointerGetDatum(construct_array(weights, count, FLOAT8OID, sizeof(float8),
												  FLOAT8PASSBYVAL, TYPALIGN_DOUBLE)));
	if (losses->count > 0)
	{
		decide_kept(decision, true, "kept");
		decide_loss(decision, mean);
		decide_column(decision, COLUMN_FACTS, end_varlena(&facts));
	}
}

static void
decide(void *state, Bytes spooled, Decision *decision)
{
	Driver *driver = state;
	Row row;
	double threshold;

	memcpy(&row, take_raw(&spooled, sizeof(row)), sizeof(row));
	threshold = threshold_of(driver, row.read.group);
	if (!row.is_copy)
		read_text(driver);

	if (row.read.has_text)
		decide_column(decision, COLUMN_TEXT_HASH, hash_datum(row.read.text_hash));
	if (!isnan(threshold))
		decide_column(decision, COLUMN_THRESHOLD, Float8GetDatum(threshold));
	if (driver->reader.by_span)
		decide_spans(driver, row, threshold, decision);
	else if (driver->losses.count > 0)
		decide_answer(driver, row, threshold, decision);
	if (driver->losses.count == 0)
		decide_kept(decision, true, row.read.stale ? "stale" : "unscored");
}

static Datum
result_row(FunctionCallInfo fcinfo, Oid table, const Driver *driver)
{
	double threshold = driver->reader.row.group == 1 ? threshold_of(driver, 0) : NAN;
	Datum values[] = {ObjectIdGetDatum(table), Float8GetDatum(threshold),
					  Int64GetDatum(driver->facts), Int64GetDatum(driver->right),
					  Int64GetDatum(driver->chosen)};
	bool nulls[lengthof(values)] = {[1] = isnan(threshold)};

	return one_row(fcinfo, values, nulls);
}

/* drive_focus(job, query, by_span, nlosses, progress, destination) */
PG_FUNCTION_INFO_V1(curate_drive_focus);
Datum
curate_drive_focus(PG_FUNCTION_ARGS)
{
	static const LossHandlers handlers = {take_loss_of_text, end_row, end_text, end_group};
	bool by_span = PG_GETARG_BOOL(2);
	Driver *driver = palloc0(sizeof(Driver));
	Oid table;

	driver->progress = PG_GETARG_FLOAT8(4);
	if (!(driver->progress >= 0 && driver->progress <= 1))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("progress must be between 0 and 1, not %g", driver->progress));
	driver->reader = (LossReader){&handlers, driver, by_span};
	driver->decisions =
		decisions_begin(PG_GETARG_HEAPTUPLEHEADER(0), text_to_cstring(PG_GETARG_TEXT_PP(5)),
						by_span ? span_columns : answer_columns,
						by_span ? lengthof(span_columns) : lengthof(answer_columns));
	driver->texts = paged_array_create(sizeof(TextItem), work_mem);
	choice_init(&driver->choice);
	initStringInfo(&driver->thresholds);
	losses_init(&driver->losses);

	read_losses(&driver->reader, text_to_cstring(PG_GETARG_TEXT_PP(1)), &driver->decisions);
	warn_of_unused_losses(&driver->reader, driver->scored_rows, PG_GETARG_INT64(3));
	check_facts(driver);
	table = decisions_write(&driver->decisions, decide, driver);
	paged_array_end(driver->texts);
	return result_row(fcinfo, table, driver);
}
