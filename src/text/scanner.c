/*
 * Word boundaries.
 *
 * Each block of 64 bytes becomes a mask with one bit for each byte that is part of a word. ASCII
 * is classified a block at a time. Other characters are taken for letters, and looked up one by one
 * to find the few that are not. The places where the mask changes are then the boundaries, so no
 * branch depends on the length of a word.
 */
#include "postgres.h"

#include "text/char_class.h"
#include "text/scanner.h"
#include "text/simd.h"

/* The steps that have a vector form. */
typedef struct ScannerPath
{
	void (*classify)(const char *text, int32 nblocks, BlockMasks *masks);
	int32 (*list_edges)(const BlockMasks *masks, int32 nblocks, int32 *edges);
} ScannerPath;

static Scratch mask_space;
static Scratch doubt_space;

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

			mask.word |= (uint64) (word | (byte >= 0x80)) << i;
			mask.leads |= (uint64) (byte >= 0xC0) << i;
		}
		masks[block] = mask;
	}
}

static int32
list_edges_portable(const BlockMasks *masks, int32 nblocks, int32 *edges)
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

#ifdef HAVE_X86_PATHS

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
		_mm256_or_si256(_mm256_or_si256(letters, digits), _mm256_or_si256(underscores, bytes)));
}

/* Finds the bytes whose two highest bits are set. */
AVX2_FUNCTION static inline uint64
lead_bits(__m256i bytes)
{
	return (uint32) _mm256_movemask_epi8(_mm256_and_si256(bytes, _mm256_add_epi8(bytes, bytes)));
}

AVX2_FUNCTION static void
classify_avx2(const char *text, int32 nblocks, BlockMasks *masks)
{
	for (int32 block = 0; block < nblocks; block++, text += BLOCK_SIZE)
	{
		__m256i low = _mm256_loadu_si256((const __m256i *) text);
		__m256i high = _mm256_loadu_si256((const __m256i *) (text + 32));

		masks[block].word = word_bits(low) | word_bits(high) << 32;
		masks[block].leads = lead_bits(low) | lead_bits(high) << 32;
	}
}

/* Lists the edges of eight bytes at a time from a table, and so has no branch to mispredict. */
AVX2_FUNCTION static int32
list_edges_avx2(const BlockMasks *masks, int32 nblocks, int32 *edges)
{
	__m256i offset = _mm256_setzero_si256();
	int32 *next = edges;
	uint64 carry = 0;

	for (int32 block = 0; block < nblocks; block++)
	{
		uint64 word = masks[block].word;
		uint64 changes = word ^ (word << 1 | carry);

		carry = word >> 63;
#pragma GCC unroll 8
		for (int shift = 0; shift < BLOCK_SIZE; shift += 8)
		{
			size_t byte = changes >> shift & 0xFF;
			__m128i found = places_of_bits(byte);

			_mm256_storeu_si256((__m256i *) next,
								_mm256_add_epi32(_mm256_cvtepu8_epi32(found), offset));
			next += __builtin_popcountll(byte);
			offset = _mm256_add_epi32(offset, _mm256_set1_epi32(8));
		}
	}
	return (int32) (next - edges);
}

AVX512_FUNCTION static inline uint64
bits_between(__m512i bytes, char first, char last)
{
	return _mm512_cmple_epu8_mask(_mm512_sub_epi8(bytes, _mm512_set1_epi8(first)),
								  _mm512_set1_epi8((char) (last - first)));
}

AVX512_FUNCTION static void
classify_avx512(const char *text, int32 nblocks, BlockMasks *masks)
{
	for (int32 block = 0; block < nblocks; block++, text += BLOCK_SIZE)
	{
		__m512i bytes = _mm512_loadu_si512(text);

		masks[block].word = bits_between(_mm512_or_si512(bytes, _mm512_set1_epi8(0x20)), 'a', 'z') |
							bits_between(bytes, '0', '9') | bits_between(bytes, '_', '_') |
							_mm512_movepi8_mask(bytes);
		masks[block].leads = _mm512_cmpge_epu8_mask(bytes, _mm512_set1_epi8((char) 0xC0));
	}
}

/* Writes 32 edges of a block, whether it has that many or not. */
AVX512_FUNCTION static inline void
store_edges(int32 *edges, __m256i places, __m512i offset)
{
	_mm512_storeu_si512(
		edges, _mm512_add_epi32(_mm512_cvtepu8_epi32(_mm256_castsi256_si128(places)), offset));
	_mm512_storeu_si512(
		edges + 16,
		_mm512_add_epi32(_mm512_cvtepu8_epi32(_mm256_extracti128_si256(places, 1)), offset));
}

AVX512_FUNCTION static int32
list_edges_avx512(const BlockMasks *masks, int32 nblocks, int32 *edges)
{
	const __m512i places = _mm512_loadu_si512(byte_places);
	__m512i offset = _mm512_setzero_si512();
	int32 *next = edges;
	uint64 carry = 0;

	for (int32 block = 0; block < nblocks; block++)
	{
		uint64 word = masks[block].word;
		uint64 changes = word ^ (word << 1 | carry);
		int count = __builtin_popcountll(changes);
		__m512i found = _mm512_mask_compress_epi8(places, changes, places);

		carry = word >> 63;
		store_edges(next, _mm512_castsi512_si256(found), offset);
		if (unlikely(count > 32))
			store_edges(next + 32, _mm512_extracti64x4_epi64(found, 1), offset);
		next += count;
		offset = _mm512_add_epi32(offset, _mm512_set1_epi32(BLOCK_SIZE));
	}
	return (int32) (next - edges);
}

