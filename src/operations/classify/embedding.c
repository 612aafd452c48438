/*
 * The mean of a text's input rows.
 *
 * Most words have been seen before, so a cache holds the sum of each recent word's rows. Words are
 * taken a batch at a time, in passes, so that one pass can prefetch what the next will read.
 *
 * The order of all additions depends on the text alone: a word's rows are summed first, whether or
 * not the cache will hold them, and the words are then added as they stand in the text. So neither
 * the processor nor the earlier texts can change a bit of the result.
 */
#include "postgres.h"

#include <sys/mman.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "miscadmin.h"
#include "operations/classify/embedding.h"
#include "port/pg_bitutils.h"

#define END_WORD "</s>"
#define WORD_NGRAM_FACTOR 116049371

#define BLOCK_SIZE 64
/* A batch is full at this many words. Its last block, and the end word, may add to them. */
#define BATCH_WORDS 256
#define MAX_BATCH (BATCH_WORDS + BLOCK_SIZE / 2 + 1)
#define CACHE_SIZE (12 * 1024 * 1024)
#define MAX_CACHED_WORDS (128 * 1024)
#define HUGE_PAGE_SIZE (2 * 1024 * 1024)

/* A word of up to 16 bytes, padded with zeros. Longer words are not cached. */
typedef struct CacheKey
{
	uint64 halves[2];
} CacheKey;

typedef struct CachedWord
{
	CacheKey key;
	uint32 hash;
	uint32 nrows;
	float sum[FLEXIBLE_ARRAY_MEMBER];
} CachedWord;

/* A word that the cache lacks. */
typedef struct NewWord
{
	int32 place; /* in the batch */
	int32 number;
	uint32 hash;
	uint32 nrows;
	bool is_label;
} NewWord;

struct Embedder
{
	const Classifier *model;
	uint64 bucket_inverse;
	char *cache;
	size_t entry_size;
	int cache_shift;

	/* The text so far */
	double *total;
	int64 nrows;
	int64 nwords;
	uint64 last_ngrams[MAX_NGRAM]; /* [n] is the hash of the last n words */

	/* The batch */
	int count;
	Bytes words[MAX_BATCH];
	CacheKey keys[MAX_BATCH];
	CachedWord *entries[MAX_BATCH];
	const float *rows[MAX_BATCH];
	uint32 hashes[MAX_BATCH];
	NewWord new_words[MAX_BATCH];
	float *new_sums;
	float *sum;
};

/* With small pages, a look in the cache would spend most of its time translating the address. */
static char *
allocate_cache(size_t size)
{
	char *cache = (char *) TYPEALIGN(HUGE_PAGE_SIZE, palloc(size + HUGE_PAGE_SIZE));

#ifdef MADV_HUGEPAGE
	(void) madvise(cache, size, MADV_HUGEPAGE);
#endif
	return memset(cache, 0, size);
}

Embedder *
embedder_create(const Classifier *model)
{
	Embedder *embedder = palloc0(sizeof(Embedder));
	size_t row_size = model->width * sizeof(float);
	size_t entry_size = TYPEALIGN(32, offsetof(CachedWord, sum) + row_size);
	int bits = pg_leftmost_one_pos32(Min(CACHE_SIZE / entry_size, MAX_CACHED_WORDS));

	embedder->model = model;
	embedder->bucket_inverse = PG_UINT64_MAX / Max(model->header.nbuckets, 1);
	embedder->cache = allocate_cache(entry_size << bits);
	embedder->entry_size = entry_size;
	embedder->cache_shift = 64 - bits;
	embedder->total = palloc(model->width * sizeof(double));
	embedder->new_sums = palloc(MAX_BATCH * row_size);
	embedder->sum = palloc(row_size);
	return embedder;
}

/* Adds some columns of the rows to a sum, which stays in registers meanwhile. */
static pg_attribute_always_inline void
add_columns(float *sum, const float *const *rows, int count, uint32 first, int nvectors)
{
	FourFloats parts[4];

	memcpy(parts, sum + first, nvectors * sizeof(FourFloats));
	for (int i = 0; i < count; i++)
#pragma GCC unroll 4
		for (int v = 0; v < nvectors; v++)
			parts[v] += ((const FourFloats *) (rows[i] + first))[v];
	memcpy(sum + first, parts, nvectors * sizeof(FourFloats));
}

static void
add_rows(float *restrict sum, const float *const *rows, int count, uint32 width)
{
	uint32 done = 0;

	if (width == 1)
		for (int i = 0; i < count; i++)
			*sum += *rows[i];
	for (; done + 16 <= width; done += 16)
		add_columns(sum, rows, count, done, 4);
	if (width - done == 12)
		add_columns(sum, rows, count, done, 3);
	else if (width - done == 8)
		add_columns(sum, rows, count, done, 2);
	else if (width - done == 4)
		add_columns(sum, rows, count, done, 1);
}

