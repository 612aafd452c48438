/*
 * The driver of prune.
 *
 * One query, from sql/prune.sql, brings each row of the corpus with its losses, group by group. The
 * driver reduces a row's losses, spools the row, and finds a group's threshold when the group ends.
 * It then reads the spool and applies the rule.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "ops/decisions.h"
#include "ops/edits.h"
#include "ops/keys.h"
#include "ops/query.h"
#include "ops/shares.h"
#include "port/pg_bitutils.h"
#include "stats/losses.h"
#include "stats/prune_rule.h"
#include "stats/quantile.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/float.h"
#include "utils/lsyscache.h"

enum
{
	ARG_JOB,
	ARG_SQL,
	ARG_BY_SPAN,
	ARG_BY_CAPACITY,
	ARG_AMOUNT,
	ARG_LAST_STEPS,
	ARG_METHOD,
	ARG_MIN_PROBABILITY,
	ARG_PER_TOKEN,
	ARG_KEEP_UNSCORED,
	ARG_SEED
};

/* The columns of the query. */
enum
{
	IN_ID,
	IN_GROUP,
	IN_TEXT_HASH,
	IN_STALE,
	IN_START,
	IN_END,
	IN_STEP,
	IN_LOSS,
	IN_TOKENS
};

enum
{
	COLUMN_KEEP_PROBABILITY = COMMON_COLUMNS,
	COLUMN_THRESHOLD,
	COLUMN_LOSS_STEP,
	COLUMN_MASKED_SPANS
};

static const OwnColumn own_columns[] = {{"keep_probability", FLOAT8OID},
										{"threshold", FLOAT8OID},
										{"loss_step", INT8OID},
										{"masked_spans", INT4MULTIRANGEOID}};

/* What is spooled of a row, ahead of its reduced losses. */
typedef struct Row
{
	int64 group;
	bool has_text;
	bool stale; /* it has losses of another text */
	Hash128 text_hash;
} Row;

typedef struct Driver
{
	Decisions decisions;
	Oid key_base_type;
	bool by_span;
	bool by_capacity;
	bool per_token;
	bool keep_unscored;
	Datum amount; /* the quantile or the capacity, as a numeric */
	int last_steps;
	PruneRule rule;
	uint64 stream;

	/* The row being read. */
	bool reading;
	Datum id;
	StringInfoData key;
	Row row;
	Losses losses;

	/* The group being read, and for a capacity the copies of the text being read. */
	bool group_is_null;
	StringInfoData group;
	LossPool pool;
	Losses copies;

	bool any_loss;
	Losses thresholds; /* one for each group; NaN if it has no losses */
	int64 lengths[32]; /* how many losses cover about 2^i tokens */
} Driver;

static bool
holds(const StringInfoData *buffer, Bytes bytes)
{
	return (size_t) buffer->len == bytes.size && memcmp(buffer->data, bytes.data, bytes.size) == 0;
}

static void
hold(StringInfo buffer, Bytes bytes)
{
	resetStringInfo(buffer);
	appendBinaryStringInfo(buffer, bytes.data, (int) bytes.size);
}

static void
pool_losses(Driver *driver, Losses *losses)
{
	for (size_t i = 0; i < losses->count; i++)
		loss_pool_add(&driver->pool, losses->items[i].value);
	losses->count = 0;
}

/* A capacity counts a text, or a span of it, once: with the lowest loss of its copies. */
static void
merge_copy(Driver *driver)
{
	for (size_t i = 0; i < driver->losses.count; i++)
	{
		driver->losses.items[i].step = NO_STEP;
		losses_append(&driver->copies, driver->losses.items[i]);
	}
	losses_reduce(&driver->copies, 1);
	driver->losses.count = 0;
}

static void
finish_row(Driver *driver)
{
	StringInfoData spooled;

	losses_reduce(&driver->losses, driver->last_steps);
	begin_varlena(&spooled);
	appendBinaryStringInfo(&spooled, (const char *) &driver->row, sizeof(Row));
	appendBinaryStringInfo(&spooled, (const char *) driver->losses.items,
						   (int) Min(driver->losses.count * sizeof(Loss), MaxAllocSize));
	decisions_spool(&driver->decisions, driver->id, end_varlena(&spooled));
	if (!TupleDescAttr(driver->decisions.columns, COLUMN_ID)->attbyval)
		pfree(DatumGetPointer(driver->id));

	if (driver->by_capacity)
		merge_copy(driver);
	else
		pool_losses(driver, &driver->losses);
}

