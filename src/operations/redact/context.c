/*
 * The words around a candidate.
 */
#include "postgres.h"

#include "operations/redact/context.h"

#define MAX_WORD ((int) sizeof(((NearWords *) NULL)->words[0]) - 3)

static void
copy_word(const Search *search, int32 start, int32 end, char *word)
{
	*word++ = ' ';
	for (int32 at = start; at < Min(Min(end, search->size), start + MAX_WORD); at++)
		*word++ = (char) (search->text[at] | (is_upper(search->text[at]) ? 0x20 : 0));
	*word++ = ' ';
	*word = '\0';
}

/* A name such as cardNumber is two words. */
static bool
is_hump(const Search *search, int32 at)
{
	return is_upper(byte_at(search, at)) && is_lower(byte_at(search, at - 1));
}

/* Reads the words that end within reach bytes before an offset. */
void
words_before(const Search *search, int32 at, int32 reach, NearWords *near)
{
	int32 limit = Max(at - reach, 0);

	for (near->count = 0; near->count < MAX_NEAR_WORDS;)
	{
		int32 end;

		while (at > limit && (!in_letter(search, at - 1) || follows_escape(search, at)))
			at--;
		if (at <= limit)
			break;
		end = at--;
		while (end - at < MAX_WORD && in_letter(search, at - 1) && !is_hump(search, at) &&
			   !follows_escape(search, at))
			at--;
		copy_word(search, at, end, near->words[near->count++]);
	}
}

/* Reads the words that start within reach bytes after an offset, and on its line. */
void
words_after(const Search *search, int32 at, int32 reach, NearWords *near)
{
	int32 limit = Min(at + reach, search->size);

	for (near->count = 0; near->count < MAX_NEAR_WORDS;)
	{
		int32 start;

		while (at < limit && !in_letter(search, at) && search->text[at] != '\n')
			at++;
		if (at >= limit || search->text[at] == '\n')
			break;
		start = at;
		while (at - start < MAX_WORD && in_letter(search, at))
			at++;
		copy_word(search, start, at, near->words[near->count++]);
	}
}

/* Does the list have one of the nearest few words? */
bool
any_listed(const NearWords *near, int nearest, const char *list)
{
	for (int i = 0; i < Min(nearest, near->count); i++)
		if (strstr(list, near->words[i]) != NULL)
			return true;
	return false;
}

bool
is_listed(const Search *search, int32 start, int32 end, const char *list)
{
	char word[MAX_WORD + 3];

	copy_word(search, start, end, word);
	return strstr(list, word) != NULL;
}

/* Does one of some strings, none of them ASCII, start within reach bytes before an offset? */
bool
stands_before(const Search *search, int32 at, int32 reach, const char *const *strings)
{
	for (int32 start = Max(at - reach, 0); start < at; start++)
		if (byte_at(search, start) >= 0xC0)
			for (const char *const *string = strings; *string != NULL; string++)
				if (has_at(search, start, *string))
					return true;
	return false;
}
