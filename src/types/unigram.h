/*
 * The stored form of curate.unigram.
 */
#ifndef CURATE_UNIGRAM_H
#define CURATE_UNIGRAM_H

#include "text/word_sort.h"
#include "uce/uce.h"
#include "util/arguments.h"

#define UNIGRAM_FORMAT 1

/*
 * The header is followed by int64 counts[nwords], uint32 ends[nwords], and the words' bytes, in
 * byte order and without separators. No count is zero and no byte is left unset, so equal content
 * gives equal bytes.
 */
typedef struct Unigram
{
	int32 vl_len_;
	uint8 format;
	uint8 tokenizer;
	uint16 reserved1;
	Hash128 digest; /* of all that follows, seeded with the tokenizer; caches are keyed on it */
	int64 total;
	int32 nwords;
	int32 reserved2;
	int64 counts[FLEXIBLE_ARRAY_MEMBER];
} Unigram;

#define GETARG_UNIGRAM(n) unigram_open(PG_GETARG_VARLENA_P(n))

extern void check_format(const char *type, int format, int newest);
extern const Unigram *unigram_open(const void *value);
extern const Unigram *unigram_header(Datum datum);

extern Unigram *unigram_make(Tokenizer tokenizer, const WordCount *words, size_t nwords);
extern Unigram *unigram_from_table(Tokenizer tokenizer, const WordTable *table);
extern Unigram *unigram_of_text(Tokenizer tokenizer, Bytes text);
extern void count_text(WordTable *table, Tokenizer tokenizer, Bytes text);
extern void check_word_count(WordCount word);
extern WordCount take_word(Bytes *input);

extern WordCount *unigram_words(const Unigram *unigram);
extern int32 unigram_find(const Unigram *unigram, const char *word, int32 size);
extern int64 *unigram_counts_of(const Unigram *corpus, const Unigram *target);
extern int64 subtract_counts(int64 count, WordCount word);

static inline void
report_empty_target(void)
{
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("target is empty"),
			errhint("Give a target that has at least one word."));
}

static inline void
check_target(const Unigram *target)
{
	if (target->nwords == 0)
		report_empty_target();
}

static inline WordCount
unigram_word(const Unigram *unigram, int32 index)
{
	const uint32 *ends = (const uint32 *) (unigram->counts + unigram->nwords);
	const char *bytes = (const char *) (ends + unigram->nwords);
	uint32 start = index > 0 ? ends[index - 1] : 0;

	return (WordCount){bytes + start, (int32) (ends[index] - start), unigram->counts[index]};
}

static inline Counts
unigram_counts(const Unigram *unigram)
{
	return (Counts){unigram->counts, unigram->total};
}

#endif