static void
finish_group(Driver *driver)
{
	int64 last;
	Loss threshold = {.value = get_float8_nan()};

	pool_losses(driver, &driver->copies);
	last = driver->pool.count - 1;
	if (last >= 0)
	{
		int64 position =
			driver->by_capacity ? share_of(driver->amount, 1) - 1 : share_of(driver->amount, last);

		threshold.value = loss_pool_take(&driver->pool, Max(0, Min(position, last)));
	}
	losses_append(&driver->thresholds, threshold);
}

/* Ends the row being read, and its text and its group if the next row has others. */
static void
begin_row(Driver *driver, Bytes key, const Datum *values, const bool *nulls)
{
	Form_pg_attribute id = TupleDescAttr(driver->decisions.columns, COLUMN_ID);
	Bytes group = nulls[IN_GROUP] ? (Bytes){"", 0} : datum_bytes(values[IN_GROUP]);
	Row row = {.has_text = !nulls[IN_TEXT_HASH]};
	MemoryContext caller;

	if (row.has_text)
		row.text_hash = *(const Hash128 *) DatumGetPointer(values[IN_TEXT_HASH]);
	if (driver->reading)
	{
		finish_row(driver);
		if (nulls[IN_GROUP] != driver->group_is_null || !holds(&driver->group, group))
			finish_group(driver);
		else if (!hash_equal(&row.text_hash, &driver->row.text_hash))
			pool_losses(driver, &driver->copies);
	}

	row.group = (int64) driver->thresholds.count;
	driver->reading = true;
	driver->row = row;
	driver->group_is_null = nulls[IN_GROUP];
	hold(&driver->group, group);
	hold(&driver->key, key);
	caller = MemoryContextSwitchTo(driver->pool.context);
	driver->id = datumCopy(values[IN_ID], id->attbyval, id->attlen);
	MemoryContextSwitchTo(caller);
}

static void
check_loss(const Driver *driver, bool valid, const char *problem)
{
	if (unlikely(!valid))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("loss of id %s %s", value_text(driver->id, driver->key_base_type), problem),
				errhint("Delete or correct that row of the losses."));
}

static void
receive_loss(void *state, const Datum *values, const bool *nulls)
{
	Driver *driver = state;
	int32 tokens = nulls[IN_TOKENS] ? 0 : DatumGetInt32(values[IN_TOKENS]);
	Bytes key;
	Loss loss = {0};

	check_key(nulls[IN_ID]);
	key = value_bytes(values[IN_ID], driver->key_base_type);
	if (!driver->reading || !holds(&driver->key, key))
		begin_row(driver, key, values, nulls);
	if (nulls[IN_LOSS])
		return;

	loss.value = DatumGetFloat8(values[IN_LOSS]);
	loss.step = nulls[IN_STEP] ? NO_STEP : DatumGetInt64(values[IN_STEP]);
	check_loss(driver, loss_is_valid(loss.value), "is negative, infinite or NaN");
	if (!nulls[IN_STALE] && DatumGetBool(values[IN_STALE]))
	{
		driver->row.stale = true;
		return;
	}

	if (driver->by_span)
	{
		loss.start = nulls[IN_START] ? -1 : DatumGetInt32(values[IN_START]);
		loss.end = nulls[IN_END] ? -1 : DatumGetInt32(values[IN_END]);
		check_loss(driver, 0 <= loss.start && loss.start < loss.end,
				   "has an empty, unbounded or negative span");
	}
	if (driver->per_token)
	{
		check_loss(driver, tokens > 0 || (loss.value == 0 && !nulls[IN_TOKENS]),
				   "has no count of tokens to divide by");
		loss.value /= Max(tokens, 1);
	}
	else if (tokens > 0)
		driver->lengths[pg_leftmost_one_pos32(tokens)]++;
	losses_append(&driver->losses, loss);
	driver->any_loss = true;
}

/* Warns if the longest tenth of the rows are about eight times as long as the shortest tenth. */
static void
warn_of_unequal_lengths(const Driver *driver)
{
	int64 total = 0;
	int64 below = 0;
	int spread = -1;

	for (int i = 0; i < (int) lengthof(driver->lengths); i++)
		total += driver->lengths[i];
	for (int i = 0; i < (int) lengthof(driver->lengths) && below * 10 < total * 9; i++)
	{
		below += driver->lengths[i];
		spread += below * 10 >= total;
	}
	if (spread >= 3 && !driver->by_span)
		ereport(WARNING, errmsg("ranking summed losses of rows with very unequal lengths"),
				errdetail("This mostly sorts the rows by length."),
				errhint("Use rank_by => 'per_token', or score spans."));
}

