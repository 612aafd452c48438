/*
 * The target of decontaminate, as the hashes of its words.
 *
 * Packed, it takes about two bytes a word, so it is cheap to store and to send to workers and
 * shards. Each of them unpacks it, and builds the indexes that it searches.
 */
#ifndef CURATE_DECONTAMINATE_BENCHMARK_H
#define CURATE_DECONTAMINATE_BENCHMARK_H

#include "text/word_hashes.h"
#include "util/wire.h"

#define MAX_NGRAM 100
#define MAX_BENCHMARK_WORDS 100000000

/* A document names no more rows than this, so a text needs to know no more of its own. */
#define MAX_MATCHED_IDS 100

/* When a document matches a text. */
typedef struct MatchRules
{
	int ngram;
	int min_words;
	double overlap; /* zero turns it off */
} MatchRules;

/* All the texts of the target that have these words. */
typedef struct BenchmarkText
{
	WordHashes words;
	const char **ids; /* of the first rows that hold it, in any column */
	uint8 nids;
	bool by_runs;	 /* is it long enough to match by a run of words? */
	bool by_overlap; /* has it enough distinct words to match by overlap? */
} BenchmarkText;

typedef struct Benchmark
{
	MatchRules rules;
	size_t nwords;
	int32 ntexts;
	BenchmarkText *texts;
	int32
		stock_phrases; /* the texts that match nothing, since they open many and tell none apart */
	size_t ncommon;
	uint64 *common_words; /* sorted: those that too many texts hold to tell one from another */
} Benchmark;

/* A benchmark, while its texts are being added. */
typedef struct BenchmarkPacker
{
	MatchRules rules;
	size_t nwords;
	int64 added_texts;
	int64 short_texts;	 /* these match nothing, and are left out */
	int64 numeric_texts; /* and so are these */
	struct word_numbers_hash *numbers;
	struct known_texts_hash *known;
	int32 nids;
	StringInfoData texts;
	StringInfoData ids;
} BenchmarkPacker;

/* How the count of one kind of word among the latest so many changes at one more word. */
static inline int
count_kind_change(const uint32 *words, int32 last, int length, uint32 kind)
{
	return ((words[last] & kind) != 0) - (last >= length && (words[last - length] & kind) != 0);
}

extern BenchmarkPacker *benchmark_begin(MatchRules rules);
extern void benchmark_add(BenchmarkPacker *packer, Bytes text, const char *id);
extern void benchmark_pack(const BenchmarkPacker *packer, StringInfo output);

extern bool benchmark_is_current(Bytes packed);
extern uint64 benchmark_digest(Bytes packed);
extern Benchmark benchmark_unpack(Bytes packed);
extern bool is_common_word(const Benchmark *benchmark, uint32 word);

#endif
