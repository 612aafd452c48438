/*
 * What the priced method does with one document: split it into blocks of word ids, and then write
 * those for the fit, or price them, or count them.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "operations/uce_filter/passages.h"
#include "operations/uce_filter/pricing.h"
#include "util/count.h"

/* The least that may be kept or removed. It has words, and runs to the next block. */
typedef struct Block
{
	int32 line; /* its first, from 1 */
	int32 word; /* its first, from 0 */
	bool resumes;
} Block;

/* A document as blocks. It lasts until the next is read. */
typedef struct Reading
{
	const Document *document;
	Lines lines; /* none if the unit is the document */
	const uint32 *ids;
	int32 nblocks;
	Block *blocks; /* and one more, which marks the end */
} Reading;

/* Reads a list into the current memory context. The bytes must last as long. */
Pricer *
pricer_prepare(Bytes list_bytes)
{
	Pricer *pricer = palloc(sizeof(Pricer));
	const PriceList *list = &pricer->list;
	WordCount *words;

	pricer->list = price_list_read(list_bytes);
	pricer->prices = palloc0((list->nwords + 1) * sizeof(uint32));
	words = palloc(list->nwords * sizeof(WordCount));
	for (int32 i = 0; i < list->nwords; i++)
	{
		pricer->prices[i + 1] = (uint32) list->words[i].count;
		/* A vocabulary favours frequent words, whose counts Zipf's law gives well enough. */
		words[i] = (WordCount){list->words[i].word, list->words[i].size, list->nwords / (i + 1)};
	}
	vocabulary_init(&pricer->vocabulary, list->tokenizer, words, list->nwords,
					CurrentMemoryContext);
	pfree(words);
	return pricer;
}

/* Returns how many of a piece's words start before an offset. */
static inline int32
words_before(const Words *words, int32 offset)
{
	const WordSpan *low = words->spans;

	if (words->count == 0)
		return 0;
	for (int32 count = words->count; count > 1; count -= count / 2)
		low += low[count / 2].start < offset ? count / 2 : 0;
	return (int32) (low - words->spans) + (low->start < offset);
}

/* Starts a block, or marks the end. A block without words goes with the one before it. */
static inline void
start_block(Reading *reading, int32 line, int32 word, bool resumes)
{
	reading->nblocks += reading->blocks[reading->nblocks].word < word;
	reading->blocks[reading->nblocks] = (Block){line, word, resumes};
}

static Reading
read_blocks(const Pricer *pricer, const Document *document)
{
	static Scratch ids;
	static Scratch blocks;
	static Line one_line[2]; /* a text that cannot be cut is not worth splitting */
	Unit unit = pricer->list.unit;
	Bytes text = document->text;
	Reading reading = {.document = document};
	WordReader reader = read_words(pricer->list.tokenizer, text.data, text.size);
	const Words *words = &reader.words;
	int32 line = 1;
	int32 nwords = 0;

	if (unit != UNIT_DOCUMENT && text.size > 0)
	{
		one_line[1].start = (int32) text.size;
		reading.lines = memchr(text.data, '\n', text.size - 1) != NULL
							? split_lines(text.data, text.size)
							: (Lines){one_line, 1};
	}
	scratch_trim(&ids);
	scratch_trim(&blocks);
	reading.blocks = scratch_reserve(&blocks, (reading.lines.count + 2) * sizeof(Block));
	reading.blocks[0] = (Block){1, 0};

	for (; next_words(&reader); nwords += words->count)
	{
		const char *end = words->text + words->size;
		uint32 *all = scratch_reserve(&ids, ((size_t) nwords + words->count + 1) * sizeof(uint32));

		memcpy(all + nwords, word_table_lookup(&pricer->vocabulary.ids, words),
			   words->count * sizeof(uint32));
		for (const char *next = words->text; line < reading.lines.count && !document->whole &&
											 (next = memchr(next, '\n', end - next)) != NULL;)
		{
			next++;
			if (unit == UNIT_LINE || reading.lines.line[line].cut_before)
				start_block(&reading, line + 1,
							nwords + words_before(words, (int32) (next - words->text)),
							reading.lines.line[line].resumes);
			line++;
		}
	}
	start_block(&reading, reading.lines.count + 1, nwords, false);
	if (unit != UNIT_LINE)
		reading.blocks[0].line = 1;
	reading.ids = ids.data;
	return reading;
}

