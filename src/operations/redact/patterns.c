/*
 * Checking and running users' patterns.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "operations/redact/context.h"
#include "operations/redact/patterns.h"
#include "regex/regex.h"
#include "utils/builtins.h"

static void
name_pattern(void *name)
{
	errcontext("pattern \"%s\"", (const char *) name);
}

/* The result lasts until the next call. */
static regex_t *
compile(const Pattern *pattern)
{
	ErrorContextCallback context = {error_context_stack, name_pattern, pattern->name};
	regex_t *compiled;

	error_context_stack = &context;
	compiled = RE_compile_and_cache(pattern->expression, REG_ADVANCED | REG_NEWLINE,
									DEFAULT_COLLATION_OID);
	error_context_stack = context.previous;
	return compiled;
}

static bool
find_match(regex_t *compiled, const pg_wchar *characters, int length, int from, regmatch_t *match)
{
	int status = pg_regexec(compiled, characters, length, from, NULL, 1, match, 0);
	char message[100];

	CHECK_FOR_INTERRUPTS();
	if (status == REG_OKAY || status == REG_NOMATCH)
		return status == REG_OKAY;
	pg_regerror(status, compiled, message, sizeof(message));
	ereport(ERROR, errcode(ERRCODE_INVALID_REGULAR_EXPRESSION),
			errmsg("regular expression failed: %s", message));
}

/* The name goes into the placeholder, which must need no escape in JSON. */
static void
check_name(const char *name)
{
	size_t size = 0;

	while (is_alnum(name[size]) || name[size] == '_')
		size++;
	if (size == 0 || size >= NAMEDATALEN || name[size] != '\0')
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("a pattern cannot be named \"%s\"", name),
				errhint("Use 1 to %d ASCII letters, digits and underscores.", NAMEDATALEN - 1));
}

/* What is a word's boundary elsewhere would match nothing here, and so leak in silence. */
static void
check_boundaries(const char *name, const char *expression, int size)
{
	for (int i = 0; i < size; i++)
		if (expression[i] == '\b' ||
			(expression[i] == '\\' && ++i < size && is_one_of(expression[i], "bB")))
			ereport(ERROR, errcode(ERRCODE_INVALID_REGULAR_EXPRESSION),
					errmsg("pattern \"%s\" has \\b or \\B, which is no word boundary in PostgreSQL",
						   name),
					errhint("Write \\y or \\Y. In JSON, double each backslash."));
}

static Pattern
read_pattern(const JsonbValue *key, const JsonbValue *value)
{
	Pattern pattern = {pnstrdup(key->val.string.val, key->val.string.len)};
	pg_wchar nothing = 0;
	regmatch_t match;

	check_name(pattern.name);
	if (value->type != jbvString)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("pattern \"%s\" is not a string", pattern.name));
	check_boundaries(pattern.name, value->val.string.val, value->val.string.len);
	pattern.expression = cstring_to_text_with_len(value->val.string.val, value->val.string.len);
	if (find_match(compile(&pattern), &nothing, 0, 0, &match))
		ereport(ERROR, errcode(ERRCODE_INVALID_REGULAR_EXPRESSION),
				errmsg("pattern \"%s\" matches an empty text", pattern.name));
	return pattern;
}

/* Fills an array of MAX_PATTERNS, and returns how many there are. */
int
read_patterns(Jsonb *object, Pattern *patterns)
{
	JsonbIterator *iterator = JsonbIteratorInit(&object->root);
	int count = 0;
	JsonbValue key;
	JsonbValue value;

	if (!JB_ROOT_IS_OBJECT(object))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("patterns must be a JSON object of names and regular expressions"),
				errhint("An example is {\"badge\": \"B-[0-9]{6}\"}."));
	if (JB_ROOT_COUNT(object) > MAX_PATTERNS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("there are more than %d patterns", MAX_PATTERNS),
				errhint("Join some with |."));
	JsonbIteratorNext(&iterator, &key, true);
	while (JsonbIteratorNext(&iterator, &key, true) == WJB_KEY)
	{
		JsonbIteratorNext(&iterator, &value, true);
		patterns[count++] = read_pattern(&key, &value);
	}
	return count;
}

/* Searches a part of the text as if it were all of it. */
void
search_patterns(Search *search, int32 start, int32 end, const Pattern *patterns, int npatterns)
{
	pg_wchar *characters;
	int length;

	if (npatterns == 0)
		return;
	characters =
		MemoryContextAllocHuge(CurrentMemoryContext, ((size_t) end - start + 1) * sizeof(pg_wchar));
	length = pg_mb2wchar_with_len(search->text + start, characters, end - start);
	for (int i = 0; i < npatterns; i++)
	{
		regex_t *compiled = compile(&patterns[i]);
		int32 byte = start;
		int place = 0;
		regmatch_t match;

		for (int from = 0; from < length && find_match(compiled, characters, length, from, &match);
			 from = (int) Max(match.rm_eo, match.rm_so + 1))
		{
			int32 first;

			for (; place < match.rm_so; place++)
				byte += pg_utf_mblen((const unsigned char *) search->text + byte);
			for (first = byte; place < match.rm_eo; place++)
				byte += pg_utf_mblen((const unsigned char *) search->text + byte);
			if (byte > first)
				search_add(search, first, byte, BUILT_IN_KINDS + i);
		}
	}
	pfree(characters);
}
