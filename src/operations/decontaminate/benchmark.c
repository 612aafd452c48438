/*
 * The target of decontaminate, as the hashes of its words.
 *
 * The packed form is a version, a digest of the rest, the rules, the texts and their ids. A word is
 * a zero and its hash where it first occurs, and afterwards its number in that order. Common words
 * come early, and so get short numbers.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "operations/decontaminate/benchmark.h"
#include "operations/decontaminate/matches.h"
#include "text/hash.h"
#include "text/typography.h"
#include "util/sort_hashes.h"

#define PACKED_VERSION 2
#define FLAG_BY_RUNS 0x1
#define FLAG_BY_OVERLAP 0x2

/* Fewer distinct words than this, numbers and letters aside, would be found by chance. */
#define MIN_OVERLAP_WORDS 6

/* A word is common if more than so many texts hold it, and more than one in so many. */
#define COMMON_TEXTS 50
#define COMMON_ONE_IN 100

/* A stock phrase has fewer words than this, all common, and opens so many longer texts. */
#define STOCK_PHRASE_WORDS 13
#define STOCK_PHRASE_USES 3

typedef struct WordNumber
{
	uint32 word;
	uint32 number;
	char status;
} WordNumber;

#define SH_PREFIX word_numbers
#define SH_ELEMENT_TYPE WordNumber
#define SH_KEY_TYPE uint32
#define SH_KEY word
#define SH_HASH_KEY(table, key) ((key) >> 2)
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline pg_attribute_unused()
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

typedef struct KnownText
{
	uint64 hash;
	int32 number;
	uint8 nids;
	char status;
} KnownText;

#define SH_PREFIX known_texts
#define SH_ELEMENT_TYPE KnownText
#define SH_KEY_TYPE uint64
#define SH_KEY hash
#define SH_HASH_KEY(table, key) ((uint32) (key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline pg_attribute_unused()
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* A distinct word, while the texts are unpacked. */
typedef struct WordCount
{
	uint32 word;
	int32 holders;
	int32 last_holder;
} WordCount;

static void
check_rules(MatchRules rules)
{
	wire_check(rules.ngram >= 1 && rules.ngram <= MAX_NGRAM && rules.min_words >= 1 &&
			   rules.overlap >= 0 && rules.overlap <= 1);
}

BenchmarkPacker *
benchmark_begin(MatchRules rules)
{
	BenchmarkPacker *packer = palloc(sizeof(BenchmarkPacker));

	check_rules(rules);
	rules.min_words = Min(rules.min_words, rules.ngram);
	*packer = (BenchmarkPacker){.rules = rules,
								.numbers = word_numbers_create(CurrentMemoryContext, 1024, NULL),
								.known = known_texts_create(CurrentMemoryContext, 1024, NULL)};
	initStringInfo(&packer->texts);
	initStringInfo(&packer->ids);
	return packer;
}

/* A text whose every run is mostly numbers is too like a calendar or a table. */
static bool
has_verbal_run(WordHashes words, int length)
{
	int numbers = 0;

	for (int32 i = 0; i < words.count; i++)
	{
		numbers += count_kind_change(words.items, i, length, WORD_IS_NUMBER);
		if (i >= length - 1 && 2 * numbers <= length)
			return true;
	}
	return false;
}

static bool
has_varied_words(WordHashes words)
{
	uint32 seen[MIN_OVERLAP_WORDS];
	int nseen = 0;

	for (int32 i = 0; i < words.count && nseen < MIN_OVERLAP_WORDS; i++)
	{
		bool counts = !(words.items[i] & (WORD_IS_LETTER | WORD_IS_NUMBER));

		for (int j = 0; j < nseen; j++)
			counts &= seen[j] != words.items[i];
		if (counts)
			seen[nseen++] = words.items[i];
	}
	return nseen == MIN_OVERLAP_WORDS;
}

static void
put_words(BenchmarkPacker *packer, WordHashes words)
{
	packer->nwords += words.count;
	if (packer->nwords > MAX_BENCHMARK_WORDS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("target has more than %d words", MAX_BENCHMARK_WORDS),
				errhint("Split the target, and chain one operation for each part."));

	put_number(&packer->texts, words.count);
	for (int32 i = 0; i < words.count; i++)
	{
		bool found;
		WordNumber *entry = word_numbers_insert(packer->numbers, words.items[i], &found);

		CHECK_FOR_INTERRUPTS();
		put_number(&packer->texts, found ? entry->number : 0);
		if (!found)
		{
			entry->number = packer->numbers->members;
			put_fixed(&packer->texts, entry->word, sizeof(uint32));
		}
	}
}

