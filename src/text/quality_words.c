/*
 * The words of a text, as the measures of quality need them.
 *
 * Without a tokenizer a word is what lies between white space, as in the papers, less the invisible
 * characters that lead it. Each block of 64 bytes becomes a mask of its white space, and the places
 * where that changes are the boundaries.
 */
#include "postgres.h"

#include <unicode/uchar.h>

#include "miscadmin.h"
#include "text/hash.h"
#include "text/quality_words.h"
#include "text/vector.h"

#define BATCH_BLOCKS 32

/* A word of up to this many bytes is read in one go, with the bytes that follow it. */
#define SHORT_WORD 16

/* The highest bits of a hash also put each stop word in a slot of its own. */
#define HEAD_MULTIPLIER UINT64CONST(0xA648A7DD06839EB9)
#define TAIL_MULTIPLIER UINT64CONST(0x9E3779B97F4A7C15)
#define STOP_SHIFT 60

static Scratch piece_space;

/* Dashes, quotation marks and the like, which are too common to ask ICU about each time. */
static inline bool
is_general_punctuation(UChar32 code)
{
	return code >= 0x2010 && code <= 0x2027;
}

bool
is_blank_outside_ascii(UChar32 code)
{
	if (is_general_punctuation(code))
		return false;

	/* The only invisible letters are the fillers of Hangul. */
	if ((char_class(code) & CHAR_WORD) && code != 0x115F && code != 0x1160 && code != 0x3164 &&
		code != 0xFFA0)
		return false;
	return u_isUWhiteSpace(code) || u_hasBinaryProperty(code, UCHAR_DEFAULT_IGNORABLE_CODE_POINT);
}

static MeasuredWords
begin_words(int32 size)
{
	scratch_trim(&piece_space);
	return (MeasuredWords){.size = size};
}

static bool
has_letter(const char *word, int32 size)
{
	for (int32 offset = 0; offset < size;)
	{
		UChar32 code = char_next(word, &offset, size);

		if (code < 0x80 ? (uint8) ((code | 0x20) - 'a') < 26 : u_isalpha(code))
			return true;
	}
	return false;
}

static pg_noinline int32
count_chars(const char *word, int32 size)
{
	int32 chars = 0;

	for (int32 i = 0; i < size; i++)
		chars += !U8_IS_TRAIL(word[i]);
	return chars;
}

/* Returns the number of bytes of the invisible characters that lead a word. */
static pg_noinline int32
count_invisible(const char *word, int32 size)
{
	int32 count = 0;

	for (int32 next = 0; count < size && is_blank(char_next(word, &next, size));)
		count = next;
	return count;
}

/* Adds words of a text, of which so many bytes can be read. Returns where the last measured ends.
 */
static int32
add_words(MeasuredWords *result, const char *text, int32 readable, const WordSpan *spans,
		  int32 nspans)
{
	static const uint8 masks[2 * SHORT_WORD] = {0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF,
												0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};
	int32 room = Min(nspans, MEASURED_WORDS - result->count);
	Piece *pieces = scratch_reserve(&piece_space, (result->count + room + 1) * sizeof(Piece));
	Piece *piece = pieces + result->count;
	const WordSpan *span = spans;
	int32 chars = result->chars;
	int32 measured_end;

	for (; span < spans + nspans && piece < pieces + MEASURED_WORDS; span++)
	{
		const char *word = text + span->start;
		int32 size = span->end - span->start;
		char copy[SHORT_WORD];
		uint64 head;
		uint64 tail;

		if (unlikely((uint8) ((*word | 0x20) - 'a') >= 26))
		{
			if (IS_HIGHBIT_SET(*word))
			{
				word += count_invisible(word, size);
				if ((size = (int32) (text + span->end - word)) == 0)
					continue;
			}
			result->without_letters += !has_letter(word, size);
		}
		piece->chars_before = chars;
		if (unlikely(size > SHORT_WORD))
		{
			piece++->hash = hash_64(word, size, 0);
			chars += count_chars(word, size);
			continue;
		}
		if (unlikely(span->end > readable - SHORT_WORD))
			word = memcpy(memset(copy, 0, sizeof(copy)), word, size);
		head = load_eight(word) & load_eight(masks + SHORT_WORD - size);
		tail = load_eight(word + 8) & load_eight(masks + SHORT_WORD + 8 - size);
		piece++->hash = head * HEAD_MULTIPLIER + (tail ^ tail >> 32) * TAIL_MULTIPLIER;
		chars += unlikely((head | tail) & EVERY_BYTE(0x80)) ? count_chars(word, size) : size;
	}

	piece->chars_before = chars;
	measured_end = span > spans ? span[-1].end : 0;
	result->total += (int32) (piece - pieces) - result->count;
	for (; span < spans + nspans; span++)
		result->total +=
			span->start + count_invisible(text + span->start, span->end - span->start) < span->end;
	result->pieces = pieces;
	result->count = (int32) (piece - pieces);
	result->chars = chars;
	return measured_end;
}

