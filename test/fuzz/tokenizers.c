/*
 * The tokenizers: the processor's vector paths against the portable path, and that against ICU
 * applied to the whole text at once. On each path, the word table's batches against single lookups.
 */
#include "postgres.h"

#include <unicode/uchar.h>
#include <unicode/unorm2.h>
#include <unicode/uscript.h>
#include <unicode/ustring.h>

#include "fuzz.h"
#include "lib/stringinfo.h"
#include "text/simd.h"
#include "text/word_table.h"

/* Characters that compose, reorder, grow, fold oddly or need a dictionary. */
static const UChar32 awkward[] = {
	0x00A0, 0x00A8, 0x00BD, 0x00DF, 0x00E9,	 0x0130,  0x0149,  0x01F0,	0x0301,	 0x0316,
	0x0338, 0x0345, 0x0390, 0x03A3, 0x0627,	 0x0653,  0x0928,  0x093C,	0x0E01,	 0x0E33,
	0x0E48, 0x0E99, 0x0F73, 0x1000, 0x1112,	 0x1161,  0x11AB,  0x1780,	0x17D2,	 0x1E9E,
	0x1F88, 0x200C, 0x200D, 0x2019, 0x2122,	 0x3002,  0x3005,  0x304B,	0x3099,	 0x30AB,
	0x30FC, 0x3300, 0x4EEC, 0x6211, 0xAC00,	 0xFB01,  0xFDFA,  0xFE0F,	0xFF21,	 0xFF76,
	0xFF9E, 0xFF0C, 0xFF1C, 0x2026, 0x10400, 0x1D15E, 0x1D400, 0x1F600, 0x20000, 0x2F800,
};

/* The server passes only valid UTF-8, so each other byte stands for an awkward character. */
static void
append_valid(StringInfo text, const uint8 *data, int32 size)
{
	for (int32 offset = 0; offset < size;)
	{
		UChar32 code;
		uint8 bytes[U8_MAX_LENGTH];
		int32 length = 0;

		U8_NEXT(data, offset, size, code);
		if (code <= 0)
			code = awkward[data[offset - 1] % lengthof(awkward)];
		U8_APPEND_UNSAFE(bytes, length, code);
		appendBinaryStringInfo(text, (char *) bytes, length);
	}
}

/* Counts words in one table all at once, and in another one at a time. */
static void
count_both_ways(WordTable *table, WordTable *singly, const Words *words)
{
	word_table_count(table, words);
	for (const WordSpan *span = words->spans; span < words->spans + words->count; span++)
		++*word_table_enter(singly, words->text + span->start, span->end - span->start);
	REQUIRE(table->nwords == singly->nwords);
}

static void
compare_counts(const WordTable *table, const WordTable *singly, const Words *words)
{
	const uint32 *counts = word_table_lookup(table, words);

	for (const WordSpan *span = words->spans; span < words->spans + words->count; span++)
		REQUIRE(*counts++ ==
				word_table_get(singly, words->text + span->start, span->end - span->start));
}

/* Returns the tokenizer's words, each followed by a space, and counts them on the way. */
static char *
tokenize(Tokenizer tokenizer, const char *text, int32 size, SimdLevel level)
{
	WordReader reader = read_words(tokenizer, text, size);
	StringInfo result = makeStringInfo();
	WordTable table;
	WordTable singly;

	simd_ceiling = level;
	word_table_init(&table, CurrentMemoryContext);
	word_table_init(&singly, CurrentMemoryContext);
	while (next_words(&reader))
	{
		Words half = reader.words;

		/* Look the words up when some of them are absent, and again when none is. */
		half.count /= 2;
		count_both_ways(&table, &singly, &half);
		compare_counts(&table, &singly, &reader.words);
		count_both_ways(&table, &singly, &reader.words);
		compare_counts(&table, &singly, &reader.words);
		for (int32 i = 0; i < reader.words.count; i++)
		{
			const char *word = reader.words.text + reader.words.spans[i].start;
			int32 length = reader.words.spans[i].end - reader.words.spans[i].start;

			REQUIRE(length > 0);
			appendBinaryStringInfo(result, word, length);
			appendStringInfoChar(result, ' ');
		}
	}
	return result->data;
}

