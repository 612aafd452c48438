/*
 * The SQL function that finds what is private in a row.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "operations/redact/json.h"
#include "operations/redact/patterns.h"
#include "util/arguments.h"
#include "util/ranges.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

static const char *const kind_names[BUILT_IN_KINDS] = {"email", "ip",	"phone",
													   "card",	"iban", "secret"};

typedef struct Wanted
{
	uint32 kinds;
	Pattern patterns[MAX_PATTERNS];
	int npatterns;
} Wanted;

static uint32
read_kinds(ArrayType *array)
{
	uint32 kinds = 0;
	Datum *names;
	bool *nulls;
	int count;

	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &names, &nulls, &count);
	for (int i = 0; i < count; i++)
	{
		const char *name = nulls[i] ? "NULL" : TextDatumGetCString(names[i]);
		int kind = 0;

		while (kind < BUILT_IN_KINDS && strcmp(name, kind_names[kind]) != 0)
			kind++;
		if (kind == BUILT_IN_KINDS)
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("unknown kind of private data \"%s\"", name),
					errhint("The kinds are email, ip, phone, card, iban and secret. Give others as "
							"patterns."));
		kinds |= 1U << kind;
	}
	return kinds;
}

static int32
count_characters(const char *text, int32 size)
{
	const uint64 ones = UINT64CONST(0x0101010101010101);
	int32 count = size;
	int32 i = 0;

	/* Takes off the bytes that start with the bits 10, eight at a time. */
	for (uint64 bytes; i + 8 <= size; i += 8)
	{
		memcpy(&bytes, text + i, sizeof(bytes));
		count -= (int32) ((bytes >> 7 & ~bytes >> 6 & ones) * ones >> 56);
	}
	for (; i < size; i++)
		count -= (text[i] & 0xC0) == 0x80;
	return count;
}

/* In JSON a number becomes a string, and keys are numbered, since equal ones would lose values. */
static Datum
placeholder(const char *kind, JsonRole role, int32 *nkeys)
{
	const char *quote = role == JSON_ROLE_NUMBER		 ? "\""
						: role == JSON_ROLE_INNER_NUMBER ? "\\\""
														 : "";
	char *name = pstrdup(kind);

	for (char *letter = name; *letter != '\0'; letter++)
		*letter = (char) pg_ascii_toupper(*letter);
	if (role == JSON_ROLE_KEY)
		return CStringGetTextDatum(psprintf("[%s %d]", name, ++*nkeys));
	return CStringGetTextDatum(psprintf("%s[%s]%s", quote, name, quote));
}

/* Fills four columns: the hash of the text, the spans in characters, their kinds and placeholders.
 */
static void
put_spans(const Search *search, const JsonRole *roles, const Wanted *wanted, Datum *columns)
{
	int32 count = search->nspans;
	int32 *bounds = palloc(2 * sizeof(int32) * count);
	Datum *kinds = palloc(2 * sizeof(Datum) * count);
	Datum *placeholders = kinds + count;
	int32 byte = 0;
	int32 end = 0;
	int32 nkeys = 0;

	for (int32 i = 0; i < count; i++)
	{
		PrivateSpan span = search->spans[i];
		int32 start = end + count_characters(search->text + byte, span.start - byte);
		const char *kind = span.kind < BUILT_IN_KINDS
							   ? kind_names[span.kind]
							   : wanted->patterns[span.kind - BUILT_IN_KINDS].name;

		CHECK_FOR_INTERRUPTS();
		end = start + count_characters(search->text + span.start, span.end - span.start);
		byte = span.end;
		bounds[2 * i] = start;
		bounds[2 * i + 1] = end;
		kinds[i] = CStringGetTextDatum(kind);
		placeholders[i] = placeholder(kind, roles ? roles[i] : JSON_ROLE_STRING, &nkeys);
	}
	columns[0] = hash_datum(hash_128(search->text, search->size, 0));
	columns[1] = range_array_of(bounds, 2 * count);
	columns[2] = PointerGetDatum(construct_array(kinds, count, TEXTOID, -1, false, TYPALIGN_INT));
	columns[3] =
		PointerGetDatum(construct_array(placeholders, count, TEXTOID, -1, false, TYPALIGN_INT));
}

/* The text of a value of any of JSON's types. A shard is sent no cast, so this stands for one. */
static Bytes
json_argument(FunctionCallInfo fcinfo, int n)
{
	Oid type = getBaseType(get_fn_expr_argtype(fcinfo->flinfo, n));
	Jsonb *value;
	char *text;

	if (type == JSONOID || type == TEXTOID)
		return GETARG_BYTES(n);
	if (type != JSONBOID)
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("cannot search a value of type %s as JSON", format_type_be(type)));
	value = PG_GETARG_JSONB_P(n);
	text = JsonbToCString(NULL, &value->root, (int) VARSIZE(value));
	return (Bytes){text, strlen(text)};
}

/* Takes a text, a JSON document, kinds and patterns. Any may be NULL: for kinds, that means all. */
PG_FUNCTION_INFO_V1(curate_private_spans);
Datum
curate_private_spans(PG_FUNCTION_ARGS)
{
	Bytes text = PG_ARGISNULL(0) ? (Bytes){"", 0} : GETARG_BYTES(0);
	Wanted wanted = {PG_ARGISNULL(2) ? ~0U : read_kinds(PG_GETARG_ARRAYTYPE_P(2))};
	Search searches[2];
	PlainJson json;
	const JsonRole *roles;
	Datum columns[8];
	bool nulls[8] = {[0] = PG_ARGISNULL(0), [4] = PG_ARGISNULL(1)};

	if (!PG_ARGISNULL(3))
		wanted.npatterns = read_patterns(PG_GETARG_JSONB_P(3), wanted.patterns);
	read_plain_json(PG_ARGISNULL(1) ? (Bytes){"", 0} : json_argument(fcinfo, 1), &json);
	searches[0] = (Search){text.data, (int32) text.size, wanted.kinds};
	searches[1] = (Search){json.plain, json.size, wanted.kinds};

	search_built_in(&searches[0]);
	search_built_in(&searches[1]);
	search_patterns(&searches[0], 0, searches[0].size, wanted.patterns, wanted.npatterns);
	/* A pattern as wide as [a-z]+ must not rename the fields of a chat. */
	for (int32 i = 0; i < json.nscalars; i++)
		if (json.scalars[i].role != JSON_ROLE_KEY)
			search_patterns(&searches[1], json.scalars[i].start, json.scalars[i].end,
							wanted.patterns, wanted.npatterns);
	search_repeats(searches, lengthof(searches));

	roles = move_spans_to_source(&json, &searches[1]);
	put_spans(&searches[0], NULL, &wanted, columns);
	put_spans(&searches[1], roles, &wanted, columns + 4);
	return one_row(fcinfo, columns, nulls);
}
