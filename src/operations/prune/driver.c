/*
 * The driver of prune.
 *
 * The driver reduces each row's losses, spools the row, and finds a group's cut when the group
 * ends. It then reads the spool and applies the rule.
 *
 * Only the last row settles what rank_by => 'auto' means. So that the corpus is still read once,
 * the driver then ranks both by sum and by token.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "job/decisions.h"
#include "job/edits.h"
#include "job/job.h"
#include "job/keys.h"
#include "job/shares.h"
#include "operations/prune/facts.h"
#include "operations/prune/ranking.h"
#include "operations/prune/reader.h"
#include "port/pg_bitutils.h"
#include "utils/builtins.h"
#include "utils/fmgrprotos.h"

/* At such a loss a model gives a fact nine times in ten, so it can learn harder ones. */
#define LEARNED_LOSS 0.1

/* The first three are the same for rows and for spans. */
enum
{
	COLUMN_KEEP_PROBABILITY = COMMON_COLUMNS,
	COLUMN_THRESHOLD,
	COLUMN_LOSS_STEP,
	COLUMN_TOKENS,
	COLUMN_MASKED_SPANS = COLUMN_TOKENS,
	COLUMN_FACTS
};

static const OwnColumn row_columns[] = {{"keep_probability", FLOAT8OID},
										{"threshold", FLOAT8OID},
										{"loss_step", INT8OID},
										{"tokens", INT4OID}};
static const OwnColumn span_columns[] = {{"keep_probability", FLOAT8OID},
										 {"threshold", FLOAT8OID},
										 {"loss_step", INT8OID},
										 {"masked_spans", INT4MULTIRANGEOID},
										 {"facts", BYTEAOID}};

typedef struct Options
{
	const char *query;
	CutOptions cut;
	bool by_span;
	bool per_token;
	bool automatic; /* may the lengths still call for per_token? */
	bool has_reference;
	bool keep_unscored;
	int last_steps;
	PruneRule rule;
	int64 seed;
	Bytes stored_cuts;
	int64 nlosses; /* those chosen, whether or not they belong to a row */
} Options;

/* What is spooled of a row, ahead of its reduced losses in each ranking. */
typedef struct Row
{
	LossRow read;
	int32 nlosses;
} Row;

/* Counts of the rows or spans that were ranked. */
typedef struct Totals
{
	int64 ranked;
	int64 kept;
	int64 uncounted; /* those whose tokens were not recorded */
	int64 tokens_in;
	int64 tokens_out;
} Totals;

typedef struct Driver
{
	Options options;
	Decisions decisions;
	Oid table;
	LossReader reader;
	uint64 stream;
	Ranking rankings[2];
	int nrankings;
	int chosen; /* which of them decides */

	Losses reference; /* of the row being read */

	int64 scored_rows;
	int64 needless_drops; /* above a threshold that the model has reached with ease */
	int64 lengths[32];	  /* how many losses cover about 2^i tokens */
	Totals totals;
} Driver;

static void
end_row(void *state)
{
	Driver *driver = state;
	Row row = {driver->reader.row};
	StringInfoData spooled;

	begin_varlena(&spooled);
	appendStringInfoSpaces(&spooled, sizeof(Row));
	losses_reduce(&driver->reference, 1);
	for (int i = 0; i < driver->nrankings; i++)
	{
		Ranking *ranking = &driver->rankings[i];

		losses_reduce(&ranking->row, driver->options.last_steps);
		if (driver->options.has_reference)
			losses_subtract(&ranking->row, &driver->reference, ranking->per_token);
		appendBinaryStringInfo(&spooled, (const char *) ranking->row.items,
							   (int) Min(ranking->row.count * sizeof(Loss), MaxAllocSize));
		row.nlosses = (int32) ranking->row.count;
		ranking_end_row(ranking);
	}
	memcpy(VARDATA(spooled.data), &row, sizeof(Row));
	decisions_spool(&driver->decisions, driver->reader.id, end_varlena(&spooled));

	driver->scored_rows += row.nlosses > 0;
	driver->reference.count = 0;
}