#endif

static ScannerPath
choose_path(void)
{
#ifdef HAVE_X86_PATHS
	SimdLevel level = simd_level();

	if (level == SIMD_AVX512)
		return (ScannerPath){classify_avx512, list_edges_avx512};
	if (level == SIMD_AVX2)
		return (ScannerPath){classify_avx2, list_edges_avx2};
#endif
	return (ScannerPath){classify_portable, list_edges_portable};
}

/* The last block reaches into the padding, which ends the last word. */
static int32
count_blocks(const TextScan *scan)
{
	return scan->size / BLOCK_SIZE + 1;
}

/* The class of a character of two or three bytes, if it has been met before, and otherwise zero. */
static inline CharClass
known_class(const uint8 *bytes)
{
	uint32 code = (bytes[0] & 0x1F) << 6 | (bytes[1] & 0x3F);

	if (bytes[0] >= 0xE0)
		code = code << 6 | (bytes[2] & 0x3F);
	return unlikely(bytes[0] >= 0xF0) ? 0 : char_classes[code];
}

/* Deals with a character that may be no part of a word, or may be doubtful. Returns its class. */
static pg_noinline CharClass
examine_character(TextScan *scan, int32 start, CharClass in_word)
{
	BlockMasks *masks = (BlockMasks *) mask_space.data + start / BLOCK_SIZE;
	CharClass stable = char_stable_flags(scan->fold);
	int32 end = start;
	CharClass class = char_class(char_next(scan->text, &end, scan->size));

	if (!(class & in_word))
	{
		uint64 bytes = (UINT64CONST(1) << (end - start)) - 1;
		int bit = start % BLOCK_SIZE;

		masks[0].word &= ~(bytes << bit);
		masks[1].word &= ~(bytes >> 1 >> (63 - bit));
	}
	if ((class & (stable | CHAR_COMBINING_MASK)) != stable)
	{
		scan->doubts = scratch_reserve(&doubt_space, (scan->ndoubts + 1) * sizeof(int32));
		scan->doubts[scan->ndoubts++] = start;
	}
	return class;
}

/* Finds the bytes of words, and the characters that may not be normal. */
void
scan_characters(TextScan *scan)
{
	int32 nblocks = count_blocks(scan);
	const uint8 *text = (const uint8 *) scan->text;
	CharClass in_word = scan->keep_marks ? CHAR_IN_WORD : CHAR_WORD;
	CharClass plain = in_word | char_stable_flags(scan->fold);
	CharClass seen = 0;
	BlockMasks *masks;

	scratch_trim(&mask_space);
	scratch_trim(&doubt_space);
	masks = scratch_reserve(&mask_space, (nblocks + 1) * sizeof(BlockMasks));
	masks[nblocks] = (BlockMasks){0};
	choose_path().classify(scan->text, nblocks, masks);

	scan->ndoubts = 0;
	for (int32 block = 0; block < nblocks; block++)
	{
		for (uint64 leads = masks[block].leads; leads != 0; leads &= leads - 1)
		{
			int32 start = block * BLOCK_SIZE + __builtin_ctzll(leads);
			CharClass class = known_class(text + start);

			if (unlikely((class & (plain | CHAR_COMBINING_MASK)) != plain))
				class = examine_character(scan, start, in_word);
			seen |= class;
		}
	}
	scan->has_marks = seen & CHAR_EXTENDS;
	scan->needs_dictionary = seen & CHAR_DICTIONARY;
}

/* A mark cannot begin a word. Takes such marks off, and returns how many words are left. */
static int32
trim_leading_marks(const TextScan *scan, WordSpan *spans, int32 nspans)
{
	int32 nwords = 0;

	for (int32 i = 0; i < nspans; i++)
	{
		WordSpan span = spans[i];

		for (int32 next = span.start; span.start < span.end; span.start = next)
			if (!(char_class(char_next(scan->text, &next, span.end)) & CHAR_EXTENDS))
				break;
		spans[nwords] = span;
		nwords += span.start < span.end;
	}
	return nwords;
}

/* Lists the offsets at which a word starts or ends, and may write BLOCK_SIZE too many. */
int32
list_word_edges(const BlockMasks *masks, int32 nblocks, int32 *edges)
{
	return choose_path().list_edges(masks, nblocks, edges);
}

/* Puts the words of the text that was scanned last in spans, and returns their number. */
int32
scan_words(const TextScan *scan, Scratch *spans)
{
	int32 *edges = scratch_reserve(spans, (scan->size + BLOCK_SIZE) * sizeof(int32));
	int32 nwords = list_word_edges(mask_space.data, count_blocks(scan), edges) / 2;

	return scan->keep_marks && scan->has_marks ? trim_leading_marks(scan, spans->data, nwords)
											   : nwords;
}