/* Returns the normal form, or NULL for text whose run of marks the tokenizers cut by design. */
static uint8 *
normalize_whole(const char *text, int32 size, bool fold)
{
	int32 capacity = 18 * size + 1;
	UChar *source = palloc(capacity * sizeof(UChar));
	UChar *normal = palloc(capacity * sizeof(UChar));
	char *result = palloc(capacity);
	UErrorCode status = U_ZERO_ERROR;
	const UNormalizer2 *nfkc = unorm2_getNFKCInstance(&status);
	int32 length;

	u_strFromUTF8(source, capacity, &length, text, size, &status);
	for (int32 unit = 0, marks = 0; unit < length;)
	{
		UChar32 code;

		U16_NEXT(source, unit, length, code);
		marks = unorm2_hasBoundaryBefore(nfkc, code) ? 0 : marks + 1;
		if (marks > 30)
			return NULL;
	}
	length = unorm2_normalize(nfkc, source, length, normal, capacity, &status);
	if (fold)
	{
		length = u_strFoldCase(source, capacity, normal, length, U_FOLD_CASE_DEFAULT, &status);
		length = unorm2_normalize(nfkc, source, length, normal, capacity, &status);
	}
	u_strToUTF8(result, capacity, NULL, normal, length, &status);
	REQUIRE(U_SUCCESS(status));
	return (uint8 *) result;
}

static bool
written_without_spaces(UChar32 code)
{
	static const UScriptCode scripts[] = {USCRIPT_HAN,	  USCRIPT_HIRAGANA, USCRIPT_KATAKANA,
										  USCRIPT_THAI,	  USCRIPT_LAO,		USCRIPT_KHMER,
										  USCRIPT_MYANMAR};

	for (size_t i = 0; i < lengthof(scripts); i++)
		if (uscript_hasScript(code, scripts[i]))
			return true;
	return false;
}

/* Requires that words are the runs of the normal form, split only where a dictionary may. */
static void
compare(const char *words, const uint8 *normal, bool standard)
{
	bool in_word = false;
	bool may_split = false;
	UChar32 code;
	int32 end = 0;

	do
	{
		int32 start = end;
		uint32 category;
		bool extends;

		U8_NEXT_UNSAFE(normal, end, code);
		category = U_GET_GC_MASK(code);
		extends =
			standard && in_word && (category & U_GC_M_MASK || code == 0x200C || code == 0x200D);
		if (extends || category & (U_GC_L_MASK | U_GC_N_MASK) || code == '_')
		{
			may_split |= standard && written_without_spaces(code);
			words += in_word && may_split && *words == ' ';
			REQUIRE(strncmp(words, (const char *) normal + start, end - start) == 0);
			words += end - start;
			in_word = true;
		}
		else if (in_word)
		{
			REQUIRE(*words == ' ');
			words++;
			in_word = may_split = false;
		}
	} while (code != 0);
	REQUIRE(*words == '\0');
}

/* The first byte picks the tokenizer, and the second where the text starts. */
void
fuzz_tokenizers(const uint8 *data, size_t size)
{
	StringInfo text = makeStringInfo();
	Tokenizer tokenizer;
	char *exact;
	char *words;
	uint8 *normal;

	if (size < 2)
		return;
	tokenizer = data[0] % 4;
	/* Now and then the text crosses the end of the first piece that is read. */
	appendStringInfoSpaces(text, data[1] < 240 ? data[1] % 64 : 4096 - 3 * (data[1] % 16));
	append_valid(text, data + 2, (int32) size - 2);
	exact = memcpy(palloc(text->len), text->data, text->len);

	words = tokenize(tokenizer, exact, text->len, SIMD_NONE);
	REQUIRE(strcmp(words, tokenize(tokenizer, exact, text->len, SIMD_AVX2)) == 0);
	REQUIRE(strcmp(words, tokenize(tokenizer, exact, text->len, SIMD_AVX512)) == 0);
	normal = normalize_whole(exact, text->len, strstr(tokenizer_name(tokenizer), "casefold"));
	if (normal != NULL)
		compare(words, normal, strstr(tokenizer_name(tokenizer), "standard"));
}