/* Equal texts count as one, which keeps the ids that it is given first. */
static void
put_text(BenchmarkPacker *packer, WordHashes words, int flags, const char *id)
{
	bool found;
	KnownText *text = known_texts_insert(
		packer->known, hash_64(words.items, words.count * sizeof(uint32), flags), &found);

	if (!found)
	{
		text->number = (int32) packer->known->members - 1;
		text->nids = 0;
		put_number(&packer->texts, flags);
		put_words(packer, words);
	}
	if (id != NULL && text->nids < MAX_MATCHED_IDS)
	{
		text->nids++;
		packer->nids++;
		put_number(&packer->ids, text->number);
		put_bytes(&packer->ids, (Bytes){id, strlen(id)});
	}
}

void
benchmark_add(BenchmarkPacker *packer, Bytes text, const char *id)
{
	MatchRules rules = packer->rules;
	PlainText plain = strip_typography(text);
	WordHashes words = hash_quoted_words(plain.text.data, plain.text.size);
	bool is_long;
	int flags = 0;

	if (words.count == 0)
		return;
	packer->added_texts++;

	/* Losing its apostrophes does not make a text too short. */
	is_long = words.count + Min(plain.contractions, words.count) >= rules.min_words;
	if (is_long && has_verbal_run(words, Min(words.count, rules.ngram)))
		flags |= FLAG_BY_RUNS;
	if (rules.overlap > 0 && has_varied_words(words))
		flags |= FLAG_BY_OVERLAP;

	if (flags == 0)
	{
		packer->short_texts += !is_long;
		packer->numeric_texts += is_long;
		return;
	}
	put_text(packer, words, flags, id);
}

void
benchmark_pack(const BenchmarkPacker *packer, StringInfo output)
{
	StringInfoData rest;
	uint64 overlap;

	memcpy(&overlap, &packer->rules.overlap, sizeof(overlap));
	initStringInfo(&rest);
	put_number(&rest, packer->rules.ngram);
	put_number(&rest, packer->rules.min_words);
	put_fixed(&rest, overlap, sizeof(overlap));
	put_number(&rest, packer->known->members);
	put_number(&rest, packer->nwords);
	put_number(&rest, packer->numbers->members);
	appendBinaryStringInfo(&rest, packer->texts.data, packer->texts.len);
	put_number(&rest, packer->nids);
	appendBinaryStringInfo(&rest, packer->ids.data, packer->ids.len);

	put_number(output, PACKED_VERSION);
	put_fixed(output, hash_64(rest.data, rest.len, 0), sizeof(uint64));
	appendBinaryStringInfo(output, rest.data, rest.len);
}

/* An earlier version's words are not those that documents now get. */
bool
benchmark_is_current(Bytes packed)
{
	return take_number(&packed, PG_INT64_MAX) == PACKED_VERSION;
}

static uint64
take_digest(Bytes *packed)
{
	wire_check(take_number(packed, PACKED_VERSION) == PACKED_VERSION);
	return take_fixed(packed, sizeof(uint64));
}

/* Tells packed benchmarks apart without reading them. */
uint64
benchmark_digest(Bytes packed)
{
	return take_digest(&packed);
}

static void
list_common_words(Benchmark *benchmark, const WordCount *counts, int64 ndistinct)
{
	int32 most = Max(COMMON_TEXTS, benchmark->ntexts / COMMON_ONE_IN);

	benchmark->ncommon = 0;
	benchmark->common_words = palloc(benchmark->nwords / most * sizeof(uint64));
	for (int64 i = 0; i < ndistinct; i++)
		if (counts[i].holders > most)
			benchmark->common_words[benchmark->ncommon++] = counts[i].word;
	benchmark->ncommon = sort_distinct(benchmark->common_words, benchmark->ncommon);
}

bool
is_common_word(const Benchmark *benchmark, uint32 word)
{
	return find_sorted(benchmark->common_words, benchmark->ncommon, word) >= 0;
}

static bool
has_only_common_words(const Benchmark *benchmark, WordHashes words)
{
	for (int32 i = 0; i < words.count; i++)
		if (!(words.items[i] & WORD_IS_LETTER) &&
			(words.items[i] & WORD_IS_NUMBER || !is_common_word(benchmark, words.items[i])))
			return false;
	return true;
}