/* The share of the document's cost that lies before a block, by bytes and rounded down. */
static int64
cost_before(const Reading *reading, int32 block)
{
	int64 cost = reading->document->cost;
	int64 size = (int64) reading->document->text.size;
	int64 bytes;

	if (block == 0 || reading->lines.count == 0)
		return block == 0 ? 0 : cost;
	bytes = reading->lines.line[reading->blocks[block].line - 1].start;
	return cost / size * bytes + cost % size * bytes / size;
}

static void
put_group_and_cost(StringInfo output, const Document *document)
{
	put_number(output, (uint64) document->cost << 1 | (document->group != 0));
	if (document->group != 0)
		put_fixed(output, document->group, sizeof(uint64));
}

void
take_group_and_cost(Bytes *input, uint64 *group, int64 *cost)
{
	int64 head = take_number(input, 2 * MAX_COUNT + 1);

	*cost = head >> 1;
	*group = head & 1 ? take_fixed(input, sizeof(uint64)) : 0;
}

/* Writes the words that the target has, and then a zero. Frequent words take one byte. */
static void
put_ids(StringInfo output, const uint32 *ids, int32 count)
{
	uint8 *next;

	enlargeStringInfo(output, 4 * count + 4);
	next = (uint8 *) output->data + output->len;
	for (const uint32 *id = ids; id < ids + count; id++)
	{
		/* As put_number() does, but without a branch: ids have 24 bits and come in no pattern. */
		uint32 more[] = {*id >> 7 != 0, *id >> 14 != 0, *id >> 21 != 0};

		next[0] = (uint8) ((*id & 0x7F) | more[0] << 7);
		next[1] = (uint8) ((*id >> 7 & 0x7F) | more[1] << 7);
		next[2] = (uint8) ((*id >> 14 & 0x7F) | more[2] << 7);
		next[3] = (uint8) (*id >> 21);
		next += (*id != 0) + more[0] + more[1] + more[2];
	}
	*next++ = 0;
	output->len = (int) ((char *) next - output->data);
}

/* Writes the blocks of a document, or of its start, for the fit. */
void
pricer_write_sample(Pricer *pricer, const Document *document, StringInfo output)
{
	Bytes text = document->text;
	Document start = *document;
	Reading reading;
	int32 nblocks;

	if (text.size > SAMPLE_TEXT_BYTES)
	{
		start.text.size =
			pg_encoding_mbcliplen(PG_UTF8, text.data, (int) text.size, SAMPLE_TEXT_BYTES);
		start.cost = (int64) ((double) start.cost * SAMPLE_TEXT_BYTES / (double) text.size) +
					 (start.cost > 0);
	}
	reading = read_blocks(pricer, &start);
	nblocks =
		Min(reading.nblocks, (int32) (start.text.size + SAMPLE_ROW_BYTES) / SAMPLE_BLOCK_BYTES);
	if (nblocks == 0)
		return;

	put_group_and_cost(output, &start);
	put_number(output, nblocks);
	for (int32 i = 0; i < nblocks; i++)
	{
		int32 first = reading.blocks[i].word;
		int32 nwords = reading.blocks[i + 1].word - first;

		put_number(output, (uint64) nwords << 1 | reading.blocks[i].resumes);
		if (start.cost > 0)
			put_number(output, cost_before(&reading, i + 1) - cost_before(&reading, i));
		put_ids(output, reading.ids + first, nwords);
	}
}

/* Joins a document's blocks into the units that it is judged by. */
static Passage *
price_blocks(const Pricer *pricer, const Reading *reading, int32 *npassages)
{
	Mark *marks = palloc_extended((reading->nblocks + 1) * sizeof(Mark), MCXT_ALLOC_HUGE);
	Passage *passages = palloc_extended(reading->nblocks * sizeof(Passage), MCXT_ALLOC_HUGE);

	marks[0] = (Mark){0};
	for (int32 i = 0; i < reading->nblocks; i++)
	{
		int32 first = reading->blocks[i].word;
		int32 end = reading->blocks[i + 1].word;

		marks[i + 1] = (Mark){
			end, marks[i].price + price_of(pricer->prices, reading->ids + first, end - first),
			reading->blocks[i + 1].resumes};
	}
	*npassages = find_passages(marks, reading->nblocks, pricer->list.cut_price,
							   pricer->list.unit == UNIT_PASSAGE, passages);
	pfree(marks);
	return passages;
}

