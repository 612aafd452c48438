/*
 * SQL functions on text.
 */
#include "postgres.h"

#include <unicode/uversion.h>

#include "catalog/pg_type.h"
#include "util/arguments.h"
#include "utils/array.h"
#include "utils/builtins.h"

/* Returns a text's words, in order. */
PG_FUNCTION_INFO_V1(curate_words);
Datum
curate_words(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);
	WordReader reader = read_words(tokenizer_argument(fcinfo, 1), text.data, text.size);
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	StringInfoData word;

	begin_varlena(&word);
	while (next_words(&reader))
	{
		for (int32 i = 0; i < reader.words.count; i++)
		{
			WordSpan span = reader.words.spans[i];

			word.len = VARHDRSZ;
			appendBinaryStringInfo(&word, reader.words.text + span.start, span.end - span.start);
			accumArrayResult(array, end_varlena(&word), false, TEXTOID, CurrentMemoryContext);
		}
	}
	return makeArrayResult(array, CurrentMemoryContext);
}

/* Returns how many words a text has. */
PG_FUNCTION_INFO_V1(curate_count_words);
Datum
curate_count_words(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);
	WordReader reader = read_words(tokenizer_argument(fcinfo, 1), text.data, text.size);
	int64 count = 0;

	while (next_words(&reader))
		count += reader.words.count;
	PG_RETURN_INT64(count);
}

/* Returns the XXH3-128 of a text. */
PG_FUNCTION_INFO_V1(curate_text_hash);
Datum
curate_text_hash(PG_FUNCTION_ARGS)
{
	Bytes text = GETARG_BYTES(0);

	return hash_datum(hash_128(text.data, text.size, 0));
}

/* Returns the version of the ICU library in use. */
PG_FUNCTION_INFO_V1(curate_icu_version);
Datum
curate_icu_version(PG_FUNCTION_ARGS)
{
	UVersionInfo version;
	char name[U_MAX_VERSION_STRING_LENGTH];

	u_getVersion(version);
	u_versionToString(version, name);
	PG_RETURN_TEXT_P(cstring_to_text(name));
}
