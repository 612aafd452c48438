/*
 * Finding facts in one walk over a text's words.
 *
 * Spans must refer to the stored text, so this does not use the tokenizers, which normalise it.
 * Loss tables store these spans: a change to the rule changes which losses belong together.
 */
#include "postgres.h"

#include <unicode/uchar.h>

#include "miscadmin.h"
#include "text/char_class.h"
#include "text/facts.h"
#include "text/hash.h"

#define EN_DASH 0x2013
#define RIGHT_SINGLE_QUOTE 0x2019
#define NO_BREAK_SPACE 0x00A0

/* Without a limit, a table of numbers would be one fact. */
#define MAX_SPAN_WORDS 24
#define MAX_LINKS 2
#define MAX_DEFINITION_WORDS 6

/* Earlier words are forgotten at this count, which bounds memory. No model's context has more. */
#define MAX_KNOWN_WORDS 100000

typedef struct KnownWord
{
	uint64 hash;
	char status;
} KnownWord;

#define SH_PREFIX known
#define SH_ELEMENT_TYPE KnownWord
#define SH_KEY_TYPE uint64
#define SH_KEY hash
#define SH_HASH_KEY(table, key) ((uint32) (key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static pg_attribute_unused() inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

/* Lists of words, with a space on either side of each. */
static const char months[] = " January February March April May June July August September "
							 "October November December ";
static const char abbreviations[] = " St Dr Mr Mrs Ms Mt Jr Sr No Prof Gen ";
static const char links[] = " of the and s de da di du del la le van von der al bin ";
static const char definition_ends[] = " who that which in from for by at on of with to as is was "
									  "a an the based located known born ";

/* What the characters between two words hold. */
#define GAP_SPACE 0x01
#define GAP_HYPHEN 0x02
#define GAP_COMMA 0x04
#define GAP_PERIOD 0x08
#define GAP_JOINER 0x10	  /* other punctuation that names and dates contain */
#define GAP_OTHER 0x20	  /* anything that ends a span */
#define GAP_STOP 0x40	  /* punctuation that can end a sentence */
#define GAP_SENTENCE 0x80 /* a line break, or white space after a stop */
#define GAP_QUESTION 0x100

typedef struct Word
{
	const char *bytes;
	int32 size;
	int32 start; /* in code points */
	int32 end;
	int gap; /* before it */
	bool capital;
	bool digit;
} Word;

typedef struct Cursor
{
	const char *text;
	int32 size;
	int32 offset;	/* in bytes */
	int32 position; /* in code points */
} Cursor;

typedef struct Span
{
	int32 start;
	int32 end;
	int words; /* marked ones; 0 if no span is open */
	int links; /* unmarked words since the last marked one */
	bool is_subject;
	bool is_new;
} Span;

typedef struct Finder
{
	FactCallback callback;
	void *argument;
	known_hash *known;
	Word previous;
	Span span;
	bool defined;		 /* has the text said what its subject is? */
	int definition_left; /* how many more words that phrase may have */
	bool before_month;	 /* was the last word the day of a date? */
} Finder;

static int
extend_gap(int gap, UChar32 code)
{
	switch (code)
	{
		case ' ':
		case NO_BREAK_SPACE:
			return gap | GAP_SPACE | (gap & GAP_STOP ? GAP_SENTENCE : 0);
		case '\n':
		case '\r':
		case '\t':
			return gap | GAP_OTHER | GAP_SENTENCE;
		case '-':
			return gap | GAP_HYPHEN;
		case ',':
			return gap | GAP_COMMA;
		case '.':
			return gap | GAP_PERIOD | GAP_STOP;
		case '!':
			return gap | GAP_OTHER | GAP_STOP;
		case '?':
			return gap | GAP_OTHER | GAP_STOP | GAP_QUESTION;
		case '\'':
		case '/':
		case ':':
		case '&':
		case EN_DASH:
		case RIGHT_SINGLE_QUOTE:
			return gap | GAP_JOINER;
		default:
			return gap | GAP_OTHER;
	}
}

static inline bool
is_ascii_digit(UChar32 code)
{
	return code >= '0' && code <= '9';
}

/* Most characters are these, and they tell nothing about a word that has begun. */
static inline void
skip_small_letters(Cursor *cursor)
{
	int32 end = cursor->offset;

	while (end < cursor->size && cursor->text[end] >= 'a' && cursor->text[end] <= 'z')
		end++;
	cursor->position += end - cursor->offset;
	cursor->offset = end;
}

/* Reads the next word. Letters of a script without spaces part from the numbers among them. */
static bool
next_word(Cursor *cursor, Word *word)
{
	CharClass kind = 0;

	*word = (Word){0};
	while (cursor->offset < cursor->size)
	{
		int32 next = cursor->offset;
		UChar32 code = char_next(cursor->text, &next, cursor->size);
		CharClass class = char_class(code);

		if (kind != 0)
		{
			if ((class & (CHAR_WORD | CHAR_DICTIONARY)) != kind && !(class & CHAR_EXTENDS))
				break;
		}
		else if (class & CHAR_WORD)
		{
			kind = class & (CHAR_WORD | CHAR_DICTIONARY);
			word->bytes = cursor->text + cursor->offset;
			word->start = cursor->position;
			word->capital =
				code < 0x80 ? code >= 'A' && code <= 'Z' : u_isupper(code) || u_istitle(code);
		}
		else
			word->gap = extend_gap(word->gap, code);

		word->digit |= code < 0x80 ? is_ascii_digit(code) : u_isdigit(code);
		cursor->offset = next;
		cursor->position++;
		if (kind == CHAR_WORD)
			skip_small_letters(cursor);
		CHECK_FOR_INTERRUPTS();
	}
	if (kind == 0)
		return false;
	word->size = (int32) (cursor->text + cursor->offset - word->bytes);
	word->end = cursor->position;
	return true;
}

