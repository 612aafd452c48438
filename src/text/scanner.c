/*
 * Word boundaries in normalised text.
 *
 * Each block of 64 bytes becomes a mask with one bit for each byte that is part of a word. ASCII
 * is classified a block at a time, other characters are then added one by one, and the places
 * where the mask changes are the boundaries. No branch depends on the length of a word.
 */
#include "postgres.h"

#if defined(__x86_64__) && defined(__GNUC__)
#include <immintrin.h>
#define HAVE_AVX2_PATH
#define AVX2_FUNCTION __attribute__((target("avx2,bmi,popcnt")))
#endif

#include "text/char_class.h"
#include "text/scanner.h"

#define BLOCK_SIZE 64

typedef struct BlockMasks
{
	uint64 word;	  /* bytes of words */
	uint64 non_ascii; /* bytes of other characters than ASCII */
} BlockMasks;

/* The steps that have a vector form. */
typedef struct ScannerPath
{
	void (*classify)(const char *text, int32 nblocks, BlockMasks *masks);
	int32 (*list_edges)(const BlockMasks *masks, int32 nblocks, int32 *edges);
} ScannerPath;

bool scanner_portable = false;

static void
classify_portable(const char *text, int32 nblocks, BlockMasks *masks)
{
	for (int32 block = 0; block < nblocks; block++, text += BLOCK_SIZE)
	{
		BlockMasks mask = {0};

		for (int i = 0; i < BLOCK_SIZE; i++)
		{
			uint8 byte = text[i];
			bool word =
				((uint8) ((byte | 0x20) - 'a') < 26) | ((uint8) (byte - '0') < 10) | (byte == '_');

			mask.word |= (uint64) word << i;
			mask.non_ascii |= (uint64) (byte >> 7) << i;
		}
		masks[block] = mask;
	}
}

/* Lists the offsets at which a word starts or ends. It writes up to eight entries too many. */
static pg_attribute_always_inline int32
list_edges(const BlockMasks *masks, int32 nblocks, int32 *edges)
{
	int32 nedges = 0;
	uint64 carry = 0;

	for (int32 block = 0; block < nblocks; block++)
	{
		uint64 word = masks[block].word;
		uint64 changes = word ^ (word << 1 | carry);
		int32 *next = edges + nedges;

		carry = word >> 63;
		nedges += __builtin_popcountll(changes);
		for (; changes != 0; next += 8)
		{
#pragma GCC unroll 8
			for (int i = 0; i < 8; i++)
			{
				next[i] = block * BLOCK_SIZE + __builtin_ctzll(changes | UINT64CONST(1) << 63);
				changes &= changes - 1;
			}
		}
	}
	return nedges;
}

static int32
list_edges_portable(const BlockMasks *masks, int32 nblocks, int32 *edges)
{
	return list_edges(masks, nblocks, edges);
}

#ifdef HAVE_AVX2_PATH

AVX2_FUNCTION static inline __m256i
bytes_between(__m256i bytes, char first, char last)
{
	return _mm256_and_si256(_mm256_cmpgt_epi8(bytes, _mm256_set1_epi8((char) (first - 1))),
							_mm256_cmpgt_epi8(_mm256_set1_epi8((char) (last + 1)), bytes));
}

AVX2_FUNCTION static inline uint64
word_bits(__m256i bytes)
{
	__m256i letters = bytes_between(_mm256_or_si256(bytes, _mm256_set1_epi8(0x20)), 'a', 'z');
	__m256i digits = bytes_between(bytes, '0', '9');
	__m256i underscores = _mm256_cmpeq_epi8(bytes, _mm256_set1_epi8('_'));

	return (uint32) _mm256_movemask_epi8(
		_mm256_or_si256(letters, _mm256_or_si256(digits, underscores)));
}

AVX2_FUNCTION static void
classify_avx2(const char *text, int32 nblocks, BlockMasks *masks)
{
	for (int32 block = 0; block < nblocks; block++, text += BLOCK_SIZE)
	{
		__m256i low = _mm256_loadu_si256((const __m256i *) text);
		__m256i high = _mm256_loadu_si256((const __m256i *) (text + 32));

		masks[block].word = word_bits(low) | word_bits(high) << 32;
		masks[block].non_ascii =
			(uint32) _mm256_movemask_epi8(low) | (uint64) (uint32) _mm256_movemask_epi8(high) << 32;
	}
}

AVX2_FUNCTION static int32
list_edges_avx2(const BlockMasks *masks, int32 nblocks, int32 *edges)
{
	return list_edges(masks, nblocks, edges);
}

#endif

static ScannerPath
choose_path(void)
{
#ifdef HAVE_AVX2_PATH
	if (!scanner_portable && __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi"))
		return (ScannerPath){classify_avx2, list_edges_avx2};
#endif
	return (ScannerPath){classify_portable, list_edges_portable};
}

/* Adds the characters outside ASCII to the word masks, and returns all their classes, ORed. */
static CharClass
classify_non_ascii(const char *text, int32 size, bool keep_marks, BlockMasks *masks, int32 nblocks)
{
	CharClass in_word = keep_marks ? CHAR_WORD | CHAR_EXTENDS : CHAR_WORD;
	CharClass seen = 0;

	for (int32 block = 0; block < nblocks; block++)
	{
		BlockMasks *mask = &masks[block];

		while (mask->non_ascii != 0)
		{
			int bit = __builtin_ctzll(mask->non_ascii);
			int32 start = block * BLOCK_SIZE + bit;
			int32 end = start;
			CharClass class = char_class(char_next(text, &end, size));
			uint64 bytes = (UINT64CONST(1) << (end - start)) - 1;
			uint64 overhang = bytes >> 1 >> (63 - bit);
			bool after_word =
				bit > 0 ? mask->word >> (bit - 1) & 1 : block > 0 && mask[-1].word >> 63;

			mask->non_ascii &= ~(bytes << bit);
			mask[1].non_ascii &= ~overhang;
			if (class & (after_word ? in_word : CHAR_WORD))
			{
				mask->word |= bytes << bit;
				mask[1].word |= overhang;
			}
			seen |= class;
		}
	}
	return seen;
}

/*
 * Puts the runs of word characters of a padded text in spans, and returns their number. With
 * keep_marks, a mark or joiner continues a word that has begun.
 */
int32
scan_words(const char *text, int32 size, bool keep_marks, Scratch *spans, bool *needs_dictionary)
{
	static Scratch mask_buffer;
	ScannerPath path = choose_path();
	/* The last block reaches into the padding, which ends the last word. */
	int32 nblocks = size / BLOCK_SIZE + 1;
	BlockMasks *masks = scratch_reserve(&mask_buffer, (nblocks + 1) * sizeof(BlockMasks));
	int32 *edges = scratch_reserve(spans, (size + BLOCK_SIZE) * sizeof(int32));
	int32 nedges;

	path.classify(text, nblocks, masks);
	masks[nblocks] = (BlockMasks){0};
	*needs_dictionary =
		classify_non_ascii(text, size, keep_marks, masks, nblocks) & CHAR_DICTIONARY;
	nedges = path.list_edges(masks, nblocks, edges);
	scratch_trim(&mask_buffer);
	return nedges / 2;
}
