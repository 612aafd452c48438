/*
 * Fitting the prices of words to a sample of the corpus.
 *
 * At a fixed size, the lowest UCE is the highest sum of Q(w) * log c(w) over the kept counts c.
 * That sum is concave, and its gradient Q(w) / c(w) is a word's price. Each step, as in the method
 * of Frank and Wolfe, takes the best units at the present prices and moves c towards their counts.
 *
 * The sample's rows come in any order. So all that is summed over rows is an integer, and units
 * that tie are taken in equal parts.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/uce_filter/fit.h"
#include "operations/uce_filter/passages.h"
#include "operations/uce_filter/pricing.h"
#include "util/count.h"
#include "util/logarithm.h"

/* Added to each count. A word that the sample lacks is rare, and seldom absent from the corpus. */
#define SMOOTHING 2

/*
 * Where a whole source lies at the threshold the steps swing, so the best one is kept. The fit ends
 * when so many steps in a row have gained next to nothing, in bits.
 */
#define MAX_STEPS 50
#define PATIENCE 4
#define LEAST_GAIN 0.001

/*
 * Too few kept words tell nothing of the rare ones. So a fit to part of a corpus keeps at least
 * this many, or this share of a sample too small for that, whatever the budget.
 */
#define LEAST_WORDS 16000.0
#define LEAST_SHARE 0.1

/*
 * A target's commonest words are those that make up a third of it. A text in its language has
 * nearly as many. One in another has next to none, if the two are long enough to tell.
 */
#define COMMONEST_SHARE (1.0 / 3)
#define FOREIGN_SHARE 0.05
#define SHORTEST_TARGET 1000
#define SHORTEST_JUDGED 20

/* A unit is taken in so many parts. */
#define PARTS 256

/* The most memory that the sample's arrays may fill. */
#define MAX_SAMPLE_BYTES (160 * 1024 * 1024)

/* Sums over the sample up to the start of a block. */
typedef struct SampleBlock
{
	int64 weight;
	int32 words;
	uint32 ids : 31;
	uint32 resumes : 1;
} SampleBlock;

typedef struct SampleRow
{
	uint64 group;
	int32 first_block;
	int32 nblocks;
} SampleRow;

struct Sample
{
	int32 nwords;
	/* These three are arrays. The last block marks the end. */
	StringInfoData ids;
	StringInfoData blocks;
	StringInfoData rows;
};

typedef struct FitUnit
{
	float level;
	int32 first_block;
	int32 end_block;
} FitUnit;

typedef struct Fit
{
	int32 nwords;
	Counts target;
	FitBudget budget;
	double least_share;
	double cut_cost;
	bool keep_opening;

	const uint32 *ids;
	const SampleBlock *blocks;
	SampleRow *rows; /* by group */
	int32 nrows;

	/* All by id. Id 0 holds the total of all words, the target's or not. */
	double *counts;
	int64 *taken; /* in parts */
	uint32 *prices;

	double threshold;
	FitUnit *units;
	Mark *marks;
	Passage *passages;
} Fit;

Sample *
sample_create(int32 nwords)
{
	static const SampleBlock start;
	Sample *sample = palloc(sizeof(Sample));

	sample->nwords = nwords;
	initStringInfo(&sample->ids);
	initStringInfo(&sample->blocks);
	initStringInfo(&sample->rows);
	appendBinaryStringInfo(&sample->blocks, (const char *) &start, sizeof(start));
	return sample;
}

/* Reads at most so many ids, up to a zero, and returns their number. */
static int32
take_ids(Sample *sample, Bytes *input, int32 most)
{
	uint32 *ids;
	const uint8 *next = (const uint8 *) input->data;
	const uint8 *end = next + input->size;
	int32 count = 0;
	uint32 id = 0;
	uint32 shift = 0;
	uint32 highest = 0;

	most = (int32) Min((size_t) most, input->size);
	enlargeStringInfo(&sample->ids, (most + 1) * (int) sizeof(uint32));
	ids = (uint32 *) (sample->ids.data + sample->ids.len);
	/* Byte by byte, since the size of an id cannot be predicted. */
	for (; next < end && *next != 0 && count < most; next++)
	{
		uint32 more = *next >> 7;

		ids[count] = id |= (uint32) (*next & 0x7F) << (shift & 31);
		highest = Max(highest, id);
		count += (int32) (1 - more);
		id &= -more;
		shift = (shift + 7) & -more;
	}
	take_raw(input, next - (const uint8 *) input->data);
	wire_check(*take_raw(input, 1) == 0 && highest <= (uint32) sample->nwords);
	sample->ids.len += count * (int) sizeof(uint32);
	return count;
}

