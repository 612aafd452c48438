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

/* When a document matches a text. */
typedef struct MatchRules
{
	int ngram;
	int min_words;
	double overlap; /* zero turns it off */
} MatchRules;

typedef struct BenchmarkText
{
	WordHashes words;
	const char *id;	 /* of its row, which may have several columns; NULL if that has none */
	bool by_runs;	 /* is it long enough to match by a run of words? */
	bool by_overlap; /* has it enough distinct words to match by overlap? */
} BenchmarkText;

typedef struct Benchmark
{
	MatchRules rules;
	size_t nwords;
	int32 ntexts;
	BenchmarkText *texts;
} Benchmark;

/* A benchmark, while its texts are being added. */
typedef struct BenchmarkPacker
{
	MatchRules rules;
	size_t nwords;
	int32 ntexts;
	int32 short_texts;	 /* these match nothing, and are left out */
	int32 numeric_texts; /* and so are these */
	struct word_numbers_hash *numbers;
	StringInfoData texts;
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

extern uint64 benchmark_digest(Bytes packed);
extern Benchmark benchmark_unpack(Bytes packed);

#endif