/* Returns a block's white space. *carry is that of a character that reaches into the next block. */
static inline uint64
find_spaces(const char *text, int32 offset, int32 size, uint64 *carry)
{
	const char *block = text + offset;
	char last[BLOCK_SIZE];
	uint64 spaces = *carry;
	uint64 leads = 0;

	if (size - offset < BLOCK_SIZE)
		block = memcpy(memset(last, ' ', sizeof(last)), block, size - offset);
#pragma GCC unroll 4
	for (int i = 0; i < BLOCK_SIZE; i += sizeof(Vector))
	{
		Vector bytes;

		memcpy(&bytes, block + i, sizeof(bytes));
		spaces |= (uint64) vector_bits((Vector) ((bytes == ' ') | (bytes - '\t' < 5))) << i;
		leads |= (uint64) vector_bits((Vector) ((bytes == 0xC2) | (bytes - 0xE1 < 3))) << i;
	}
	for (*carry = 0; leads != 0; leads &= leads - 1)
	{
		int bit = __builtin_ctzll(leads);
		int32 end = offset + bit;
		UChar32 code = char_next(text, &end, size);

		if (!is_general_punctuation(code) && !(char_class(code) & CHAR_IN_WORD) &&
			u_isUWhiteSpace(code))
		{
			uint64 bytes = (UINT64CONST(1) << (end - offset - bit)) - 1;

			spaces |= bytes << bit;
			*carry = bytes >> 1 >> (63 - bit);
		}
	}
	return spaces;
}

MeasuredWords
measure_spaced_words(const char *text, int32 size)
{
	MeasuredWords words = begin_words(size);
	int32 begun = -1; /* the start of a word that reaches the end of the last batch */
	uint64 carry = 0;

	for (int32 offset = 0; offset <= size; offset += BATCH_BLOCKS * BLOCK_SIZE)
	{
		int32 nblocks = Min((size - offset) / BLOCK_SIZE + 1, BATCH_BLOCKS);
		bool was_full = words.count == MEASURED_WORDS;
		BlockMasks masks[BATCH_BLOCKS];
		int32 space[(BATCH_BLOCKS + 2) * BLOCK_SIZE];
		int32 *edges = space + 2;
		int32 nedges;
		int32 end;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < nblocks; i++)
			masks[i].word = ~find_spaces(text, offset + i * BLOCK_SIZE, size, &carry);
		nedges = list_word_edges(masks, nblocks, edges);
		if (begun >= 0 && (nedges == 0 || edges[0] > 0))
		{
			*--edges = 0;
			edges--;
			nedges += 2;
		}
		if (begun >= 0)
			edges[0] = begun - offset;
		begun = nedges % 2 == 1 ? offset + edges[nedges - 1] : -1;

		end = add_words(&words, text + offset, size - offset, (const WordSpan *) edges, nedges / 2);
		if (!was_full && words.count == MEASURED_WORDS)
			words.size = offset + end;
	}
	return words;
}

MeasuredWords
measure_tokenized_words(const char *text, int32 size, Tokenizer tokenizer)
{
	MeasuredWords words = begin_words(size);
	WordReader reader = read_words(tokenizer, text, size);

	while (next_words(&reader))
	{
		if (words.count < MEASURED_WORDS)
			words.size = reader.offset;
		add_words(&words, reader.words.text, reader.words.size + TEXT_PADDING, reader.words.spans,
				  reader.words.count);
	}
	return words;
}

/* Returns how many of Gopher's stop words occur, and stops counting at enough. */
int32
count_stop_words(MeasuredWords words, int32 enough)
{
	static const char names[][8] = {"the", "be", "to", "of", "and", "that", "have", "with"};
	uint64 unseen[1 << (64 - STOP_SHIFT)] = {1};
	int32 count = 0;

	for (size_t i = 0; i < lengthof(names); i++)
		unseen[load_eight(names[i]) * HEAD_MULTIPLIER >> STOP_SHIFT] =
			load_eight(names[i]) * HEAD_MULTIPLIER;
	for (int32 i = 0; i < words.count && count < enough; i++)
	{
		uint64 *slot = &unseen[words.pieces[i].hash >> STOP_SHIFT];

		if (*slot == words.pieces[i].hash)
		{
			*slot = ~*slot;
			count++;
		}
	}
	return count;
}
