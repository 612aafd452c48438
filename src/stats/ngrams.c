/*
 * Runs of words that a document shares with a benchmark.
 *
 * A run is ngram words of a text, or all of a shorter one. The index has the texts that hold each
 * run, behind a Bloom filter of anchors, which are the 4-grams of the texts. Even the shortest run
 * holds several anchors in a row, so only every few words of a document need a look at the filter,
 * however many lengths the runs have.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "stats/hash_filter.h"
#include "stats/ngrams.h"
#include "stats/postings.h"

#define MAX_ANCHOR_WORDS 4
#define BATCH_SIZE 64

struct RunIndex
{
	const Benchmark *benchmark;
	int shortest; /* of the runs */
	int anchor_words;
	HashFilter anchors;
	Postings runs;
};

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
		int numbers = 0;

		if (!benchmark->texts[text].by_runs)
			continue;
		for (int32 i = 0; i < words.count; i++)
		{
			uint64 leaving = i >= ngram ? words.items[i - ngram] * power : 0;

			sum = (sum + (words.items[i] - leaving)) * RUN_MULTIPLIER;
			numbers += count_number_change(words.items, i, length);
			if (i >= length - 1 && is_telling_run(numbers, length))
				postings_add(builder, run_mix(sum), text);
		}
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
	return index;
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
		run = postings_find(&index->runs, run_mix(sum));
		if (run.count == 0)
			continue;
		number_set_add(found, run.first);
		if (matches->last == 0 || matches->last == last + 1)
		{
			matches->first = last + 1 - length;
			matches->last = last + 1;
		}
	}
}

/* Adds each text that shares a run with a document, and marks the first such run. */
void
find_runs(const RunIndex *index, WordHashes words, Matches *matches)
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
	{
		PostingRange run = postings_from(&index->runs, found.items[i]);

		CHECK_FOR_INTERRUPTS();
		for (uint32 posting = run.first; posting < run.first + run.count; posting++)
			number_set_add(&matches->texts, posting_text(&index->runs, posting));
	}
}
