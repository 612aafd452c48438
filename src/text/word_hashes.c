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

static pg_noinline uint32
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
	static const uint8 digits[256] = {
		['0'] = WORD_IS_NUMBER, WORD_IS_NUMBER, WORD_IS_NUMBER, WORD_IS_NUMBER, WORD_IS_NUMBER,
		WORD_IS_NUMBER,			WORD_IS_NUMBER, WORD_IS_NUMBER, WORD_IS_NUMBER, WORD_IS_NUMBER};
	uint32 number = digits[(uint8) word[0]] & digits[(uint8) word[size - 1]];

	if (unlikely(IS_HIGHBIT_SET(word[0])))
		return kind_outside_ascii(word, size);
	return number | ((uint32) (size + number == 1) * WORD_IS_LETTER);
}

static inline uint32
hash_with_kind(const char *word, int32 size)
{
	return (hash_word(word, size) & ~(WORD_IS_LETTER | WORD_IS_NUMBER)) | word_kind(word, size);
}

/* Gives a word the hash that it has with an "s" at its end, if it is short enough to be English. */
static pg_noinline void
add_s(uint32 *hash, const char *word, int32 size)
{
	char joined[48] = {0};

	if (size >= 32 || *hash & (WORD_IS_LETTER | WORD_IS_NUMBER))
		return;
	memcpy(joined, word, size);
	joined[size] = 's';
	*hash = hash_with_kind(joined, size + 1);
}

static pg_attribute_always_inline WordHashes
hash_text(const char *text, size_t size, bool join_s)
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

			if (join_s && unlikely(((int64) length << 8 | (uint8) word[0]) == (1 << 8 | 's')) &&
				i > 0)
				add_s(&hashes[count - 1], words.text + words.spans[i - 1].start,
					  words.spans[i - 1].end - words.spans[i - 1].start);
			hashes[count++] = hash_with_kind(word, length);
		}
	}
	return (WordHashes){space.data, (int32) count};
}

/* Hashes the words of the standard_casefold tokenizer. The result lasts until the next call. */
WordHashes
hash_words(const char *text, size_t size)
{
	return hash_text(text, size, false);
}

/* The same, but "Earth s" and "Earth 's" start with the word that "Earth's" is without its mark. */
WordHashes
hash_quoted_words(const char *text, size_t size)
{
	return hash_text(text, size, true);
}