static void
end_text(void *state)
{
	Driver *driver = state;

	for (int i = 0; i < driver->nrankings; i++)
		ranking_end_text(&driver->rankings[i]);
}

static void
end_group(void *state, Bytes group)
{
	Driver *driver = state;

	for (int i = 0; i < driver->nrankings; i++)
		ranking_end_group(&driver->rankings[i], group);
}

static void
rank_loss(Driver *driver, Loss loss)
{
	bool divisible = loss.tokens > 0 || (loss.tokens == 0 && loss.value == 0);

	check_loss(&driver->reader, divisible || !driver->options.per_token,
			   "has no count of tokens to divide by");
	if (!divisible && driver->nrankings == 2)
		loss_pool_clear(&driver->rankings[--driver->nrankings].pool);
	for (int i = 0; i < driver->nrankings; i++)
	{
		Loss ranked = loss;

		if (driver->rankings[i].per_token)
			ranked.value /= (double) Max(loss.tokens, 1);
		losses_append(&driver->rankings[i].row, ranked);
	}
}

static void
receive_loss(void *state, Loss loss, int32 length, bool is_reference)
{
	Driver *driver = state;

	if (is_reference)
		losses_append(&driver->reference, loss);
	else
	{
		rank_loss(driver, loss);
		if (length > 0)
			driver->lengths[pg_leftmost_one_pos32(length)]++;
	}
}

/* Is the longest tenth of the rows about eight times as long as the shortest tenth? */
static bool
lengths_are_unequal(const Driver *driver)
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
	return spread >= 3;
}

static void
choose_ranking(Driver *driver)
{
	if (driver->options.by_span || driver->options.per_token || !lengths_are_unequal(driver))
		return;
	driver->chosen = driver->nrankings - 1;
	if (driver->chosen > 0)
		ereport(NOTICE,
				errmsg("ranking losses per token, since the rows have very unequal lengths"),
				errhint("To rank their sums, use rank_by => 'sum'."));
	else
		ereport(WARNING, errmsg("ranking summed losses of rows with very unequal lengths"),
				errdetail("This mostly sorts the rows by length."),
				errhint("Record tokens and use rank_by => 'per_token', or score spans."));
}

static void
warn_of_room(const Driver *driver)
{
	/* A small difference from a reference says nothing about what the model knows. */
	if (driver->needless_drops > 0 && !driver->options.has_reference)
		ereport(WARNING, errmsg("the model has room for more facts than pruning keeps"),
				errdetail("%lld losses were rejected at a threshold below %g nat.",
						  (long long) driver->needless_drops, LEARNED_LOSS),
				errhint("Keep more, or use curate.focus, which needs no quantile."));
}

static Verdict
judge_loss(Driver *driver, PruneRule rule, Bytes key, Loss loss)
{
	bool kept =
		draw(driver->stream, key, loss.start, loss.end) < rule_probability(rule, loss.value);
	Totals *totals = &driver->totals;

	totals->ranked++;
	totals->kept += kept;
	totals->uncounted += loss.tokens == NO_TOKENS;
	totals->tokens_in += loss.tokens;
	totals->tokens_out += kept ? loss.tokens : 0;
	driver->needless_drops += loss.value > rule.cut.high && rule.cut.high < LEARNED_LOSS;
	if (kept)
		return VERDICT_KEPT;
	return loss.value > rule.cut.high ? VERDICT_OVER_CAPACITY : VERDICT_WELL_LEARNED;
}

static void
decide_scored(Decision *decision, Verdict verdict, Loss loss, double probability)
{
	decide_kept(decision, verdict == VERDICT_KEPT, verdict_reasons[verdict]);
	decide_column(decision, COLUMN_SCORE, Float8GetDatum(loss.value));
	decide_column(decision, COLUMN_KEEP_PROBABILITY, Float8GetDatum(probability));
	if (loss.step != NO_STEP)
		decide_column(decision, COLUMN_LOSS_STEP, Int64GetDatum(loss.step));
}

