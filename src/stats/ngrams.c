/*
 * Runs of words that a text shares with a benchmark.
 *
 * A run is known by a 64-bit rolling hash of its case-folded words. The index is a small Bloom
 * filter of how the runs end, and their sorted hashes. At nearly every word of a text one look at
 * the filter settles it, however many lengths the runs have. The index is flat, so that it travels
 * to parallel workers as an ordinary value.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "stats/ngrams.h"
#include "text/hash.h"
#include "text/tokenizer.h"

#define MULTIPLIER UINT64CONST(0x9E3779B97F4A7C15)
#define HISTORY 128
#define PATTERNS_PER_FILTER_WORD 2

/* The hashes of a text up to each of its latest words, which give that of any recent run. */
typedef struct RollingHash
{
	int64 nwords;
	uint64 prefixes[HISTORY];
	uint64 powers[MAX_NGRAM + 1];
} RollingHash;

typedef struct NgramIndex
{
	int ngram;
	int min_words;
	size_t npatterns;
	size_t filter_words;
	const char *filter;
	const char *hashes;
} NgramIndex;

static void
rolling_init(RollingHash *hash)
{
	*hash = (RollingHash){.powers = {1}};
	for (int i = 1; i <= MAX_NGRAM; i++)
		hash->powers[i] = hash->powers[i - 1] * MULTIPLIER;
}

static inline void
rolling_add(RollingHash *hash, const Words *words, int32 i)
{
	WordSpan span = words->spans[i];
	uint64 prefix = hash->prefixes[hash->nwords++ & (HISTORY - 1)];

	hash->prefixes[hash->nwords & (HISTORY - 1)] =
		prefix * MULTIPLIER + hash_64(words->text + span.start, span.end - span.start, 0);
}

/* The hash of the latest so many words. */
static inline uint64
rolling_last(const RollingHash *hash, int length)
{
	return hash->prefixes[hash->nwords & (HISTORY - 1)] -
		   hash->prefixes[(hash->nwords - length) & (HISTORY - 1)] * hash->powers[length];
}

static inline size_t
filter_size(size_t npatterns)
{
	return npatterns / PATTERNS_PER_FILTER_WORD + 1;
}

static inline size_t
filter_position(uint64 hash, size_t filter_words)
{
	return (hash >> 32) * filter_words >> 32;
}

static inline uint64
filter_bits(uint64 hash)
{
	return UINT64CONST(1) << (hash >> 8 & 63) | UINT64CONST(1) << (hash >> 14 & 63) |
		   UINT64CONST(1) << (hash >> 20 & 63);
}

/* The index sits in a bytea, which is not aligned. */
static inline uint64
load_word(const char *array, size_t position)
{
	uint64 word;

	memcpy(&word, array + position * sizeof(uint64), sizeof(uint64));
	return word;
}

Patterns *
patterns_create(int ngram, int min_words, MemoryContext context)
{
	Patterns *patterns = MemoryContextAlloc(context, sizeof(Patterns));

	wire_check(ngram >= 1 && ngram <= MAX_NGRAM && min_words >= 1);
	*patterns = (Patterns){.ngram = ngram, .min_words = Min(min_words, ngram), .capacity = 1024};
	patterns->items = MemoryContextAlloc(context, patterns->capacity * sizeof(Pattern));
	return patterns;
}

static void
add_pattern(Patterns *patterns, const RollingHash *hash, int length)
{
	if (patterns->count == MAX_PATTERNS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("target has more than %d runs of words", MAX_PATTERNS),
				errhint("Split the target, and chain one operation for each part."));
	if (patterns->count == patterns->capacity)
	{
		patterns->capacity *= 2;
		patterns->items = repalloc(patterns->items, patterns->capacity * sizeof(Pattern));
	}
	patterns->items[patterns->count++] =
		(Pattern){rolling_last(hash, length), rolling_last(hash, patterns->min_words)};
}

/* Adds each run of ngram words, or the whole text if it is shorter but long enough. */
void
patterns_add(Patterns *patterns, Bytes text)
{
	WordReader reader = read_words(TOKENIZER_STANDARD_CASEFOLD, text.data, text.size);
	RollingHash hash;

	rolling_init(&hash);
	while (next_words(&reader))
	{
		for (int32 i = 0; i < reader.words.count; i++)
		{
			rolling_add(&hash, &reader.words, i);
			if (hash.nwords >= patterns->ngram)
				add_pattern(patterns, &hash, patterns->ngram);
		}
	}

	patterns->texts += hash.nwords > 0;
	if (hash.nwords < patterns->min_words)
		patterns->short_texts += hash.nwords > 0;
	else if (hash.nwords < patterns->ngram)
		add_pattern(patterns, &hash, (int) hash.nwords);
}

