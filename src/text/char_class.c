/*
 * Character classes, from ICU's character properties.
 */
#include "postgres.h"

#include <unicode/uchar.h>
#include <unicode/uscript.h>
#include <unicode/ustring.h>

#include "text/char_class.h"

#define ZERO_WIDTH_NON_JOINER 0x200C
#define ZERO_WIDTH_JOINER 0x200D
#define IDEOGRAPHIC_CLOSING_MARK 0x3006
#define KANA_PROLONGED_SOUND_MARK 0x30FC

/* Only the pages that hold characters in use take memory. */
CharClass char_classes[UCHAR_MAX_VALUE + 1];

void
icu_check(UErrorCode status, const char *function)
{
	if (U_FAILURE(status))
		ereport(ERROR, errcode(ERRCODE_EXTERNAL_ROUTINE_EXCEPTION),
				errmsg("ICU function %s failed: %s", function, u_errorName(status)));
}

const UNormalizer2 *
icu_nfkc(void)
{
	UErrorCode status = U_ZERO_ERROR;
	const UNormalizer2 *nfkc = unorm2_getNFKCInstance(&status);

	icu_check(status, "unorm2_getNFKCInstance");
	return nfkc;
}

/* The first character of a character's compatibility decomposition, or itself if it has none. */
UChar32
decomposition_start(UChar32 code)
{
	UChar parts[32];
	UErrorCode status = U_ZERO_ERROR;
	int32 length = unorm2_getDecomposition(icu_nfkc(), code, parts, lengthof(parts), &status);

	icu_check(status, "unorm2_getDecomposition");
	if (length > 0)
		U16_GET(parts, 0, 0, length, code);
	return code;
}

/* Is this letter split from its neighbours by a dictionary rather than by spaces? */
static bool
needs_dictionary(UChar32 code)
{
	switch (u_getIntPropertyValue(code, UCHAR_SCRIPT))
	{
		case USCRIPT_HAN:
		case USCRIPT_HIRAGANA:
		case USCRIPT_KATAKANA:
		case USCRIPT_THAI:
		case USCRIPT_LAO:
		case USCRIPT_KHMER:
		case USCRIPT_MYANMAR:
			return true;
		default:
			/* Several scripts share these two, so they belong to none. */
			return code == KANA_PROLONGED_SOUND_MARK || code == IDEOGRAPHIC_CLOSING_MARK;
	}
}

static bool
folds_to_itself(UChar32 code)
{
	UChar original[U16_MAX_LENGTH];
	UChar folded[8];
	int32 length = 0;
	int32 folded_length;
	UErrorCode status = U_ZERO_ERROR;

	U16_APPEND_UNSAFE(original, length, code);
	folded_length =
		u_strFoldCase(folded, lengthof(folded), original, length, U_FOLD_CASE_DEFAULT, &status);
	icu_check(status, "u_strFoldCase");
	return folded_length == length && u_memcmp(original, folded, length) == 0;
}

/* Works out the class of a character that has not been met before. */
CharClass
char_class_learn(UChar32 code)
{
	uint32 category = U_GET_GC_MASK(code);
	CharClass class = CHAR_KNOWN | u_getCombiningClass(code) << 8;

	if (category & (U_GC_L_MASK | U_GC_N_MASK) || code == '_')
		class |= CHAR_WORD | CHAR_IN_WORD;
	if (category & U_GC_M_MASK || code == ZERO_WIDTH_NON_JOINER || code == ZERO_WIDTH_JOINER)
		class |= CHAR_EXTENDS | CHAR_IN_WORD;
	if (category & (U_GC_L_MASK | U_GC_NL_MASK) && needs_dictionary(code))
		class |= CHAR_DICTIONARY;
	if (unorm2_hasBoundaryBefore(icu_nfkc(), code))
		class |= CHAR_BOUNDARY;
	if (u_getIntPropertyValue(code, UCHAR_NFKC_QUICK_CHECK) == UNORM_YES)
		class |= CHAR_NORMAL;
	if (folds_to_itself(code))
		class |= CHAR_FOLDED;

	char_classes[code] = class;
	return class;
}