/* Returns hash % nbuckets. The estimate of the quotient is at most one too low. */
static inline uint32
bucket_of(uint64 hash, uint32 nbuckets, uint64 inverse)
{
#ifdef HAVE_INT128
	uint64 rest = hash - (uint64) ((uint128) hash * inverse >> 64) * nbuckets;

	return rest >= nbuckets ? rest - nbuckets : rest;
#else
	return hash % nbuckets;
#endif
}

/* Adds the rows of up to MAX_BATCH n-grams to a sum, and returns how many of them had one. */
static int
add_ngrams(const Embedder *embedder, float *sum, const uint64 *hashes, int count)
{
	const Classifier *model = embedder->model;
	const float *first = model->input + (size_t) model->header.nwords * model->width;
	uint32 buckets[MAX_BATCH];
	const float *rows[MAX_BATCH];
	int nrows = 0;

	if (model->pruned)
	{
		for (int i = 0; i < count; i++)
		{
			uint32 bucket = bucket_of(hashes[i], model->header.nbuckets, embedder->bucket_inverse);

			buckets[nrows] = bucket;
			nrows += (int) (model->groups[bucket / 32].kept >> bucket % 32 & 1);
		}
		for (int i = 0; i < nrows; i++)
		{
			BucketGroup group = model->groups[buckets[i] / 32];
			size_t row = group.before + pg_popcount32(group.kept & ((1U << buckets[i] % 32) - 1));

			rows[i] = first + row * model->width;
			__builtin_prefetch(rows[i]);
		}
	}
	else
		for (; nrows < count; nrows++)
		{
			size_t row = bucket_of(hashes[nrows], model->header.nbuckets, embedder->bucket_inverse);

			rows[nrows] = first + row * model->width;
			__builtin_prefetch(rows[nrows]);
			__builtin_prefetch(rows[nrows] + model->width - 1);
		}
	add_rows(sum, rows, nrows, model->width);
	return nrows;
}

/* Adds the character n-grams of "<word>", and returns how many had a row. */
static int64
add_char_ngrams(const Embedder *embedder, float *sum, Bytes word)
{
	int min_chars = (int) embedder->model->header.min_chars;
	int max_chars = (int) embedder->model->header.max_chars;
	uint32 open[MAX_NGRAM + 1]; /* [n] is the hash of the last n characters */
	uint64 hashes[MAX_BATCH];
	int longest = 1;
	int count = 0;
	int64 nrows = 0;

	open[0] = FNV_START;
	open[1] = fnv_step(FNV_START, '<');
	for (size_t i = 0; i <= word.size;)
	{
		/* A bracket alone is no n-gram. */
		bool closes = i == word.size;
		int shortest = closes ? Max(min_chars, 2) : min_chars;
		char first = (char) (closes ? '>' : word.data[i]);

		longest = Min(longest + 1, max_chars);
		for (int n = longest; n >= 1; n--)
			open[n] = fnv_step(open[n - 1], first);
		for (i++; i < word.size && (word.data[i] & 0xC0) == 0x80; i++)
			for (int n = longest; n >= 1; n--)
				open[n] = fnv_step(open[n], word.data[i]);
		for (int n = shortest; n <= longest; n++)
			hashes[count++] = open[n];
		if (count > MAX_BATCH - MAX_NGRAM)
		{
			CHECK_FOR_INTERRUPTS();
			nrows += add_ngrams(embedder, sum, hashes, count);
			count = 0;
		}
	}
	return nrows + add_ngrams(embedder, sum, hashes, count);
}

/* Adds the n-grams that end at each word of the batch. */
static void
add_word_ngrams(Embedder *embedder, int count)
{
	uint64 ngrams[MAX_BATCH];

	/* fastText widens a word's hash as if it were signed. */
	for (int i = 0; i < count; i++)
		ngrams[i] = (int64) (int32) embedder->hashes[i];
	for (int n = 2; n <= (int) embedder->model->header.max_words; n++)
	{
		uint64 shorter = embedder->last_ngrams[n - 1];
		int too_early = (int) Min(Max(n - 1 - embedder->nwords, 0), count);

		for (int i = 0; i < count; i++)
		{
			uint64 ngram = shorter * WORD_NGRAM_FACTOR + (int64) (int32) embedder->hashes[i];

			shorter = ngrams[i];
			ngrams[i] = ngram;
		}
		embedder->last_ngrams[n - 1] = shorter;
		embedder->nrows +=
			add_ngrams(embedder, embedder->sum, ngrams + too_early, count - too_early);
	}
	embedder->nwords += count;
}