/* Takes a row that pricer_write_sample() wrote. */
void
sample_add(Sample *sample, Bytes input)
{
	SampleRow row = {.first_block = sample->blocks.len / (int) sizeof(SampleBlock) - 1};
	SampleBlock end = ((SampleBlock *) sample->blocks.data)[row.first_block];
	int64 cost;

	take_group_and_cost(&input, &row.group, &cost);
	row.nblocks = (int32) take_number(&input, (int64) input.size);
	for (int32 i = 0; i < row.nblocks; i++)
	{
		int64 head = take_number(&input, 2 * (int64) (PG_INT32_MAX - end.words));
		int32 nwords = (int32) (head >> 1);

		wire_check(nwords > 0);
		((SampleBlock *) sample->blocks.data)[row.first_block + i].resumes = head & 1;
		end.words += nwords;
		end.weight = add_counts(end.weight, cost > 0 ? take_number(&input, cost) : nwords);
		end.ids += take_ids(sample, &input, nwords);
		appendBinaryStringInfo(&sample->blocks, (const char *) &end, sizeof(end));
	}
	appendBinaryStringInfo(&sample->rows, (const char *) &row, sizeof(row));

	/* Rows that share a key share their draw too. */
	if (sample->ids.len + 2 * sample->blocks.len + sample->rows.len > MAX_SAMPLE_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("sample of the corpus is far larger than planned"),
				errhint("Name a unique column in id_column."));
}

/* How many of a target's words are its commonest. They come first. */
int32
count_commonest(Counts target)
{
	int32 count = 0;

	for (int64 sum = 0; (double) sum < COMMONEST_SHARE * (double) target.total;)
		sum += target.of[count++];
	return count;
}

/* The share of a sample's words that are in texts of another language than the target's. */
double
foreign_share(const Sample *sample, Counts target)
{
	const uint32 *ids = (const uint32 *) sample->ids.data;
	const SampleBlock *blocks = (const SampleBlock *) sample->blocks.data;
	const SampleRow *rows = (const SampleRow *) sample->rows.data;
	uint32 commonest = count_commonest(target);
	int64 foreign = 0;
	int64 all = 0;

	if (target.total < SHORTEST_TARGET)
		return 0;
	for (const SampleRow *row = rows; row < rows + sample->rows.len / sizeof(SampleRow); row++)
	{
		SampleBlock from = blocks[row->first_block];
		SampleBlock to = blocks[row->first_block + row->nblocks];
		int32 words = to.words - from.words;
		int32 lacking = (int32) (FOREIGN_SHARE * words) + 1;

		for (const uint32 *id = ids + from.ids; id < ids + to.ids && lacking > 0; id++)
			lacking -= *id <= commonest;
		foreign += lacking > 0 && words >= SHORTEST_JUDGED ? words : 0;
		all += words;
	}
	return (double) foreign / (double) Max(all, 1);
}

static inline int64
unit_weight(const Fit *fit, const FitUnit *unit)
{
	return fit->blocks[unit->end_block].weight - fit->blocks[unit->first_block].weight;
}

