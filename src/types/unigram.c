/*
 * The stored form of curate.unigram: making it, and finding words in it.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "types/unigram.h"
#include "util/count.h"
#include "utils/timestamp.h"

#define RECENT_HEADERS 1021
#define RECENT_MILLISECONDS 1000

void
check_format(const char *type, int format, int newest)
{
	if (format < 1 || format > newest)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("%s has unknown format version %d", type, format),
				errhint("If a later version of pg_curate made the value, install that version."));
}

/* Takes a detoasted value. */
const Unigram *
unigram_open(const void *value)
{
	const Unigram *unigram = value;

	check_format("unigram", unigram->format, UNIGRAM_FORMAT);
	return unigram;
}

/*
 * Reads the header alone. It lasts until the next call.
 *
 * For a value in TOAST that takes one chunk, and nothing if its pointer was met just before. A
 * pointer can come to mean another value only after all four billion OIDs have been used again.
 */
const Unigram *
unigram_header(Datum datum)
{
	static struct
	{
		struct varatt_external pointer;
		TimestampTz read_at;
		int64 header[sizeof(Unigram) / sizeof(int64)];
	} recent[RECENT_HEADERS], *entry;
	const struct varlena *value = (const struct varlena *) DatumGetPointer(datum);
	struct varatt_external pointer;
	TimestampTz now;

	if (!VARATT_IS_EXTERNAL_ONDISK(value))
		return unigram_open(PG_DETOAST_DATUM(datum));

	memcpy(&pointer, VARDATA_EXTERNAL(value), sizeof(pointer));
	entry = &recent[pointer.va_valueid % RECENT_HEADERS];
	now = GetCurrentTimestamp();
	if (memcmp(&entry->pointer, &pointer, sizeof(pointer)) != 0 ||
		TimestampDifferenceExceeds(entry->read_at, now, RECENT_MILLISECONDS))
	{
		value = PG_DETOAST_DATUM_SLICE(datum, 0, sizeof(Unigram) - VARHDRSZ);
		memcpy(entry->header, value, sizeof(Unigram));
		entry->pointer = pointer;
		entry->read_at = now;
	}
	return unigram_open(entry->header);
}

/* Checks a word and count that a user supplied. The word is known to be valid text. */
void
check_word_count(WordCount word)
{
	if (word.size == 0)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("a word cannot be empty"));
	if (word.count < 0)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("count of word \"%.*s\" is negative", word.size, word.word));
}

/* Reads a word from a state, as yet without its count. */
WordCount
take_word(Bytes *input)
{
	Bytes text = take_bytes(input);

	wire_check(text.size > 0);
	pg_verify_mbstr(PG_UTF8, text.data, (int) text.size, false);
	return (WordCount){text.data, (int32) text.size, 0};
}

int64
subtract_counts(int64 count, WordCount word)
{
	if (word.count > count)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("count of word \"%.*s\" would fall below zero", word.size, word.word),
				errhint("Subtract only what the value was counted with."));
	return count - word.count;
}

/* At least as many bytes as some words and their counts take in the text form. */
static size_t
text_size(const WordCount *words, size_t nwords)
{
	size_t size = 0;

	for (const WordCount *word = words; word < words + nwords; word++)
	{
		CHECK_FOR_INTERRUPTS();
		size += word->size + sizeof("\"\": , ");
		for (int32 i = 0; i < word->size; i++)
			if ((uint8) word->word[i] < ' ' || word->word[i] == '"' || word->word[i] == '\\')
				size += strlen("u0000");
		for (int64 rest = word->count; rest >= 10; rest /= 10)
			size++;
	}
	return size;
}

/* Checks the words, and returns room for their value, with its sizes filled in. */
static Unigram *
allocate(const WordCount *words, size_t nwords)
{
	Unigram header = {.format = UNIGRAM_FORMAT};
	size_t size = sizeof(Unigram);

	for (const WordCount *word = words; word < words + nwords; word++)
	{
		CHECK_FOR_INTERRUPTS();
		check_word_count(*word);
		header.total = add_counts(header.total, word->count);
		header.nwords += word->count > 0;
		size += word->count > 0 ? sizeof(int64) + sizeof(uint32) + word->size : 0;
	}
	/*
	 * A value whose text form came near 1 GB could be stored, but never dumped. The text form is at
	 * most six times the stored one, so it needs measuring only for a large value.
	 */
	check_word_limits(header.nwords, size > (size_t) MAX_WORDS_MB * 1024 * 1024 / 6
										 ? text_size(words, nwords)
										 : 0);
	SET_VARSIZE(&header, size);
	return memcpy(palloc(size), &header, sizeof(header));
}

