/*
 * Words of the scripts that are written without spaces, from ICU's dictionaries.
 *
 * ICU's rules for other text change between its versions, so the break iterator sees nothing but
 * unbroken stretches of these scripts.
 */
#include "postgres.h"

#include <unicode/ubrk.h>

#include "miscadmin.h"
#include "text/char_class.h"
#include "text/dictionary.h"

/* ICU cannot be interrupted, so it gets at most this many UTF-16 units at a time. */
#define STRETCH_UNITS 4096

/* One iterator serves the backend for life, so an error has nothing to free. */
static UBreakIterator *
break_iterator(void)
{
	static UBreakIterator *iterator;

	if (iterator == NULL)
	{
		UErrorCode status = U_ZERO_ERROR;

		iterator = ubrk_open(UBRK_WORD, "", NULL, 0, &status);
		icu_check(status, "ubrk_open");
	}
	return iterator;
}

/* Appends the words of the stretch that begins at start, and returns the new end of words. */
static WordSpan *
split_stretch(const char *text, int32 start, int32 limit, WordSpan *words)
{
	UBreakIterator *iterator = break_iterator();
	UChar units[STRETCH_UNITS + 1];
	int32 offsets[STRETCH_UNITS + 2];
	int32 nunits = 0;
	int32 end = start;
	UErrorCode status = U_ZERO_ERROR;
	WordSpan *word = words;

	while (end < limit && nunits < STRETCH_UNITS)
	{
		int32 next = end;
		UChar32 code = char_next(text, &next, limit);

		if (!(char_class(code) & (CHAR_DICTIONARY | CHAR_EXTENDS)))
			break;
		offsets[nunits] = offsets[nunits + 1] = end;
		U16_APPEND_UNSAFE(units, nunits, code);
		end = next;
	}
	offsets[nunits] = end;

	ubrk_setText(iterator, units, nunits, &status);
	icu_check(status, "ubrk_setText");
	for (int32 unit = ubrk_next(iterator); unit != UBRK_DONE; unit = ubrk_next(iterator))
	{
		*word++ = (WordSpan){start, offsets[unit]};
		start = offsets[unit];
	}

	/* The limit may have cut the last word, so leave it for the next stretch. */
	if (nunits >= STRETCH_UNITS && end < limit && word > words + 1)
		word--;
	return word;
}

/* Returns the offset of the first letter from start on that needs a dictionary, or limit. */
static int32
skip_spaced_letters(const char *text, int32 start, int32 limit)
{
	for (int32 next = start; start < limit; start = next)
		if (char_class(char_next(text, &next, limit)) & CHAR_DICTIONARY)
			break;
	return start;
}

/* Splits runs of word characters into words, at most one a character, and returns their number. */
int32
dictionary_split(const char *text, const WordSpan *runs, int32 nruns, WordSpan *words)
{
	WordSpan *word = words;

	for (const WordSpan *run = runs; run < runs + nruns; run++)
	{
		for (int32 start = run->start; start < run->end; start = word[-1].end)
		{
			int32 end = skip_spaced_letters(text, start, run->end);

			CHECK_FOR_INTERRUPTS();
			if (end > start)
				*word++ = (WordSpan){start, end};
			else
				word = split_stretch(text, start, run->end, word);
		}
	}
	return (int32) (word - words);
}
