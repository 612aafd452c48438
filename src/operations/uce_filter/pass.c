/*
 * What each pass of the UCE filter does with one document.
 */
#include "postgres.h"

#include "operations/uce_filter/pass.h"
#include "util/count.h"

/* Reads a document unit by unit into filter->unit. */
typedef struct UnitReader
{
	Filter *filter;
	const Document *document;
	WordReader words;
	const uint32 *ids; /* of the words of the current piece */
	int32 next_word;
	int32 next_byte;
	int32 next_line;

	/* The current unit. */
	int32 line;
	int32 group;
	Rank rank; /* in the last round that it reached */
} UnitReader;

/* Reads a plan into the current memory context. The bytes must last as long. */
Filter *
filter_prepare(Bytes plan_bytes)
{
	Filter *filter = palloc(sizeof(Filter));
	FilterPlan *plan = &filter->plan;

	plan_read(plan, plan_bytes);
	for (int i = 0; i < plan->nrounds; i++)
		coverage_memoize(&plan->rounds[i].coverage);
	vocabulary_init(&filter->vocabulary, plan->tokenizer, plan->words, plan->nwords,
					CurrentMemoryContext);
	bag_init(&filter->unit, plan->nwords);
	bag_init(&filter->document, plan->nwords);
	return filter;
}

static UnitReader
read_units(Filter *filter, const Document *document)
{
	Bytes text = document->text;

	return (UnitReader){.filter = filter,
						.document = document,
						.words = read_words(filter->plan.tokenizer, text.data, text.size),
						.next_line = 1,
						.group = -1};
}

/* Moves to the next unit. Lines without words are no units. */
static bool
next_unit(UnitReader *reader)
{
	Filter *filter = reader->filter;
	const Words *words = &reader->words.words;

	bag_clear(&filter->unit);
	for (;;)
	{
		const char *newline = NULL;
		int32 first = reader->next_word;
		int32 last = words->count;

		reader->line = reader->next_line;
		if (reader->next_byte == words->size)
		{
			if (!next_words(&reader->words))
				return filter->unit.size > 0;
			reader->ids = word_table_lookup(&filter->vocabulary.ids, words);
			reader->next_word = reader->next_byte = 0;
			continue;
		}

		if (filter->plan.by_line)
			newline =
				memchr(words->text + reader->next_byte, '\n', words->size - reader->next_byte);
		reader->next_byte = newline ? (int32) (newline - words->text) + 1 : words->size;
		if (newline)
		{
			for (last = first; last < words->count && words->spans[last].start < reader->next_byte;)
				last++;
			reader->next_line++;
		}
		bag_add(&filter->unit, reader->ids + first, last - first);
		reader->next_word = last;
		if (newline && filter->unit.size > 0)
			return true;
	}
}

static double
score_bag(const FilterPlan *plan, int round, const Bag *bag)
{
	double delta = removal_delta(&plan->rounds[round].coverage, bag);

	return plan->per_word ? delta / (double) bag->size : delta;
}

/* Takes the current unit through the rounds, and stops at the first that removes it. */
static bool
survives(UnitReader *unit)
{
	const FilterPlan *plan = &unit->filter->plan;

	if (unit->group < 0 && plan->nrounds > 0)
		unit->group = groups_find(&plan->groups, unit->document->group);
	for (int round = 0; round < plan->nrounds; round++)
	{
		const Cut *cuts = plan->rounds[round].cuts;

		unit->rank = score_rank(score_bag(plan, round, &unit->filter->unit));
		if (cuts != NULL &&
			!before_cut((Place){unit->rank, unit->document->key, unit->line}, &cuts[unit->group]))
			return false;
	}
	return true;
}

static int64
unit_weight(const Filter *filter)
{
	return filter->plan.count_units ? 1 : filter->unit.size;
}

/* How many words a tally of this plan counts: none while the last round awaits its histogram. */
int32
filter_tally_words(const Filter *filter)
{
	const FilterPlan *plan = &filter->plan;

	return plan->nrounds > 0 && plan->rounds[plan->nrounds - 1].cuts == NULL ? 0 : plan->nwords;
}