/* Splits some rows into units at the present prices, and returns how many there are. */
static int32
price_rows(Fit *fit, const SampleRow *rows, int32 nrows, int64 cut_price)
{
	FitUnit *unit = fit->units;

	for (const SampleRow *row = rows; row < rows + nrows; row++)
	{
		const SampleBlock *blocks = fit->blocks + row->first_block;
		int32 npassages;

		fit->marks[0] = (Mark){blocks[0].words, 0};
		for (int32 i = 0; i < row->nblocks; i++)
			fit->marks[i + 1] =
				(Mark){blocks[i + 1].words,
					   fit->marks[i].price + price_of(fit->prices, fit->ids + blocks[i].ids,
													  blocks[i + 1].ids - blocks[i].ids),
					   blocks[i + 1].resumes};
		npassages =
			find_passages(fit->marks, row->nblocks, cut_price, fit->keep_opening, fit->passages);
		for (int32 i = 0, first = 0; i < npassages; first = fit->passages[i++].end)
			*unit++ = (FitUnit){fit->passages[i].level, row->first_block + first,
								row->first_block + fit->passages[i].end};
	}
	return (int32) (unit - fit->units);
}

static void
take_units(Fit *fit, const FitUnit *first, const FitUnit *end, int64 parts)
{
	for (const FitUnit *unit = first; unit < end && parts > 0; unit++)
	{
		SampleBlock from = fit->blocks[unit->first_block];
		SampleBlock to = fit->blocks[unit->end_block];

		for (const uint32 *id = fit->ids + from.ids; id < fit->ids + to.ids; id++)
			fit->taken[*id] += parts;
		fit->taken[0] += parts * (to.words - from.words);
	}
}

/* Moves the units above a level, or at it, to the front. Returns their end, and sets their weight.
 */
static FitUnit *
gather_units(const Fit *fit, FitUnit *first, FitUnit *end, float level, bool equal, int64 *weight)
{
	FitUnit *next = first;

	*weight = 0;
	for (FitUnit *unit = first; unit < end; unit++)
	{
		FitUnit moved = *unit;
		bool wanted = equal ? moved.level == level : moved.level > level;

		*unit = *next;
		*next = moved;
		next += wanted;
		*weight += wanted * unit_weight(fit, &moved);
	}
	return next;
}

/* Takes the best units up to a weight, by quickselect. Returns the level at which it runs out. */
static float
take_best(Fit *fit, FitUnit *first, FitUnit *end, int64 room)
{
	/* The result does not depend on the pivots. */
	for (uint64 draw = 1; first < end; draw = draw * UINT64CONST(6364136223846793005) + 1)
	{
		float level = first[(draw >> 32) % (end - first)].level;
		int64 weight;
		FitUnit *ties = gather_units(fit, first, end, level, false, &weight);

		CHECK_FOR_INTERRUPTS();
		if (weight > room)
		{
			end = ties;
			continue;
		}
		take_units(fit, first, ties, PARTS);
		room -= weight;
		first = gather_units(fit, ties, end, level, true, &weight);
		if (weight > room)
		{
			take_units(fit, ties, first, (int64) (PARTS * ((double) room / (double) weight)));
			return level;
		}
		take_units(fit, ties, first, PARTS);
		room -= weight;
	}
	return 0;
}

static int64
cut_price_at(const Fit *fit)
{
	return (int64) Min(fit->cut_cost * fit->threshold, (double) MAX_CUT_PRICE);
}

/* Takes each group's best units at the present prices, and notes the mean of their thresholds. */
static void
take_budgets(Fit *fit)
{
	int64 cut_price = cut_price_at(fit);
	double thresholds = 0;
	double rooms = 0;

	memset(fit->taken, 0, (fit->nwords + 1) * sizeof(int64));
	for (int32 first = 0, end = 0; first < fit->nrows; first = end)
	{
		int64 total = 0;
		int32 nunits;
		double room;
		float threshold;

		while (end < fit->nrows && fit->rows[end].group == fit->rows[first].group)
			end++;
		nunits = price_rows(fit, fit->rows + first, end - first, cut_price);
		for (int32 i = 0; i < nunits; i++)
			total += unit_weight(fit, &fit->units[i]);
		room = fit->budget.share > 0 ? fit->budget.share * (double) total
									 : fit->budget.amount * fit->budget.rate;
		room = Max(room, fit->least_share * (double) total);
		threshold = take_best(fit, fit->units, fit->units + nunits, (int64) room);
		thresholds += room * threshold;
		rooms += threshold > 0 ? room : 0;
	}
	fit->threshold = thresholds > 0 ? thresholds / rooms : MEAN_PRICE;
}