/* Keeps the row and masks its rejected spans. Its figures are the means of theirs. */
static void
decide_spans(Driver *driver, PruneRule rule, Bytes key, const Loss *losses, int32 nlosses,
			 Decision *decision)
{
	int32 *rejected = palloc(2 * sizeof(int32) * nlosses);
	int32 nbounds = 0;
	Loss mean = {.step = NO_STEP};
	double probability = 0;
	StringInfoData facts;

	begin_facts(&facts);
	for (int32 i = 0; i < nlosses; i++)
	{
		Verdict verdict = judge_loss(driver, rule, key, losses[i]);

		put_fact(&facts, losses[i], verdict);
		probability += rule_probability(rule, losses[i].value);
		mean.value += (losses[i].value - mean.value) / (i + 1);
		mean.step = Max(mean.step, losses[i].step);
		if (verdict != VERDICT_KEPT)
		{
			rejected[nbounds++] = losses[i].start;
			rejected[nbounds++] = losses[i].end;
		}
	}
	decide_scored(decision, VERDICT_KEPT, mean, probability / nlosses);
	decide_column(decision, COLUMN_MASKED_SPANS, multirange_of(rejected, nbounds));
	decide_column(decision, COLUMN_FACTS, end_varlena(&facts));
}

static void
decide(void *state, Bytes spooled, Decision *decision)
{
	Driver *driver = state;
	bool by_span = driver->options.by_span;
	Bytes key = value_bytes(decision->values[COLUMN_ID], driver->reader.key_base_type);
	PruneRule rule = driver->options.rule;
	Row row;
	size_t size;
	Loss *losses;

	memcpy(&row, take_raw(&spooled, sizeof(Row)), sizeof(Row));
	size = row.nlosses * sizeof(Loss);
	take_raw(&spooled, driver->chosen * size);
	losses = memcpy(palloc(size), take_raw(&spooled, size), size);
	rule.cut = ranking_cut(&driver->rankings[driver->chosen], row.read.group);

	if (row.read.has_text)
		decide_column(decision, COLUMN_TEXT_HASH, hash_datum(row.read.text_hash));
	if (!isnan(rule.cut.high))
		decide_column(decision, COLUMN_THRESHOLD, Float8GetDatum(rule.cut.high));
	if (row.nlosses == 0)
	{
		bool kept = driver->options.keep_unscored || by_span;

		decide_kept(decision, kept, row.read.stale ? "stale" : "unscored");
		decide_column(decision, COLUMN_KEEP_PROBABILITY, Float8GetDatum(kept));
		if (by_span)
			decide_column(decision, COLUMN_MASKED_SPANS, multirange_of(NULL, 0));
	}
	else if (by_span)
		decide_spans(driver, rule, key, losses, row.nlosses, decision);
	else
	{
		decide_scored(decision, judge_loss(driver, rule, key, *losses), *losses,
					  rule_probability(rule, losses->value));
		if (losses->tokens != NO_TOKENS)
			decide_column(decision, COLUMN_TOKENS, Int32GetDatum(losses->tokens));
	}
}