/* Adds a document's survivors to a tally. */
void
filter_tally(Filter *filter, const Document *document, Tally *tally)
{
	UnitReader unit = read_units(filter, document);
	const Bag *bag = &filter->unit;
	int64 weight = 0;

	wire_check(tally->nwords == filter_tally_words(filter));
	if (filter->plan.nrounds == 0 && !(filter->plan.by_line && filter->plan.count_units))
	{
		/* Everything survives and no line needs counting, so skip the units. */
		int64 words = vocabulary_count(&filter->vocabulary, document->text.data,
									   document->text.size, tally->counts);

		tally->total += words;
		if (words > 0)
			tally_weigh(tally, (CellKey){document->group, 0}, filter->plan.count_units ? 1 : words);
		return;
	}

	while (next_unit(&unit))
	{
		if (!survives(&unit))
			continue;
		tally->total += bag->size;
		if (tally->nwords == 0)
		{
			CellKey key = {document->group, unit.rank >> bin_shift(&filter->plan.groups)};

			tally_weigh(tally, key, unit_weight(filter));
			continue;
		}
		weight += unit_weight(filter);
		for (int32 i = 0; i < bag->ndistinct; i++)
			tally->counts[bag->ids[i]] += bag->times[bag->ids[i]];
	}
	if (weight > 0)
		tally_weigh(tally, (CellKey){document->group, 0}, weight);
}

static void
check_all_cut(const Filter *filter)
{
	wire_check(filter->plan.nrounds > 0 && filter_tally_words(filter) > 0);
}

/* Lists a document's survivors that are not above the last round's ceiling. */
void
filter_write_candidates(Filter *filter, const Document *document, StringInfo output)
{
	UnitReader unit = read_units(filter, document);

	check_all_cut(filter);
	while (next_unit(&unit))
	{
		if (!survives(&unit) ||
			unit.rank > filter->plan.rounds[filter->plan.nrounds - 1].cuts[unit.group].ceiling)
			continue;
		put_number(output, unit.group);
		put_fixed(output, unit.rank, sizeof(Rank));
		put_bytes(output, document->key);
		put_number(output, unit.line);
		put_number(output, unit_weight(filter));
	}
}

Candidate
take_candidate(Bytes *input, const FilterPlan *plan)
{
	Candidate candidate;

	candidate.group = (int32) take_number(input, plan->groups.count - 1);
	candidate.place.rank = take_fixed(input, sizeof(Rank));
	candidate.place.key = take_bytes(input);
	candidate.place.line = (int32) take_number(input, PG_INT32_MAX);
	candidate.weight = take_number(input, PG_INT32_MAX);
	return candidate;
}

/* Fills in a verdict line by line. */
static void
judge_lines(UnitReader *unit, Verdict *verdict)
{
	Filter *filter = unit->filter;
	Bytes text = unit->document->text;
	LineEdit *edit = &verdict->edit;
	Lines lines = {0};
	int32 last_line = 0;
	bool last_kept = false;

	bag_clear(&filter->document);
	while (next_unit(unit))
	{
		bool kept = survives(unit);

		bag_merge(&filter->document, &filter->unit);
		edit_unit(edit, unit->line, unit->line + 1, kept);
		verdict->words_out += kept ? filter->unit.size : 0;
		if (last_line > 0 && kept != last_kept && !verdict->damaged)
		{
			if (lines.count == 0)
				lines = split_lines(text.data, text.size);
			verdict->damaged = lines_are_bound(lines, last_line, unit->line);
		}
		last_line = unit->line;
		last_kept = kept;
	}
	/* A final newline starts no line. */
	if (text.size > 0)
		edit_end(edit, unit->next_line - (text.data[text.size - 1] == '\n'));

	verdict->words_in = filter->document.size;
	if (verdict->words_in > 0)
		verdict->score = score_bag(&filter->plan, 0, &filter->document);
}

/* Writes what a finished plan decides about a document. */
void
filter_write_verdict(Filter *filter, const Document *document, StringInfo output)
{
	UnitReader unit = read_units(filter, document);
	Verdict verdict = {0};

	check_all_cut(filter);
	if (filter->plan.by_line)
		judge_lines(&unit, &verdict);
	else if (next_unit(&unit))
	{
		verdict.words_in = filter->unit.size;
		verdict.words_out = survives(&unit) ? verdict.words_in : 0;
		verdict.score = rank_score(unit.rank);
	}

	put_text_hash(output, document->text);
	put_fixed(output, score_rank(verdict.score), sizeof(Rank));
	put_number(output, verdict.words_in);
	put_number(output, verdict.words_out);
	put_number(output, verdict.damaged);
	put_edit(output, &verdict.edit);
}

Verdict
take_verdict(Bytes *input)
{
	Verdict verdict = {.text_hash = take_text_hash(input)};

	verdict.score = rank_score(take_fixed(input, sizeof(Rank)));
	verdict.words_in = take_number(input, PG_INT32_MAX);
	verdict.words_out = take_number(input, PG_INT32_MAX);
	verdict.damaged = take_number(input, 1);
	verdict.edit = take_edit(input);
	return verdict;
}