static inline double
target_share(const Fit *fit, int32 id)
{
	return (double) fit->target.of[id - 1] / (double) fit->target.total;
}

static void
set_prices(Fit *fit)
{
	for (int32 id = 1; id <= fit->nwords; id++)
	{
		double price = MEAN_PRICE * target_share(fit, id) * (fit->counts[0] + 1) /
					   (fit->counts[id] + SMOOTHING);

		fit->prices[id] = (uint32) Max(1, Min(price, MAX_PRICE));
	}
}

/* The UCE of what was taken, smoothed as the prices are. */
static double
taken_bits(const Fit *fit)
{
	double total = (double) fit->taken[0] / PARTS + 1;
	double bits = 0;

	for (int32 id = 1; id <= fit->nwords; id++)
		bits += target_share(fit, id) *
				log2_portable(total / ((double) fit->taken[id] / PARTS + SMOOTHING));
	return bits;
}

static void
move_counts(Fit *fit, double stride)
{
	for (int32 id = 0; id <= fit->nwords; id++)
		fit->counts[id] += stride * ((double) fit->taken[id] / PARTS - fit->counts[id]);
}

static int
compare_groups(const void *left, const void *right)
{
	uint64 a = ((const SampleRow *) left)->group;
	uint64 b = ((const SampleRow *) right)->group;

	return (a > b) - (a < b);
}

static Fit
begin_fit(Counts target, Sample *sample, FitBudget budget, double cut_cost)
{
	int32 nwords = sample->nwords;
	int32 nblocks = sample->blocks.len / (int) sizeof(SampleBlock) - 1;
	int32 longest = 0;
	Fit fit = {
		.nwords = nwords,
		.target = target,
		.budget = budget,
		.cut_cost = cut_cost,
		.ids = (const uint32 *) sample->ids.data,
		.blocks = (const SampleBlock *) sample->blocks.data,
		.rows = (SampleRow *) sample->rows.data,
		.nrows = sample->rows.len / (int) sizeof(SampleRow),
		.threshold = MEAN_PRICE,
		.counts = palloc0((nwords + 1) * sizeof(double)),
		.taken = palloc((nwords + 1) * sizeof(int64)),
		.prices = palloc0((nwords + 1) * sizeof(uint32)),
		.units = palloc(nblocks * sizeof(FitUnit)),
	};

	if (budget.rate < 1)
		fit.least_share = Min(LEAST_SHARE, LEAST_WORDS / (fit.blocks[nblocks].words + 1.0));
	qsort(fit.rows, fit.nrows, sizeof(SampleRow), compare_groups);
	for (int32 i = 0; i < fit.nrows; i++)
		longest = Max(longest, fit.rows[i].nblocks);
	fit.marks = palloc((longest + 1) * sizeof(Mark));
	fit.passages = palloc(longest * sizeof(Passage));
	return fit;
}

/* Sets a list's prices, its price of a cut and its threshold. The target is in the list's order. */
void
fit_prices(PriceList *list, Counts target, Sample *sample, FitBudget budget, double cut_cost)
{
	Fit fit = begin_fit(target, sample, budget, cut_cost);
	double best_bits = INFINITY;
	int idle_steps = 0;

	fit.keep_opening = list->unit == UNIT_PASSAGE;
	/* While all prices are zero all units tie, so the counts start as those of a random choice. */
	take_budgets(&fit);
	move_counts(&fit, 1);

	for (int step = 0; step < MAX_STEPS && idle_steps < PATIENCE; step++)
	{
		int64 cut_price = cut_price_at(&fit);
		double bits;

		set_prices(&fit);
		take_budgets(&fit);
		bits = taken_bits(&fit);
		idle_steps = bits < best_bits - LEAST_GAIN ? 0 : idle_steps + 1;
		if (bits < best_bits)
		{
			best_bits = bits;
			for (int32 i = 0; i < fit.nwords; i++)
				list->words[i].count = fit.prices[i + 1];
			list->cut_price = cut_price;
			list->threshold = (float) fit.threshold;
		}
		move_counts(&fit, 2.0 / (step + 3));
	}
}
