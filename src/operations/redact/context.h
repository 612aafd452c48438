/*
 * Reading around a candidate: single bytes, and the words that say what a number is.
 */
#ifndef CURATE_CONTEXT_H
#define CURATE_CONTEXT_H

#include "operations/redact/search.h"
#include "text/ascii.h"

#define MAX_NEAR_WORDS 8

/*
 * The words on one side of an offset, nearest first. Each has its ASCII in lower case and a space
 * at both ends, so a list of words is a string such as " one two ".
 */
typedef struct NearWords
{
	int count;
	char words[MAX_NEAR_WORDS][24];
} NearWords;

extern void words_before(const Search *search, int32 at, int32 reach, NearWords *near);
extern void words_after(const Search *search, int32 at, int32 reach, NearWords *near);
extern bool any_listed(const NearWords *near, int nearest, const char *list);
extern bool is_listed(const Search *search, int32 start, int32 end, const char *list);
extern bool stands_before(const Search *search, int32 at, int32 reach, const char *const *strings);

/* Outside the text, a zero, which no text holds. */
static inline uint8
byte_at(const Search *search, int32 at)
{
	return (uint32) at < (uint32) search->size ? (uint8) search->text[at] : 0;
}

static inline bool
is_one_of(uint8 byte, const char *bytes)
{
	for (; *bytes != '\0'; bytes++)
		if (byte == (uint8) *bytes)
			return true;
	return false;
}

static inline bool
has_at(const Search *search, int32 at, const char *string)
{
	for (; *string != '\0'; string++)
		if (byte_at(search, at++) != (uint8) *string)
			return false;
	return true;
}

/*
 * Is this byte part of a letter? Beyond ASCII only those of two bytes count, from Latin to Arabic:
 * the scripts of three bytes set no space between a word and an address.
 */
static inline bool
in_letter(const Search *search, int32 at)
{
	uint8 byte = byte_at(search, at);

	if (byte < 0x80)
		return is_letter(byte);
	if (byte < 0xC0)
		byte = byte_at(search, at - 1);
	return byte >= 0xC3 && byte < 0xE0;
}

/* Does an escape end here, such as \n in a program's string or %20 in a URL? */
static inline bool
follows_escape(const Search *search, int32 at)
{
	return (byte_at(search, at - 2) == '\\' && is_one_of(byte_at(search, at - 1), "nrt")) ||
		   has_at(search, at - 6, "\\u00") ||
		   (byte_at(search, at - 3) == '%' && is_one_of(byte_at(search, at - 2), "023") &&
			is_alnum(byte_at(search, at - 1)));
}

static inline bool
starts_word(const Search *search, int32 at)
{
	return !is_alnum(byte_at(search, at - 1)) || follows_escape(search, at);
}

/* The size of the space at an offset, which may be a fixed or a thin one, or 0. */
static inline int
space_at(const Search *search, int32 at)
{
	uint8 byte = byte_at(search, at);

	if (byte < 0x80)
		return byte == ' ';
	if (has_at(search, at, "\xC2\xA0"))
		return 2;
	return has_at(search, at, "\xE2\x80\x89") || has_at(search, at, "\xE2\x80\xAF") ? 3 : 0;
}

#endif
