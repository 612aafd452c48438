/*
 * The target of decontaminate, as the hashes of its words.
 *
 * The packed form is a version, a digest of the rest, the rules and the texts. A word is a zero and
 * its hash where it first occurs, and afterwards its number in that order. Common words come early,
 * and so get short numbers.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "operations/decontaminate/benchmark.h"
#include "text/hash.h"
#include "text/tokenizer.h"
#include "text/typography.h"

#define PACKED_VERSION 1
#define FLAG_BY_RUNS 0x1
#define FLAG_BY_OVERLAP 0x2
#define FLAG_HAS_ID 0x4

/* Fewer distinct words than this, numbers and letters aside, would be found by chance. */
#define MIN_OVERLAP_WORDS 6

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
								.numbers = word_numbers_create(CurrentMemoryContext, 1024, NULL)};
	initStringInfo(&packer->texts);
	return packer;
}

static int64
count_standard_words(Bytes text)
{
	WordReader reader = read_words(TOKENIZER_STANDARD_CASEFOLD, text.data, text.size);
	int64 count = 0;

	while (next_words(&reader))
		count += reader.words.count;
	return count;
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

void
benchmark_add(BenchmarkPacker *packer, Bytes text, const char *id)
{
	MatchRules rules = packer->rules;
	Bytes plain = text;
	WordHashes words;
	bool is_long;
	int flags = 0;

	plain.data = strip_typography(text.data, &plain.size);
	words = hash_quoted_words(plain.data, plain.size);
	if (words.count == 0)
		return;

	/* Losing its apostrophes does not make a text too short. */
	is_long = words.count >= rules.min_words || count_standard_words(text) >= rules.min_words;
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
	packer->ntexts++;
	put_number(&packer->texts, flags | (id != NULL ? FLAG_HAS_ID : 0));
	if (id != NULL)
		put_bytes(&packer->texts, (Bytes){id, strlen(id)});
	put_words(packer, words);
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
	put_number(&rest, packer->ntexts);
	put_number(&rest, packer->nwords);
	put_number(&rest, packer->numbers->members);
	appendBinaryStringInfo(&rest, packer->texts.data, packer->texts.len);

	put_number(output, PACKED_VERSION);
	put_fixed(output, hash_64(rest.data, rest.len, 0), sizeof(uint64));
	appendBinaryStringInfo(output, rest.data, rest.len);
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

static const char *
take_id(Bytes *packed)
{
	Bytes id = take_bytes(packed);

	wire_check(pg_verifymbstr(id.data, (int) id.size, true));
	return pnstrdup(id.data, id.size);
}

Benchmark
benchmark_unpack(Bytes packed)
{
	Benchmark benchmark;
	uint64 overlap;
	int64 ndistinct;
	int64 nknown = 0;
	int64 nread = 0;
	uint32 *known;
	uint32 *words;

	take_digest(&packed);
	benchmark.rules.ngram = (int) take_number(&packed, MAX_NGRAM);
	benchmark.rules.min_words = (int) take_number(&packed, MAX_NGRAM);
	overlap = take_fixed(&packed, sizeof(overlap));
	memcpy(&benchmark.rules.overlap, &overlap, sizeof(overlap));
	check_rules(benchmark.rules);
	benchmark.ntexts = (int32) take_number(&packed, (int64) packed.size / 3);
	benchmark.nwords = take_number(&packed, (int64) Min(packed.size, MAX_BENCHMARK_WORDS));
	ndistinct = take_number(&packed, (int64) benchmark.nwords);

	benchmark.texts = palloc_extended(benchmark.ntexts * sizeof(BenchmarkText), MCXT_ALLOC_HUGE);
	words = palloc(benchmark.nwords * sizeof(uint32));
	known = palloc((ndistinct + 1) * sizeof(uint32));
	for (BenchmarkText *text = benchmark.texts; text < benchmark.texts + benchmark.ntexts; text++)
	{
		int64 flags = take_number(&packed, FLAG_BY_RUNS | FLAG_BY_OVERLAP | FLAG_HAS_ID);

		*text = (BenchmarkText){.words.items = words + nread,
								.id = flags & FLAG_HAS_ID ? take_id(&packed) : NULL,
								.by_runs = flags & FLAG_BY_RUNS,
								.by_overlap = flags & FLAG_BY_OVERLAP};
		text->words.count = (int32) take_number(&packed, (int64) benchmark.nwords - nread);
		wire_check(text->words.count > 0);
		for (int32 i = 0; i < text->words.count; i++)
		{
			int64 number = take_number(&packed, nknown);

			CHECK_FOR_INTERRUPTS();
			if (number == 0)
			{
				number = ++nknown;
				wire_check(nknown <= ndistinct);
				known[number] = take_fixed(&packed, sizeof(uint32));
			}
			words[nread++] = known[number];
		}
	}
	pfree(known);
	return benchmark;
}
