/*
 * The text form of both types, which is JSON:
 *
 *		{"tokenizer": "standard", "counts": {"a": 2, "b": 1}}
 *		{"tokenizer": "standard", "total": 9, "target": {"a": 2, "b": 1}, "counts": {"a": 3}}
 *
 * Input goes through PostgreSQL's JSON lexer and not through jsonb, which is limited to 256 MB and
 * would silently drop a repeated word.
 */
#include "postgres.h"

#include "common/jsonapi.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "types/imprint.h"
#include "utils/json.h"
#include "utils/jsonfuncs.h"

typedef struct Parser
{
	const char *type;
	JsonLexContext *lexer;
} Parser;

typedef enum Field
{
	FIELD_TOKENIZER,
	FIELD_COUNTS,
	FIELD_TOTAL,
	FIELD_TARGET,
} Field;

/* A unigram has the first two. */
static const char *const field_names[] = {"tokenizer", "counts", "total", "target"};

typedef struct WordArray
{
	WordCount *items;
	size_t count;
} WordArray;

typedef struct Fields
{
	Tokenizer tokenizer;
	WordArray counts;
	int64 total;
	WordArray target;
} Fields;

static void
expect(const Parser *parser, bool condition, const char *wanted)
{
	const JsonLexContext *lexer = parser->lexer;

	if (!condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("invalid input syntax for type %s", parser->type),
				errdetail("Expected %s at byte %d.", wanted,
						  1 + (lexer->token_start ? (int) (lexer->token_start - lexer->input)
												  : (int) lexer->input_length)));
}

static void
advance(Parser *parser)
{
	CHECK_FOR_INTERRUPTS();
	expect(parser, json_lex(parser->lexer) == JSON_SUCCESS, "valid JSON without \\u0000");
}

static bool
accept_token(Parser *parser, JsonTokenType token)
{
	bool found = parser->lexer->token_type == token;

	if (found)
		advance(parser);
	return found;
}

static char *
parse_string(Parser *parser)
{
	char *string;

	expect(parser, parser->lexer->token_type == JSON_TOKEN_STRING, "a string");
	string = pstrdup(parser->lexer->strval->data);
	advance(parser);
	return string;
}

static int64
parse_count(Parser *parser)
{
	char *end;
	int64 count;

	expect(parser, parser->lexer->token_type == JSON_TOKEN_NUMBER, "a count");
	/* A count that overflows becomes the largest integer, and is refused as too large later. */
	count = strtoll(parser->lexer->token_start, &end, 10);
	expect(parser, end == parser->lexer->token_terminator && count >= 0,
		   "a whole number that is not negative");
	advance(parser);
	return count;
}

/* Reads up to the value of an object's next member and returns its name, or NULL at the end. */
static char *
parse_member(Parser *parser, bool first)
{
	char *name;

	if (first)
		expect(parser, accept_token(parser, JSON_TOKEN_OBJECT_START), "an object");
	if (accept_token(parser, JSON_TOKEN_OBJECT_END))
		return NULL;
	if (!first)
		expect(parser, accept_token(parser, JSON_TOKEN_COMMA), "\",\" or \"}\"");
	name = parse_string(parser);
	expect(parser, accept_token(parser, JSON_TOKEN_COLON), "\":\"");
	return name;
}

static WordArray
parse_words(Parser *parser)
{
	size_t capacity = 64;
	WordArray words = {palloc(capacity * sizeof(WordCount)), 0};
	char *word;

	while ((word = parse_member(parser, words.count == 0)) != NULL)
	{
		check_word_limits(words.count + 1, 0);
		if (words.count == capacity)
		{
			capacity *= 2;
			words.items = repalloc(words.items, capacity * sizeof(WordCount));
		}
		words.items[words.count++] = (WordCount){word, (int32) strlen(word), parse_count(parser)};
	}
	return words;
}