void
pricer_write_scores(Pricer *pricer, const Document *document, StringInfo output)
{
	Reading reading = read_blocks(pricer, document);
	int32 npassages;
	Passage *passages = price_blocks(pricer, &reading, &npassages);
	int32 last_line = 0;

	put_text_hash(output, document->text);
	put_group_and_cost(output, document);
	put_number(output, reading.lines.count);
	put_number(output, npassages);
	for (int32 i = 0, first = 0; i < npassages; first = passages[i++].end)
	{
		int32 end = passages[i].end;
		int32 line = reading.blocks[first].line;
		bool bound = pricer->list.unit == UNIT_LINE && i > 0 &&
					 lines_are_bound(reading.lines, last_line, line);

		put_level(output, passages[i].level);
		put_number(output, (uint64) (line - last_line) << 1 | bound);
		put_number(output, reading.blocks[end].word - reading.blocks[first].word);
		if (document->cost > 0)
			put_number(output, cost_before(&reading, end) - cost_before(&reading, first));
		last_line = line;
	}
}

ScoredDocument
take_scored(Bytes *input)
{
	ScoredDocument scored = {.text_hash = take_text_hash(input)};
	int32 line = 0;
	int64 cost_left;

	take_group_and_cost(input, &scored.group, &scored.cost);
	cost_left = scored.cost;
	scored.nlines = (int32) take_number(input, PG_INT32_MAX - 1);
	scored.nunits = (int32) take_number(input, (int64) input->size / 6);
	scored.units = palloc_extended(scored.nunits * sizeof(ScoredUnit), MCXT_ALLOC_HUGE);
	for (ScoredUnit *unit = scored.units; unit < scored.units + scored.nunits; unit++)
	{
		int64 step;

		unit->level = take_level(input);
		step = take_number(input, 2 * (int64) (Max(scored.nlines, 1) - line) + 1);
		unit->line = line += (int32) (step >> 1);
		unit->bound = step & 1;
		unit->words = (int32) take_number(input, PG_INT32_MAX);
		unit->weight = scored.cost > 0 ? take_number(input, cost_left) : unit->words;
		cost_left -= unit->weight;
		wire_check(step > 1 && unit->words > 0);
	}
	return scored;
}

/* Applies the cut of a document's group, and sets the weight of what it keeps. */
Verdict
judge_scored(const PriceList *list, const ScoredDocument *scored, Bytes key, int64 *weight)
{
	Verdict verdict = {.text_hash = scored->text_hash};
	const Cut *cut =
		scored->nunits > 0 ? &list->cuts[groups_find(&list->groups, scored->group)] : NULL;
	bool last_kept = false;

	*weight = 0;
	for (int32 i = 0; i < scored->nunits; i++)
	{
		const ScoredUnit *unit = &scored->units[i];
		bool kept = before_cut(unit_place(unit, key), cut);
		int32 next_line = i + 1 < scored->nunits ? unit[1].line : scored->nlines + 1;

		verdict.score += (double) unit->level * unit->words;
		verdict.words_in += unit->words;
		verdict.words_out += kept ? unit->words : 0;
		*weight += kept ? unit->weight : 0;
		verdict.damaged |= unit->bound && kept != last_kept;
		last_kept = kept;
		if (list->unit != UNIT_DOCUMENT)
			edit_unit(&verdict.edit, unit->line,
					  list->unit == UNIT_LINE ? unit->line + 1 : next_line, kept);
	}
	edit_end(&verdict.edit, scored->nlines);
	/* Joining blocks moves price between neighbours, and leaves the document's sum as it was. */
	if (verdict.words_in > 0)
		verdict.score = verdict.score / (double) verdict.words_in / list->threshold;
	return verdict;
}

/* A tally counts the removed words by id, id 0 included, and then the kept ones. */
int32
pricer_tally_words(const Pricer *pricer)
{
	return 2 * (pricer->list.nwords + 1);
}

void
pricer_tally(Pricer *pricer, const Document *document, Tally *tally)
{
	const PriceList *list = &pricer->list;
	Reading reading = read_blocks(pricer, document);
	int32 npassages;
	Passage *passages = price_blocks(pricer, &reading, &npassages);

	wire_check(tally->nwords == pricer_tally_words(pricer));
	for (int32 i = 0, first = 0; i < npassages; first = passages[i++].end)
	{
		Place place = {score_rank(passages[i].level), document->key, reading.blocks[first].line};
		bool kept = before_cut(place, &list->cuts[groups_find(&list->groups, document->group)]);
		int64 *counts = tally->counts + 1 + (kept ? list->nwords + 1 : 0);
		const uint32 *end = reading.ids + reading.blocks[passages[i].end].word;

		for (const uint32 *id = reading.ids + reading.blocks[first].word; id < end; id++)
			counts[*id]++;
	}
}