static void
decide(void *state, Bytes spooled, Decision *decision)
{
	const Driver *driver = state;
	Bytes key = value_bytes(decision->values[COLUMN_ID], driver->key_base_type);
	PruneRule rule = driver->rule;
	Row row;
	size_t nlosses = (spooled.size - sizeof(Row)) / sizeof(Loss);
	int32 *rejected = palloc(2 * nlosses * sizeof(int32));
	int32 nbounds = 0;
	Loss mean = {.step = NO_STEP};
	double probability = 0;

	memcpy(&row, take_raw(&spooled, sizeof(Row)), sizeof(Row));
	rule.threshold = driver->thresholds.items[row.group].value;
	for (size_t i = 1; i <= nlosses; i++)
	{
		Loss loss;

		memcpy(&loss, take_raw(&spooled, sizeof(Loss)), sizeof(Loss));
		probability += rule_probability(rule, loss.value);
		mean.value += (loss.value - mean.value) / (double) i;
		mean.step = Max(mean.step, loss.step);
		if (draw(driver->stream, key, loss.start, loss.end) >= rule_probability(rule, loss.value))
		{
			rejected[nbounds++] = loss.start;
			rejected[nbounds++] = loss.end;
		}
	}

	if (nlosses == 0)
	{
		bool kept = driver->keep_unscored || driver->by_span;

		decide_kept(decision, kept, row.stale ? "stale" : "unscored");
		probability = kept;
	}
	else
	{
		if (nbounds == 0 || driver->by_span)
			decide_kept(decision, true, "kept");
		else
			decide_kept(decision, false,
						mean.value > rule.threshold ? "over_capacity" : "well_learned");
		decide_column(decision, COLUMN_SCORE, Float8GetDatum(mean.value));
		probability /= (double) nlosses;
	}

	decide_column(decision, COLUMN_KEEP_PROBABILITY, Float8GetDatum(probability));
	if (row.has_text)
		decide_column(decision, COLUMN_TEXT_HASH, hash_datum(row.text_hash));
	if (!isnan(rule.threshold))
		decide_column(decision, COLUMN_THRESHOLD, Float8GetDatum(rule.threshold));
	if (mean.step != NO_STEP)
		decide_column(decision, COLUMN_LOSS_STEP, Int64GetDatum(mean.step));
	if (driver->by_span)
		decide_column(decision, COLUMN_MASKED_SPANS, multirange_of(rejected, nbounds));
}

/* Makes the table of decisions, and returns the threshold if there is just one. */
PG_FUNCTION_INFO_V1(curate_prune);
Datum
curate_prune(PG_FUNCTION_ARGS)
{
	bool by_span = PG_GETARG_BOOL(ARG_BY_SPAN);
	Driver driver = {
		.decisions = decisions_begin(PG_GETARG_HEAPTUPLEHEADER(ARG_JOB), own_columns,
									 (int) lengthof(own_columns) - !by_span),
		.by_span = by_span,
		.by_capacity = PG_GETARG_BOOL(ARG_BY_CAPACITY),
		.amount = PG_GETARG_DATUM(ARG_AMOUNT),
		.last_steps = PG_GETARG_INT32(ARG_LAST_STEPS),
		.rule = prune_rule(text_to_cstring(PG_GETARG_TEXT_PP(ARG_METHOD)),
						   PG_GETARG_FLOAT8(ARG_MIN_PROBABILITY)),
		.per_token = PG_GETARG_BOOL(ARG_PER_TOKEN),
		.keep_unscored = PG_GETARG_BOOL(ARG_KEEP_UNSCORED),
		.stream = draw_stream((Bytes){"prune", strlen("prune")}, PG_GETARG_INT64(ARG_SEED)),
	};
	Oid types[] = {driver.decisions.key_type,
				   BYTEAOID,
				   UUIDOID,
				   BOOLOID,
				   INT4OID,
				   INT4OID,
				   INT8OID,
				   FLOAT8OID,
				   INT4OID};
	RowQuery query = {text_to_cstring(PG_GETARG_TEXT_PP(ARG_SQL)), 0, lengthof(types), types};

	if (!driver.by_capacity)
		check_quantile(driver.amount);
	driver.key_base_type = getBaseType(driver.decisions.key_type);
	initStringInfo(&driver.key);
	initStringInfo(&driver.group);
	losses_init(&driver.losses);
	losses_init(&driver.copies);
	losses_init(&driver.thresholds);
	loss_pool_init(&driver.pool);

	query_rows(query, receive_loss, &driver);
	if (driver.reading)
		finish_row(&driver);
	finish_group(&driver);
	if (driver.reading && !driver.any_loss)
		ereport(WARNING, errmsg("no row has a loss, so every row is unscored or stale"),
				errhint("Check that the losses have this corpus's ids and texts."));
	warn_of_unequal_lengths(&driver);
	decisions_write(&driver.decisions, decide, &driver);

	fcinfo->isnull = driver.thresholds.count > 1 || isnan(driver.thresholds.items[0].value);
	PG_RETURN_FLOAT8(driver.thresholds.items[0].value);
}