static Driver *
drive(HeapTupleHeader job, Options options, const char *destination)
{
	static const LossHandlers handlers = {receive_loss, end_row, end_text, end_group};
	Driver *driver = palloc0(sizeof(Driver));
	bool by_span = options.by_span;
	int ncolumns = by_span ? lengthof(span_columns) : lengthof(row_columns);

	if (!options.cut.by_capacity)
		check_quantile(options.cut.amount);
	driver->options = options;
	driver->decisions =
		decisions_begin(job, destination, by_span ? span_columns : row_columns, ncolumns);
	driver->reader = (LossReader){&handlers, driver, by_span};
	driver->stream = draw_stream((Bytes){"prune", strlen("prune")}, options.seed);
	losses_init(&driver->reference);
	ranking_init(&driver->rankings[driver->nrankings++], options.cut, options.per_token,
				 options.stored_cuts);
	if (options.automatic && !by_span)
		ranking_init(&driver->rankings[driver->nrankings++], options.cut, true,
					 options.stored_cuts);

	read_losses(&driver->reader, options.query, &driver->decisions);
	/* New rows have usually not been scored yet. */
	if (options.stored_cuts.size == 0)
		warn_of_unused_losses(&driver->reader, driver->scored_rows, options.nlosses);
	choose_ranking(driver);
	driver->table = decisions_write(&driver->decisions, decide, driver);
	warn_of_room(driver);
	return driver;
}

static Datum
option_as(HeapTupleHeader job, const char *name, PGFunction cast)
{
	return DirectFunctionCall1(cast, job_number(job, name));
}

static Options
job_options(HeapTupleHeader job)
{
	bool by_capacity = job_option(job, "capacity") != NULL;
	bool has_low = job_option(job, "low_quantile") != NULL;

	return (Options){
		.cut = {by_capacity, job_number(job, by_capacity ? "capacity" : "quantile"),
				has_low ? job_number(job, "low_quantile") : 0},
		.per_token = job_option_is(job, "rank_by", "per_token"),
		.automatic = job_option_is(job, "rank_by", "auto"),
		.has_reference = job_option(job, "reference_run") != NULL,
		.keep_unscored = job_option_is(job, "unscored", "keep"),
		.last_steps = DatumGetInt32(option_as(job, "last_steps", numeric_int4)),
		.rule = prune_rule(job_option_is(job, "method", "head") ? "head" : "flatten",
						   DatumGetFloat8(option_as(job, "min_probability", numeric_float8))),
		.seed = DatumGetInt64(option_as(job, "seed", numeric_int8)),
	};
}

/* Returns the threshold if there is just one, and otherwise NaN. */
static double
only_threshold(const Ranking *ranking)
{
	return ranking->ngroups == 1 ? ranking->last.high : NAN;
}

static Datum
result_row(FunctionCallInfo fcinfo, Oid table, Ranking *ranking, Totals totals)
{
	/* This comes first, since it brings in the groups that had no new rows. */
	Datum state = ranking_state(ranking);
	Datum values[] = {ObjectIdGetDatum(table),
					  state,
					  Float8GetDatum(only_threshold(ranking)),
					  BoolGetDatum(ranking->per_token),
					  Int64GetDatum(totals.ranked),
					  Int64GetDatum(totals.kept),
					  Int64GetDatum(totals.uncounted),
					  Int64GetDatum(totals.tokens_in),
					  Int64GetDatum(totals.tokens_out)};
	bool nulls[lengthof(values)] = {[2] = isnan(only_threshold(ranking))};

	return one_row(fcinfo, values, nulls);
}

/* drive_prune(job, query, by_span, nlosses, stored, destination) */
PG_FUNCTION_INFO_V1(curate_judge_losses);
Datum
curate_judge_losses(PG_FUNCTION_ARGS)
{
	HeapTupleHeader job = PG_GETARG_HEAPTUPLEHEADER(0);
	Options options = job_options(job);
	Driver *driver;

	options.query = text_to_cstring(PG_GETARG_TEXT_PP(1));
	options.by_span = PG_GETARG_BOOL(2);
	options.nlosses = PG_GETARG_INT64(3);
	options.stored_cuts = GETARG_BYTES(4);
	if (options.stored_cuts.size > 0)
	{
		options.per_token = take_per_token(&options.stored_cuts);
		options.automatic = false;
	}
	driver = drive(job, options, text_to_cstring(PG_GETARG_TEXT_PP(5)));
	return result_row(fcinfo, driver->table, &driver->rankings[driver->chosen], driver->totals);
}