#define ST_SORT sort_patterns
#define ST_ELEMENT_TYPE Pattern
#define ST_COMPARE(a, b) (((a)->whole > (b)->whole) - ((a)->whole < (b)->whole))
#define ST_CHECK_FOR_INTERRUPTS
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

void
patterns_write_index(Patterns *patterns, StringInfo output)
{
	size_t filter_words = filter_size(patterns->count);
	uint64 *filter = palloc0(filter_words * sizeof(uint64));

	put_number(output, patterns->ngram);
	put_number(output, patterns->min_words);
	put_number(output, patterns->count);

	sort_patterns(patterns->items, patterns->count);
	for (const Pattern *item = patterns->items; item < patterns->items + patterns->count; item++)
	{
		CHECK_FOR_INTERRUPTS();
		filter[filter_position(item->ending, filter_words)] |= filter_bits(item->ending);
		appendBinaryStringInfo(output, (const char *) &item->whole, sizeof(uint64));
	}
	appendBinaryStringInfo(output, (const char *) filter, (int) (filter_words * sizeof(uint64)));
	pfree(filter);
}

static NgramIndex
read_index(Bytes input)
{
	NgramIndex index;

	index.ngram = (int) take_number(&input, MAX_NGRAM);
	index.min_words = (int) take_number(&input, index.ngram);
	index.npatterns = take_number(&input, MAX_PATTERNS);
	index.filter_words = filter_size(index.npatterns);
	index.hashes = take_raw(&input, index.npatterns * sizeof(uint64));
	index.filter = take_raw(&input, index.filter_words * sizeof(uint64));
	return index;
}

static bool
index_has(const NgramIndex *index, uint64 hash)
{
	size_t low = 0;
	size_t high = index->npatterns;

	while (low < high)
	{
		size_t middle = low + (high - low) / 2;

		if (load_word(index->hashes, middle) < hash)
			low = middle + 1;
		else
			high = middle;
	}
	return low < index->npatterns && load_word(index->hashes, low) == hash;
}

/* Returns the length of the longest indexed run that ends at the latest word, or zero. */
static inline int
match_length(const NgramIndex *index, const RollingHash *hash)
{
	uint64 ending;

	if (hash->nwords < index->min_words)
		return 0;
	ending = rolling_last(hash, index->min_words);
	if (likely(filter_bits(ending) &
			   ~load_word(index->filter, filter_position(ending, index->filter_words))))
		return 0;
	for (int length = (int) Min(index->ngram, hash->nwords); length >= index->min_words; length--)
		if (index_has(index, rolling_last(hash, length)))
			return length;
	return 0;
}

/* Appends the words of a text from first to before last, counted from 0, with spaces between. */
static void
append_words(StringInfo output, Bytes text, int64 first, int64 last)
{
	WordReader reader = read_words(TOKENIZER_STANDARD_CASEFOLD, text.data, text.size);

	for (int64 seen = 0; seen < last && next_words(&reader); seen += reader.words.count)
	{
		for (int64 i = Max(first - seen, 0); i < Min(last - seen, reader.words.count); i++)
		{
			WordSpan span = reader.words.spans[i];

			if (seen + i > first)
				appendStringInfoChar(output, ' ');
			appendBinaryStringInfo(output, reader.words.text + span.start, span.end - span.start);
		}
	}
}

/* If the text holds a run of the index, appends the first such run to words. */
bool
find_shared_words(Bytes index_bytes, Bytes text, StringInfo words)
{
	NgramIndex index = read_index(index_bytes);
	WordReader reader = read_words(TOKENIZER_STANDARD_CASEFOLD, text.data, text.size);
	RollingHash hash;

	rolling_init(&hash);
	while (next_words(&reader))
	{
		for (int32 i = 0; i < reader.words.count; i++)
		{
			int length;

			rolling_add(&hash, &reader.words, i);
			length = match_length(&index, &hash);
			if (length > 0)
			{
				append_words(words, text, hash.nwords - length, hash.nwords);
				return true;
			}
		}
	}
	return false;
}