static bool
is_among(const Word *word, const char *list)
{
	char spaced[16] = " ";

	if (word->size == 0 || word->size > (int32) sizeof(spaced) - 3)
		return false;
	memcpy(spaced + 1, word->bytes, word->size);
	spaced[word->size + 1] = ' ';
	return strstr(list, spaced) != NULL;
}

static bool
starts_sentence(const Word *word, const Word *previous)
{
	if (word->gap == (GAP_PERIOD | GAP_STOP | GAP_SPACE | GAP_SENTENCE) && previous->capital)
		return previous->end - previous->start > 1 && !is_among(previous, abbreviations);
	return word->gap & GAP_SENTENCE;
}

/* Is this word part of the phrase after the text's first "is a", as in "is a portrait painter"? */
static bool
in_definition(Finder *finder, const Word *word)
{
	if (!finder->defined)
	{
		if (word->size <= 2 && is_among(word, " a an ") && is_among(&finder->previous, " is was "))
		{
			finder->defined = true;
			finder->definition_left = MAX_DEFINITION_WORDS;
		}
		return false;
	}
	if (finder->definition_left == 0)
		return false;
	if (word->gap & ~(GAP_SPACE | GAP_HYPHEN | GAP_COMMA) || is_among(word, definition_ends))
	{
		finder->definition_left = 0;
		return false;
	}
	finder->definition_left--;
	return !is_among(word, " and ");
}

static bool
is_name(const Word *word, bool at_start, const Span *span)
{
	if (!word->capital)
		return false;
	if (at_start)
		return is_among(word, months);
	/* Alone it is the pronoun. */
	return word->size > 1 || word->bytes[0] != 'I' || (span->words > 0 && span->links == 0);
}

/*
 * Any word has a capital at the start of a sentence. After a question, one that stands alone or
 * before another capital is the answer. The cursor is after the word.
 */
static bool
is_answer(const Word *word, Cursor cursor)
{
	Word next;

	if (!word->capital || !(word->gap & GAP_QUESTION))
		return false;
	return !next_word(&cursor, &next) || next.gap & GAP_SENTENCE ||
		   (next.capital && !(next.gap & ~(GAP_SPACE | GAP_HYPHEN | GAP_COMMA)));
}

static int32
length_of(const Word *word)
{
	return word->end - word->start;
}

/* Do a day, a month in any language and a year start here? The cursor is after the word. */
static bool
is_day(const Word *word, Cursor cursor)
{
	Word month;
	Word year;

	return word->digit && length_of(word) <= 2 && word->gap & GAP_SPACE &&
		   next_word(&cursor, &month) && month.gap == GAP_SPACE && !month.digit &&
		   length_of(&month) >= 3 && next_word(&cursor, &year) && year.gap == GAP_SPACE &&
		   year.digit && length_of(&year) == 4;
}

/* Notes a word, and says whether the text has not had it before. */
static bool
remember(Finder *finder, const Word *word)
{
	bool found;

	if (finder->known->members == MAX_KNOWN_WORDS)
		known_reset(finder->known);
	known_insert(finder->known, hash_64(word->bytes, word->size, 0), &found);
	return !found;
}

static void
close_span(Finder *finder)
{
	if (finder->span.is_new && !finder->span.is_subject)
		finder->callback(finder->span.start, finder->span.end, finder->argument);
	finder->span = (Span){0};
}

static void
take_word(Finder *finder, const Word *word, const Cursor *rest)
{
	Span *span = &finder->span;
	bool is_first = finder->previous.size == 0;
	bool at_start = !is_first && starts_sentence(word, &finder->previous);
	bool marked = in_definition(finder, word) || finder->before_month;

	finder->before_month = is_day(word, *rest);
	if (span->words > 0 && (at_start || finder->before_month || word->gap & GAP_OTHER ||
							span->words == MAX_SPAN_WORDS))
		close_span(finder);

	marked = marked || word->digit || is_name(word, at_start, span) || is_answer(word, *rest) ||
			 (span->words > 0 && span->links == 0 && word->gap == GAP_HYPHEN);
	if (marked)
	{
		if (span->words == 0)
			*span = (Span){.start = word->start, .is_subject = is_first};
		span->words++;
		span->end = word->end;
		span->links = 0;
		span->is_new |= remember(finder, word);
	}
	else
	{
		if (span->words > 0 && (++span->links > MAX_LINKS || !is_among(word, links)))
			close_span(finder);
		if (word->capital)
			remember(finder, word);
	}
}

void
find_facts(const char *text, int32 size, FactCallback callback, void *argument)
{
	Cursor cursor = {.text = text, .size = size};
	Finder finder = {.callback = callback, .argument = argument};
	Word word;

	/* About one word in every forty bytes of an encyclopedia is a new name or number. */
	finder.known = known_create(CurrentMemoryContext, Min(size / 20, MAX_KNOWN_WORDS), NULL);
	while (next_word(&cursor, &word))
	{
		take_word(&finder, &word, &cursor);
		finder.previous = word;
	}
	close_span(&finder);
	known_destroy(finder.known);
}