/* Makes a value of words in any order. Every unigram is made, and so checked, here. */
Unigram *
unigram_make(Tokenizer tokenizer, const WordCount *words, size_t nwords)
{
	Unigram *unigram = allocate(words, nwords);
	SortedWord *sorted = sort_words(words, nwords);
	int64 *counts = unigram->counts;
	uint32 *ends = (uint32 *) (counts + unigram->nwords);
	char *bytes = (char *) (ends + unigram->nwords);
	uint32 end = 0;

	for (size_t i = 0; i < nwords; i++)
	{
		const WordCount *word = sorted[i].word;

		CHECK_FOR_INTERRUPTS();
		__builtin_prefetch(sorted[Min(i + 16, nwords - 1)].word);
		__builtin_prefetch(sorted[Min(i + 8, nwords - 1)].word->word);
		if (i > 0 && sorted[i - 1].bytes == sorted[i].bytes &&
			compare_words(sorted[i - 1].word, word) == 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("word \"%.*s\" is listed twice", word->size, word->word));
		if (word->count == 0)
			continue;
		memcpy(bytes + end, word->word, word->size);
		end += word->size;
		*ends++ = end;
		*counts++ = word->count;
	}
	pfree(sorted);

	unigram->tokenizer = tokenizer;
	unigram->digest =
		hash_128(&unigram->total, VARSIZE(unigram) - offsetof(Unigram, total), tokenizer);
	return unigram;
}

Unigram *
unigram_from_table(Tokenizer tokenizer, const WordTable *table)
{
	WordCount *words = word_table_list(table);
	Unigram *unigram = unigram_make(tokenizer, words, table->nwords);

	pfree(words);
	return unigram;
}

void
count_text(WordTable *table, Tokenizer tokenizer, Bytes text)
{
	WordReader reader = read_words(tokenizer, text.data, text.size);

	while (next_words(&reader))
		word_table_count(table, &reader.words);
}

Unigram *
unigram_of_text(Tokenizer tokenizer, Bytes text)
{
	WordTable table;

	word_table_init(&table, CurrentMemoryContext);
	count_text(&table, tokenizer, text);
	return unigram_from_table(tokenizer, &table);
}

/* Lists the words, which point into the value. */
WordCount *
unigram_words(const Unigram *unigram)
{
	WordCount *words = palloc(unigram->nwords * sizeof(WordCount));

	for (int32 i = 0; i < unigram->nwords; i++)
		words[i] = unigram_word(unigram, i);
	return words;
}

/* Returns a word's index, or -1. */
int32
unigram_find(const Unigram *unigram, const char *word, int32 size)
{
	WordCount wanted = {.word = word, .size = size};
	int32 low = 0;
	int32 high = unigram->nwords;

	while (low < high)
	{
		int32 middle = low + (high - low) / 2;
		WordCount found = unigram_word(unigram, middle);
		int order = compare_words(&found, &wanted);

		if (order == 0)
			return middle;
		if (order < 0)
			low = middle + 1;
		else
			high = middle;
	}
	return -1;
}

/* Returns the corpus's count of each of the target's words. */
int64 *
unigram_counts_of(const Unigram *corpus, const Unigram *target)
{
	int64 *counts = palloc(target->nwords * sizeof(int64));

	tokenizer_check_same(corpus->tokenizer, target->tokenizer);
	for (int32 i = 0; i < target->nwords; i++)
	{
		WordCount word = unigram_word(target, i);
		int32 index = unigram_find(corpus, word.word, word.size);

		CHECK_FOR_INTERRUPTS();
		counts[i] = index >= 0 ? corpus->counts[index] : 0;
	}
	return counts;
}