/* Reads an object that has each of the first nfields fields once, in any order. */
static Fields
parse_fields(const char *type, char *input, int nfields)
{
#if PG_VERSION_NUM >= 170000
	Parser parser = {type, makeJsonLexContextCstringLen(NULL, input, strlen(input), PG_UTF8, true)};
#else
	Parser parser = {type, makeJsonLexContextCstringLen(input, (int) strlen(input), PG_UTF8, true)};
#endif
	Fields fields = {0};
	bool seen[lengthof(field_names)] = {0};
	char *name;

	advance(&parser);
	for (bool first = true; (name = parse_member(&parser, first)) != NULL; first = false)
	{
		int field = 0;

		while (field < nfields && strcmp(name, field_names[field]) != 0)
			field++;
		if (field == nfields || seen[field])
			expect(&parser, false,
				   psprintf("no unknown or repeated field, but found \"%s\"", name));
		seen[field] = true;

		if (field == FIELD_TOKENIZER)
		{
			name = parse_string(&parser);
			fields.tokenizer = tokenizer_by_name(name, strlen(name));
		}
		else if (field == FIELD_TOTAL)
			fields.total = parse_count(&parser);
		else
			*(field == FIELD_COUNTS ? &fields.counts : &fields.target) = parse_words(&parser);
	}
	expect(&parser, parser.lexer->token_type == JSON_TOKEN_END, "the end of the input");
	for (int field = 0; field < nfields; field++)
		if (!seen[field])
			expect(&parser, false, psprintf("the field \"%s\"", field_names[field]));
	return fields;
}

PG_FUNCTION_INFO_V1(curate_unigram_in);
Datum
curate_unigram_in(PG_FUNCTION_ARGS)
{
	Fields fields = parse_fields("unigram", PG_GETARG_CSTRING(0), FIELD_COUNTS + 1);

	PG_RETURN_POINTER(unigram_make(fields.tokenizer, fields.counts.items, fields.counts.count));
}

PG_FUNCTION_INFO_V1(curate_imprint_in);
Datum
curate_imprint_in(PG_FUNCTION_ARGS)
{
	Fields fields = parse_fields("imprint", PG_GETARG_CSTRING(0), FIELD_TARGET + 1);
	Unigram *target = unigram_make(fields.tokenizer, fields.target.items, fields.target.count);
	Unigram *corpus = unigram_make(fields.tokenizer, fields.counts.items, fields.counts.count);
	Imprint *imprint =
		imprint_make(target, (Counts){unigram_counts_of(corpus, target), fields.total});

	if (imprint->nwords - imprint->missing != corpus->nwords)
		ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
				errmsg("invalid input syntax for type imprint"),
				errdetail("It counts a word that its target lacks."));
	PG_RETURN_POINTER(imprint);
}

/* Writes a field that pairs a unigram's words with counts, leaving out those that are zero. */
static void
write_words(StringInfo output, Field field, const Unigram *words, const int64 *counts)
{
	const char *separator = "";

	appendStringInfo(output, ", \"%s\": {", field_names[field]);
	for (int32 i = 0; i < words->nwords; i++)
	{
		WordCount entry = unigram_word(words, i);
		char *word;

		CHECK_FOR_INTERRUPTS();
		if (counts[i] == 0)
			continue;
		word = pnstrdup(entry.word, entry.size);
		appendStringInfoString(output, separator);
		escape_json(output, word);
		appendStringInfo(output, ": %lld", (long long) counts[i]);
		separator = ", ";
		pfree(word);
	}
	appendStringInfoChar(output, '}');
}

static StringInfo
begin_object(const Unigram *unigram)
{
	StringInfo output = makeStringInfo();

	appendStringInfo(output, "{\"tokenizer\": \"%s\"", tokenizer_name(unigram->tokenizer));
	return output;
}

PG_FUNCTION_INFO_V1(curate_unigram_out);
Datum
curate_unigram_out(PG_FUNCTION_ARGS)
{
	const Unigram *unigram = GETARG_UNIGRAM(0);
	StringInfo output = begin_object(unigram);

	write_words(output, FIELD_COUNTS, unigram, unigram->counts);
	appendStringInfoChar(output, '}');
	PG_RETURN_CSTRING(output->data);
}

PG_FUNCTION_INFO_V1(curate_imprint_out);
Datum
curate_imprint_out(PG_FUNCTION_ARGS)
{
	const Imprint *imprint = GETARG_IMPRINT(0);
	const Unigram *target = imprint_target(imprint);
	StringInfo output = begin_object(target);

	appendStringInfo(output, ", \"total\": %lld", (long long) imprint->total);
	write_words(output, FIELD_TARGET, target, target->counts);
	write_words(output, FIELD_COUNTS, target, imprint->counts);
	appendStringInfoChar(output, '}');
	PG_RETURN_CSTRING(output->data);
}