static inline bool
is_end_word(Bytes word)
{
	return word.size == strlen(END_WORD) && memcmp(word.data, END_WORD, strlen(END_WORD)) == 0;
}

/* Sums the rows of each word that the cache lacks. Returns whether any was a label. */
static bool
sum_new_words(Embedder *embedder, int count)
{
	const Classifier *model = embedder->model;
	bool has_labels = false;

	for (NewWord *new = embedder->new_words; new < embedder->new_words + count; new ++)
	{
		new->hash = fnv_hash(embedder->words[new->place]);
		__builtin_prefetch(&model->slots[name_home(model, new->hash)]);
	}
	for (NewWord *new = embedder->new_words; new < embedder->new_words + count; new ++)
		__builtin_prefetch(model->names + model->slots[name_home(model, new->hash)].offset);
	for (NewWord *new = embedder->new_words; new < embedder->new_words + count; new ++)
	{
		Bytes word = embedder->words[new->place];

		new->number = classifier_find_name(model, word, new->hash);
		new->is_label =
			new->number < 0 ? has_label_prefix(word) : new->number >= (int32) model->header.nwords;
		has_labels |= new->is_label;
		if (new->number >= 0 && !new->is_label)
			__builtin_prefetch(model->input + (size_t) new->number * model->width);
	}

	memset(embedder->new_sums, 0, count * sizeof(float) * model->width);
	for (int i = 0; i < count; i++)
	{
		NewWord *new = &embedder->new_words[i];
		Bytes word = embedder->words[new->place];
		float *sum = embedder->new_sums + (size_t) i * model->width;
		int64 nrows = new->number >= 0;

		embedder->rows[new->place] = sum;
		embedder->hashes[new->place] = new->hash;
		if (new->is_label)
			continue;
		if (new->number >= 0)
			memcpy(sum, model->input + (size_t) new->number * model->width,
				   model->width * sizeof(float));
		if (model->header.max_chars > 0 && !is_end_word(word))
			nrows += add_char_ngrams(embedder, sum, word);
		new->nrows = nrows;
		embedder->nrows += nrows;
	}
	return has_labels;
}

static void
cache_new_words(Embedder *embedder, int count)
{
	for (const NewWord *new = embedder->new_words; new < embedder->new_words + count; new ++)
	{
		CachedWord *entry = embedder->entries[new->place];

		if (new->is_label || embedder->words[new->place].size > sizeof(CacheKey))
			continue;
		entry->key = embedder->keys[new->place];
		entry->hash = new->hash;
		entry->nrows = new->nrows;
		memcpy(entry->sum, embedder->rows[new->place], embedder->model->width * sizeof(float));
	}
}

/* Word n-grams pass over a label. Returns the number of hashes that are left. */
static int
remove_label_hashes(Embedder *embedder, int nnew)
{
	const NewWord *new = embedder->new_words;
	int left = 0;

	for (int i = 0; i < embedder->count; i++)
	{
		bool is_new = new < embedder->new_words + nnew &&new->place == i;

		if (!is_new || !new->is_label)
			embedder->hashes[left++] = embedder->hashes[i];
		new += is_new;
	}
	return left;
}

static void
add_batch(Embedder *embedder)
{
	uint32 width = embedder->model->width;
	int count = embedder->count;
	int64 nrows = 0;
	int nnew = 0;

	for (int i = 0; i < count; i++)
	{
		const CachedWord *entry = embedder->entries[i];
		int missed = ((entry->key.halves[0] ^ embedder->keys[i].halves[0]) |
					  (entry->key.halves[1] ^ embedder->keys[i].halves[1])) != 0;

		/* No branch here, since a miss cannot be predicted. What is wrong is overwritten below. */
		embedder->rows[i] = entry->sum;
		embedder->hashes[i] = entry->hash;
		nrows += entry->nrows & (missed - 1);
		embedder->new_words[nnew].place = i;
		nnew += missed;
	}
	embedder->nrows += nrows;
	if (sum_new_words(embedder, nnew))
		count = remove_label_hashes(embedder, nnew);

	memset(embedder->sum, 0, width * sizeof(float));
	add_rows(embedder->sum, embedder->rows, embedder->count, width);
	if (embedder->model->header.max_words > 1)
		add_word_ngrams(embedder, count);
	for (uint32 i = 0; i < width; i++)
		embedder->total[i] += embedder->sum[i];

	/* Not sooner: a new word may take the entry of another word of the batch. */
	cache_new_words(embedder, nnew);
}

