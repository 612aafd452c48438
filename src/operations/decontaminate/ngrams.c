/*
 * Runs of words that a document shares with a benchmark.
 *
 * A run is ngram words of a text, or all of a shorter one. The index has the texts that hold each
 * run, behind a Bloom filter of anchors, which are the 4-grams of the texts. Even the shortest run
 * holds several anchors in a row, so only every few words of a document need a look at the filter,
 * however many lengths the runs have.
 *
 * Runs of formulas are left out. A text that has no others is found by its opening run, and must
 * then be there in full.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/decontaminate/ngrams.h"
#include "operations/decontaminate/postings.h"
#include "util/hash_filter.h"

#define MAX_ANCHOR_WORDS 4
#define BATCH_SIZE 64
#define WORD_IS_SYMBOL (WORD_IS_LETTER | WORD_IS_NUMBER)

struct RunIndex
{
	const Benchmark *benchmark;
	int shortest; /* of the runs */
	int anchor_words;
	HashFilter anchors;
	Postings runs;
	Postings openings;
	uint32 *fewest_holders; /* of any of a text's runs; zero if it has none */
	bits8 *names_none; /* by first posting: runs, such as a preamble's, found to name no text */
};

/*
 * Is at most half of a run filler? That is its symbols, and up to as many repeats of its other
 * words. Formulas, tables and drawing code have more, and unrelated texts share them.
 */
static inline bool
is_telling_run(const uint32 *run, int length, int symbols)
{
	int spare = length / 2 - symbols;
	uint64 seen = 0;

	if (symbols <= spare)
		return true;
	for (int i = 0; i < length && spare >= 0; i++)
	{
		uint64 bit = (uint64) !(run[i] & WORD_IS_SYMBOL) << (run[i] >> 26);

		if (seen & bit)
		{
			int first = 0;

			while (run[first] != run[i])
				first++;
			spare -= first < i;
		}
		seen |= bit;
	}
	return spare >= 0;
}

static void
list_runs(PostingsBuilder *builder, void *state)
{
	const Benchmark *benchmark = ((RunIndex *) state)->benchmark;
	int ngram = benchmark->rules.ngram;
	uint64 power = 1;

	for (int i = 0; i < ngram; i++)
		power *= RUN_MULTIPLIER;
	for (int32 text = 0; text < benchmark->ntexts; text++)
	{
		WordHashes words = benchmark->texts[text].words;
		int length = Min(words.count, ngram);
		uint64 sum = 0; /* the run_sum() of the latest words */
		int symbols = 0;

		if (!benchmark->texts[text].by_runs)
			continue;
		for (int32 i = 0; i < words.count; i++)
		{
			uint64 leaving = i >= ngram ? words.items[i - ngram] * power : 0;

			sum = (sum + (words.items[i] - leaving)) * RUN_MULTIPLIER;
			symbols += count_kind_change(words.items, i, length, WORD_IS_SYMBOL);
			if (i >= length - 1 && is_telling_run(words.items + i + 1 - length, length, symbols))
				postings_add(builder, run_mix(sum), text);
		}
	}
}

static void
list_openings(PostingsBuilder *builder, void *state)
{
	const RunIndex *index = state;

	for (int32 text = 0; text < index->benchmark->ntexts; text++)
	{
		WordHashes words = index->benchmark->texts[text].words;
		int length = Min(words.count, index->benchmark->rules.ngram);

		if (index->benchmark->texts[text].by_runs && index->fewest_holders[text] == 0)
			postings_add(builder, run_hash(words.items, length), text);
	}
}

static inline uint64
anchor_hash(const RunIndex *index, WordHashes words, int32 last)
{
	if (likely(index->anchor_words == MAX_ANCHOR_WORDS))
		return run_hash(words.items + last + 1 - MAX_ANCHOR_WORDS, MAX_ANCHOR_WORDS);
	return run_hash(words.items + last + 1 - index->anchor_words, index->anchor_words);
}

/* Hashes a batch of anchors, and starts to fetch their parts of the filter. Returns how many. */
static inline int
fetch_anchors(const RunIndex *index, WordHashes words, int32 last, int stride, uint64 *hashes)
{
	int count = 0;

	CHECK_FOR_INTERRUPTS();
	for (; count < BATCH_SIZE && last < words.count; last += stride)
	{
		hashes[count] = anchor_hash(index, words, last);
		filter_prefetch(index->anchors, hashes[count++]);
	}
	return count;
}

static void
add_anchors(RunIndex *index, WordHashes words)
{
	for (int32 last = index->anchor_words - 1; last < words.count; last += BATCH_SIZE)
	{
		uint64 hashes[BATCH_SIZE];
		int count = fetch_anchors(index, words, last, 1, hashes);

		for (int i = 0; i < count; i++)
			filter_add(index->anchors, hashes[i]);
	}
}