/* "Which of the following is true?" is the question of many items, and points to none. */
static void
leave_out_stock_phrases(Benchmark *benchmark)
{
	BenchmarkText *end = benchmark->texts + benchmark->ntexts;
	NumberSet phrases = {0};
	int32 *uses;

	for (BenchmarkText *text = benchmark->texts; text < end; text++)
		if (text->words.count < STOCK_PHRASE_WORDS && has_only_common_words(benchmark, text->words))
			number_set_add(&phrases, run_sum(text->words.items, text->words.count));
	phrases.count = sort_distinct(phrases.items, phrases.count);
	uses = palloc0(phrases.count * sizeof(int32));

	for (BenchmarkText *text = benchmark->texts; text < end; text++)
	{
		uint64 sum = 0;

		CHECK_FOR_INTERRUPTS();
		for (int32 i = 0; i + 1 < Min(text->words.count, STOCK_PHRASE_WORDS); i++)
		{
			int64 phrase;

			sum = (sum + text->words.items[i]) * RUN_MULTIPLIER;
			if ((phrase = find_sorted(phrases.items, phrases.count, sum)) >= 0)
				uses[phrase]++;
		}
	}

	benchmark->stock_phrases = 0;
	for (BenchmarkText *text = benchmark->texts; text < end; text++)
	{
		int64 phrase = text->words.count >= STOCK_PHRASE_WORDS
						   ? -1
						   : find_sorted(phrases.items, phrases.count,
										 run_sum(text->words.items, text->words.count));

		if (phrase >= 0 && uses[phrase] >= STOCK_PHRASE_USES)
		{
			text->by_runs = text->by_overlap = false;
			benchmark->stock_phrases++;
		}
	}
}

static void
take_texts(Bytes *packed, Benchmark *benchmark)
{
	int64 ndistinct = take_number(packed, (int64) benchmark->nwords);
	uint32 *words = palloc(benchmark->nwords * sizeof(uint32));
	WordCount *counts = palloc_extended(ndistinct * sizeof(WordCount), MCXT_ALLOC_HUGE);
	int64 nknown = 0;
	int64 nread = 0;

	for (int32 text = 0; text < benchmark->ntexts; text++)
	{
		int64 flags = take_number(packed, FLAG_BY_RUNS | FLAG_BY_OVERLAP);
		int32 count = (int32) take_number(packed, (int64) benchmark->nwords - nread);

		wire_check(count > 0);
		benchmark->texts[text] = (BenchmarkText){.words = {words + nread, count},
												 .by_runs = flags & FLAG_BY_RUNS,
												 .by_overlap = flags & FLAG_BY_OVERLAP};
		for (int32 i = 0; i < count; i++)
		{
			int64 number = take_number(packed, nknown);
			WordCount *word;

			CHECK_FOR_INTERRUPTS();
			if (number == 0)
			{
				wire_check(nknown < ndistinct);
				counts[nknown] = (WordCount){take_fixed(packed, sizeof(uint32)), 0, -1};
				number = ++nknown;
			}
			word = &counts[number - 1];
			word->holders += word->last_holder != text;
			word->last_holder = text;
			words[nread++] = word->word;
		}
	}
	list_common_words(benchmark, counts, nknown);
	pfree(counts);
}

/* Reads the ids twice: to count those of each text, and then to list them. */
static void
take_ids(Bytes packed, Benchmark *benchmark)
{
	int64 nids = take_number(&packed, (int64) packed.size / 2);
	const char **places = palloc_extended(nids * sizeof(char *), MCXT_ALLOC_HUGE);
	char *strings = palloc(packed.size);
	Bytes again = packed;

	wire_check(nids == 0 || benchmark->ntexts > 0);
	for (int64 i = 0; i < nids; i++)
	{
		BenchmarkText *text = &benchmark->texts[take_number(&packed, benchmark->ntexts - 1)];
		Bytes id = take_bytes(&packed);

		CHECK_FOR_INTERRUPTS();
		wire_check(text->nids++ < MAX_MATCHED_IDS && pg_verifymbstr(id.data, (int) id.size, true));
	}
	for (BenchmarkText *text = benchmark->texts; text < benchmark->texts + benchmark->ntexts;
		 text++)
	{
		text->ids = places;
		places += text->nids;
		text->nids = 0;
	}
	for (int64 i = 0; i < nids; i++)
	{
		BenchmarkText *text = &benchmark->texts[take_number(&again, benchmark->ntexts - 1)];
		Bytes id = take_bytes(&again);

		text->ids[text->nids++] = memcpy(strings, id.data, id.size);
		strings += id.size;
		*strings++ = '\0';
	}
}

Benchmark
benchmark_unpack(Bytes packed)
{
	Benchmark benchmark;
	uint64 overlap;

	take_digest(&packed);
	benchmark.rules.ngram = (int) take_number(&packed, MAX_NGRAM);
	benchmark.rules.min_words = (int) take_number(&packed, MAX_NGRAM);
	overlap = take_fixed(&packed, sizeof(overlap));
	memcpy(&benchmark.rules.overlap, &overlap, sizeof(overlap));
	check_rules(benchmark.rules);
	benchmark.ntexts = (int32) take_number(&packed, (int64) packed.size / 3);
	benchmark.nwords = take_number(&packed, (int64) Min(packed.size, MAX_BENCHMARK_WORDS));
	benchmark.texts = palloc_extended(benchmark.ntexts * sizeof(BenchmarkText), MCXT_ALLOC_HUGE);
	take_texts(&packed, &benchmark);
	take_ids(packed, &benchmark);
	leave_out_stock_phrases(&benchmark);
	return benchmark;
}
