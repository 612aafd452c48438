/*
 * A text as the hashes of its case-folded words.
 */
#include "postgres.h"

#include <unicode/uchar.h>

#include "port/pg_bswap.h"
#include "text/char_class.h"
#include "text/hash.h"
#include "text/tokenizer.h"
#include "text/word_hashes.h"

/* No digit outside ASCII starts with a lower byte than Arabic's. */
#define FIRST_DIGIT_LEAD 0xD9

/* Reads up to eight bytes of a padded text as a little-endian number. */
static inline uint64
load_bytes(const void *bytes, const uint8 *mask)
{
	uint64 value;
	uint64 bits;

	memcpy(&value, bytes, sizeof(value));
	memcpy(&bits, mask, sizeof(bits));
#ifdef WORDS_BIGENDIAN
	return pg_bswap64(value & bits);
#else
	return value & bits;
#endif
}

/* Nearly every word has at most 16 bytes, and takes no branch that depends on its length. */
static inline uint32
hash_word(const char *word, int32 size)
{
	static const uint8 masks[32] = {0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF,
									0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};
	uint64 head;

	if (unlikely(size > 16))
		return hash_64(word, size, 0) >> 32;
	head = run_mix(load_bytes(word, masks + 16 - size));
	return run_mix((head ^ head >> 29) + load_bytes(word + 8, masks + 24 - size)) >> 32;
}

static uint32
kind_outside_ascii(const char *word, int32 size)
{
	int32 offset = 0;

	if ((uint8) word[0] >= FIRST_DIGIT_LEAD && u_isdigit(char_next(word, &offset, size)))
		return WORD_IS_NUMBER;

	/* The alphabets take two bytes a letter. A longer character is often a syllable or a word. */
	return size == 2 ? WORD_IS_LETTER : 0;
}

static inline uint32
word_kind(const char *word, int32 size)
{
	uint32 starts_with_digit = (uint8) (word[0] - '0') < 10;
	uint32 ends_with_digit = (uint8) (word[size - 1] - '0') < 10;

	if (unlikely(IS_HIGHBIT_SET(word[0])))
		return kind_outside_ascii(word, size);
	return (starts_with_digit & ends_with_digit) * WORD_IS_NUMBER |
		   ((size == 1) & ~starts_with_digit) * WORD_IS_LETTER;
}

/* Hashes the words of the standard_casefold tokenizer. The result lasts until the next call. */
WordHashes
hash_words(const char *text, size_t size)
{
	static Scratch space;
	WordReader reader = read_words(TOKENIZER_STANDARD_CASEFOLD, text, size);
	size_t count = 0;

	scratch_trim(&space);
	while (next_words(&reader))
	{
		const Words words = reader.words;
		uint32 *hashes = scratch_reserve(&space, (count + words.count + 1) * sizeof(uint32));

		for (int32 i = 0; i < words.count; i++)
		{
			const char *word = words.text + words.spans[i].start;
			int32 length = words.spans[i].end - words.spans[i].start;

			hashes[count++] = (hash_word(word, length) & ~(WORD_IS_LETTER | WORD_IS_NUMBER)) |
							  word_kind(word, length);
		}
	}
	return (WordHashes){space.data, (int32) count};
}