RunIndex *
index_runs(const Benchmark *benchmark)
{
	RunIndex *index = palloc(sizeof(RunIndex));
	size_t nruns = 0;

	*index = (RunIndex){.benchmark = benchmark,
						.shortest = benchmark->rules.ngram,
						.anchors = filter_create(benchmark->nwords)};
	for (int32 text = 0; text < benchmark->ntexts; text++)
	{
		int32 nwords = benchmark->texts[text].words.count;

		if (benchmark->texts[text].by_runs)
		{
			index->shortest = Min(index->shortest, nwords);
			nruns += Max(nwords - benchmark->rules.ngram, 0) + 1;
		}
	}
	index->anchor_words = Min(index->shortest, MAX_ANCHOR_WORDS);
	for (int32 text = 0; text < benchmark->ntexts; text++)
		if (benchmark->texts[text].by_runs)
			add_anchors(index, benchmark->texts[text].words);
	index->runs = postings_build(nruns, benchmark->ntexts, list_runs, index);
	index->fewest_holders = postings_fewest_holders(&index->runs, benchmark->ntexts);
	index->names_none = palloc0(index->runs.count / BITS_PER_BYTE + 1);
	index->openings = postings_build(benchmark->ntexts, benchmark->ntexts, list_openings, index);
	return index;
}

/* Keeps the match that ends first, and of those the longest. */
static inline void
mark_words(Matches *matches, int32 first, int32 last)
{
	if (matches->last == 0 || matches->last == last)
	{
		matches->first = first;
		matches->last = last;
	}
}

/* Adds the texts with one opening that stand in full from one word on. */
static void
find_whole_texts(const RunIndex *index, PostingRange opening, WordHashes words, int32 first,
				 Matches *matches)
{
	for (uint32 posting = opening.first; posting < opening.first + opening.count; posting++)
	{
		int32 text = posting_text(&index->openings, posting);
		WordHashes whole = index->benchmark->texts[text].words;

		CHECK_FOR_INTERRUPTS();
		if (whole.count <= words.count - first &&
			memcmp(whole.items, words.items + first, whole.count * sizeof(uint32)) == 0)
		{
			number_set_add(&matches->texts, text);
			mark_words(matches, first, first + whole.count);
		}
	}
}

/* Adds the runs that end at one word to those found, each as its first posting. */
static void
find_runs_ending(const RunIndex *index, WordHashes words, int32 last, NumberSet *found,
				 Matches *matches)
{
	int32 earliest = last - index->shortest + index->anchor_words;
	uint64 sum = 0;
	uint64 power = 1;

	if (!filter_may_have(index->anchors, anchor_hash(index, words, last)) ||
		!filter_may_have(index->anchors, anchor_hash(index, words, earliest)))
		return;
	for (int length = 1; length <= Min(index->benchmark->rules.ngram, last + 1); length++)
	{
		PostingRange run;

		sum += words.items[last + 1 - length] * (power *= RUN_MULTIPLIER);
		if (length < index->shortest)
			continue;
		find_whole_texts(index, postings_find(&index->openings, run_mix(sum)), words,
						 last + 1 - length, matches);
		run = postings_find(&index->runs, run_mix(sum));
		if (run.count == 0)
			continue;
		number_set_add(found, run.first);
		mark_words(matches, last + 1 - length, last + 1);
	}
}

/* Do only the columns of one row hold a run? Those are neighbours among the texts. */
static bool
is_of_one_row(const RunIndex *index, PostingRange run)
{
	const BenchmarkText *texts = index->benchmark->texts;
	const BenchmarkText *first = &texts[posting_text(&index->runs, run.first)];
	const BenchmarkText *last = &texts[posting_text(&index->runs, run.first + run.count - 1)];

	return first->nids > 0 && last->nids > 0 && strcmp(first->ids[0], last->ids[0]) == 0;
}

/* Adds the texts that have no rarer run than this one. */
static void
name_texts(RunIndex *index, uint32 first, Matches *matches)
{
	bits8 *byte = &index->names_none[first / BITS_PER_BYTE];
	bits8 bit = 1 << first % BITS_PER_BYTE;
	PostingRange run;
	bool is_own;
	bool names_any = false;

	if (*byte & bit)
		return;
	CHECK_FOR_INTERRUPTS();
	run = postings_from(&index->runs, first);
	is_own = is_of_one_row(index, run);
	for (uint32 posting = run.first; posting < run.first + run.count; posting++)
	{
		int32 text = posting_text(&index->runs, posting);

		if (is_own || run.count == index->fewest_holders[text])
		{
			number_set_add(&matches->texts, text);
			names_any = true;
		}
	}
	*byte |= names_any ? 0 : bit;
}

/* Marks the first run that a document shares, and adds each text of whose rarest runs it has one.
 */
void
find_runs(RunIndex *index, WordHashes words, Matches *matches)
{
	int stride = index->shortest - index->anchor_words + 1;
	NumberSet found = {0};

	for (int32 last = index->shortest - 1; last < words.count;)
	{
		uint64 hashes[BATCH_SIZE];
		int count = fetch_anchors(index, words, last, stride, hashes);

		/* Every run that ends from one anchor to before the next holds that anchor. */
		for (int i = 0; i < count; i++, last += stride)
			if (unlikely(filter_may_have(index->anchors, hashes[i])))
				for (int32 end = last; end < Min(last + stride, words.count); end++)
					find_runs_ending(index, words, end, &found, matches);
	}

	if (found.count == 0)
		return;
	found.count = sort_distinct(found.items, found.count);
	for (size_t i = 0; i < found.count; i++)
		name_texts(index, found.items[i], matches);
}