/* Puts a word in the batch, and prefetches its entry. Memory may be read up to the limit. */
static pg_attribute_always_inline void
put_word(Embedder *embedder, int place, Bytes word, const char *limit)
{
	static const uint8 masks[2 * sizeof(CacheKey)] = {255, 255, 255, 255, 255, 255, 255, 255,
													  255, 255, 255, 255, 255, 255, 255, 255};
	/* No entry has this key, since no word starts with a zero byte. */
	CacheKey key = {{0, 1}};
	uint64 hash;
	char *entry;

	if (likely(word.size <= sizeof(CacheKey)))
	{
		CacheKey mask;
		CacheKey last = {0};

		if (likely(limit - word.data >= (ptrdiff_t) sizeof(key)))
			memcpy(&key, word.data, sizeof(key));
		else
			key = *(CacheKey *) memcpy(&last, word.data, word.size);
		memcpy(&mask, masks + sizeof(mask) - word.size, sizeof(mask));
		key.halves[0] &= mask.halves[0];
		key.halves[1] &= mask.halves[1];
	}
	hash = key.halves[0] * UINT64CONST(0x9E3779B97F4A7C15) +
		   key.halves[1] * UINT64CONST(0xC2B2AE3D27D4EB4F);
	entry = embedder->cache + (hash >> embedder->cache_shift) * embedder->entry_size;
	__builtin_prefetch(entry);
	__builtin_prefetch(entry + embedder->entry_size - 1);
	embedder->words[place] = word;
	embedder->keys[place] = key;
	embedder->entries[place] = (CachedWord *) entry;
}

/* Returns a bit for each byte of a block that is ASCII white space, or lies beyond the text. */
static inline uint64
find_spaces(const char *block, size_t size)
{
	uint64 spaces = 0;

#ifdef __SSE2__
	if (likely(size >= BLOCK_SIZE))
	{
#pragma GCC unroll 4
		for (int i = 0; i < BLOCK_SIZE; i += 16)
		{
			__m128i bytes = _mm_loadu_si128((const __m128i *) (block + i));
			__m128i controls = _mm_and_si128(_mm_cmpgt_epi8(bytes, _mm_set1_epi8('\t' - 1)),
											 _mm_cmplt_epi8(bytes, _mm_set1_epi8('\r' + 1)));
			__m128i blanks = _mm_cmpeq_epi8(bytes, _mm_set1_epi8(' '));

			spaces |= (uint64) _mm_movemask_epi8(_mm_or_si128(controls, blanks)) << i;
		}
		return spaces;
	}
#endif
	for (size_t i = 0; i < Min(size, BLOCK_SIZE); i++)
		spaces |= (uint64) ((block[i] == ' ') | ((uint8) (block[i] - '\t') <= '\r' - '\t')) << i;
	return size < BLOCK_SIZE ? spaces | PG_UINT64_MAX << size : spaces;
}

/* Adds all full batches, and returns how many words wait in the last. A literal END_WORD ends the
 * text. */
static int
add_words(Embedder *embedder, Bytes text)
{
	const char *limit = text.data + text.size;
	const char *start = text.data;
	bool in_word = false; /* has a word begun, at start, and not yet ended? */
	int count = 0;

	for (size_t offset = 0; offset <= text.size; offset += BLOCK_SIZE)
	{
		const char *block = text.data + offset;
		uint64 letters = ~find_spaces(block, text.size - offset);
		uint64 after_letters = letters << 1 | in_word;
		uint64 starts = letters & ~after_letters;

		for (uint64 ends = ~letters & after_letters; ends != 0; ends &= ends - 1)
		{
			Bytes word;

			if (!in_word)
			{
				start = block + pg_rightmost_one_pos64(starts);
				starts &= starts - 1;
			}
			word = (Bytes){start, block + pg_rightmost_one_pos64(ends) - start};
			in_word = false;
			if (unlikely(is_end_word(word)))
				return count;
			put_word(embedder, count++, word, limit);
		}
		if (starts != 0)
		{
			start = block + pg_rightmost_one_pos64(starts);
			in_word = true;
		}
		if (count >= BATCH_WORDS)
		{
			CHECK_FOR_INTERRUPTS();
			embedder->count = count;
			add_batch(embedder);
			count = 0;
		}
	}
	return count;
}

/* Returns the mean, which lasts until the next call, or NULL if nothing in the text has a row. */
const float *
embed_text(Embedder *embedder, Bytes text)
{
	static const char end_word[sizeof(CacheKey)] = END_WORD;
	uint32 width = embedder->model->width;

	memset(embedder->total, 0, width * sizeof(double));
	embedder->nrows = 0;
	embedder->nwords = 0;
	embedder->count = add_words(embedder, text);
	put_word(embedder, embedder->count++, (Bytes){end_word, strlen(END_WORD)},
			 end_word + sizeof(end_word));
	add_batch(embedder);

	if (embedder->nrows == 0)
		return NULL;
	for (uint32 i = 0; i < width; i++)
		embedder->sum[i] = (float) (embedder->total[i] / (double) embedder->nrows);
	return embedder->sum;
}
