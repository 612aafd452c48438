/*
 * What the tokenizers need to know about a character.
 *
 * ICU is asked once for each code point that a backend meets. After that a character costs one
 * table lookup, and text that is already normal never reaches ICU.
 */
#ifndef CURATE_CHAR_CLASS_H
#define CURATE_CHAR_CLASS_H

#include <unicode/unorm2.h>
#include <unicode/utf8.h>

/* The flags below, with the canonical combining class in the high byte. */
typedef uint16 CharClass;

#define CHAR_KNOWN 0x01
#define CHAR_WORD 0x02		 /* a letter, a number or an underscore */
#define CHAR_EXTENDS 0x04	 /* a combining mark or a joiner */
#define CHAR_DICTIONARY 0x08 /* a letter of a script that is written without spaces */
#define CHAR_BOUNDARY 0x10	 /* NFKC never joins it to what comes before */
#define CHAR_NORMAL 0x20	 /* NFKC never replaces it */
#define CHAR_FOLDED 0x40	 /* case folding never replaces it */
#define CHAR_IN_WORD 0x80	 /* CHAR_WORD or CHAR_EXTENDS, for one test in place of two */
#define CHAR_COMBINING_MASK 0xFF00

extern CharClass char_classes[];

extern CharClass char_class_learn(UChar32 code);
extern UChar32 decomposition_start(UChar32 code);
extern const UNormalizer2 *icu_nfkc(void);
extern void icu_check(UErrorCode status, const char *function);

/* Decodes the character at *offset and steps over it. A malformed byte reads as a space. */
static inline UChar32
char_next(const char *text, int32 *offset, int32 size)
{
	UChar32 code;

	/* NOLINTNEXTLINE(bugprone-narrowing-conversions) */
	U8_NEXT((const uint8 *) text, *offset, size, code);
	return code < 0 ? ' ' : code;
}

static inline CharClass
char_class(UChar32 code)
{
	CharClass class = char_classes[code];

	return likely(class != 0) ? class : char_class_learn(code);
}

/* The flags of a character that normalising, with or without folding, leaves as it is. */
static inline CharClass
char_stable_flags(bool fold)
{
	return fold ? CHAR_NORMAL | CHAR_FOLDED : CHAR_NORMAL;
}

#endif
