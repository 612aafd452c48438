/*
 * A listing tells a scan which rows of a table to read, and what earlier operations did to them.
 * So a shard can stand in for a chain of views whose decisions it does not have.
 *
 *		header		version, whether texts are checked, size of an entry, count of entries
 *		entries		in order: 8 bytes of the key's hash, a check, and where the row's details start
 *		details		for each row that has any: the values of added columns, and then packed edits
 *					and the check after each, in turns
 *
 * A check is 4 more bytes of the key's hash, mixed with the hash of the text that was judged.
 * Entries are searched where they lie, so a listing needs no preparation.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "job/edits.h"
#include "job/keys.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/uuid.h"

#define LISTING_VERSION 2
#define KEY_SIZE 8
#define CHECK_SIZE 4
#define OFFSET_SIZE 4
#define SHORT_ENTRY (KEY_SIZE + CHECK_SIZE)
#define LONG_ENTRY (SHORT_ENTRY + OFFSET_SIZE)

/* The first details, which all rows without values and edits share. */
static const char no_details[1] = {0};

typedef struct Builder
{
	bool checked;
	StringInfoData entries;
	StringInfoData details;
} Builder;

/* A row that a listing has. */
typedef struct Listed
{
	bool checked;
	Hash128 key;
	const char *check;
	Bytes values;
	Bytes edits;
} Listed;

/* The text's hash is NULL for a NULL text, and where texts are not checked. */
static void
make_check(char *check, const Hash128 *key, const Hash128 *text)
{
	for (int i = 0; i < CHECK_SIZE; i++)
		check[i] = (char) (key->bytes[KEY_SIZE + i] ^ (text != NULL ? text->bytes[i] : 0));
}

static void
put_check(StringInfo output, const Hash128 *key, const Hash128 *text)
{
	char check[CHECK_SIZE];

	make_check(check, key, text);
	appendBinaryStringInfo(output, check, CHECK_SIZE);
}

static bool
passes(const char *check, const Hash128 *key, const Bytes *text)
{
	Hash128 hash = text != NULL ? hash_128(text->data, text->size, 0) : (Hash128){0};
	char expected[CHECK_SIZE];

	make_check(expected, key, &hash);
	return memcmp(check, expected, CHECK_SIZE) == 0;
}

static Hash128
hash_key(Bytes key)
{
	return hash_128(key.data, key.size, 0);
}

static bool
same_hash(const Hash128 *a, const Hash128 *b)
{
	return a == NULL || b == NULL ? a == b : hash_equal(a, b);
}

/* Writes the edits of a row's steps. Returns false if they judged different texts. */
static bool
put_edits(StringInfo output, const Hash128 *key, const Hash128 **hashes, const Datum *edits,
		  const bool *unedited, int nsteps)
{
	for (int step = 0; step < nsteps; step++)
	{
		if (unedited[step])
		{
			if (step + 1 < nsteps && !same_hash(hashes[step], hashes[step + 1]))
				return false;
			continue;
		}
		put_bytes(output, datum_bytes(edits[step]));
		if (step + 1 < nsteps)
			put_check(output, key, hashes[step + 1]);
	}
	return true;
}

static void
put_values(StringInfo output, ArrayType *array)
{
	Datum *values;
	bool *nulls;
	int nvalues;
	StringInfoData packed;

	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &values, &nulls, &nvalues);
	initStringInfo(&packed);
	for (int i = 0; i < nvalues; i++)
	{
		put_number(&packed, !nulls[i]);
		if (!nulls[i])
			put_bytes(&packed, datum_bytes(values[i]));
	}
	put_bytes(output, (Bytes){packed.data, packed.len});
}

/* listing(key, hashes, edits, values) takes each step's hash of the text, and its packed edit. */
PG_FUNCTION_INFO_V1(curate_add_to_listing);
Datum
curate_add_to_listing(PG_FUNCTION_ARGS)
{
	Builder *builder = PG_ARGISNULL(0) ? NULL : (Builder *) PG_GETARG_POINTER(0);
	Datum *hashes;
	Datum *edits;
	bool *no_text;
	bool *unedited;
	int nsteps;
	int nedits;
	const Hash128 **texts;
	Hash128 key;
	StringInfoData row;

	check_key(PG_ARGISNULL(1));
	wire_check(!PG_ARGISNULL(2) && !PG_ARGISNULL(3) && !PG_ARGISNULL(4));
	key = hash_key(GETARG_BYTES(1));
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(2), UUIDOID, UUID_LEN, false, TYPALIGN_CHAR, &hashes,
					  &no_text, &nsteps);
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(3), BYTEAOID, -1, false, TYPALIGN_INT, &edits,
					  &unedited, &nedits);
	wire_check(nedits == nsteps);
	texts = palloc0((nsteps + 1) * sizeof(Hash128 *));
	for (int step = 0; step < nsteps; step++)
		texts[step] = no_text[step] ? NULL : (const Hash128 *) DatumGetPointer(hashes[step]);

	if (builder == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(aggregate_context(fcinfo));

		builder = palloc(sizeof(Builder));
		builder->checked = nsteps > 0;
		initStringInfo(&builder->entries);
		initStringInfo(&builder->details);
		put_bytes(&builder->details, (Bytes){no_details, sizeof(no_details)});
		MemoryContextSwitchTo(caller);
	}

	initStringInfo(&row);
	put_values(&row, PG_GETARG_ARRAYTYPE_P(4));
	if (put_edits(&row, &key, texts, edits, unedited, nsteps))
	{
		appendBinaryStringInfo(&builder->entries, (const char *) key.bytes, KEY_SIZE);
		put_check(&builder->entries, &key, texts[0]);
		put_fixed(&builder->entries, row.len > 1 ? builder->details.len : 0, OFFSET_SIZE);
		if (row.len > 1)
			put_bytes(&builder->details, (Bytes){row.data, row.len});
	}
	PG_RETURN_POINTER(builder);
}

static int
compare_keys(const void *a, const void *b)
{
	return memcmp(a, b, KEY_SIZE);
}

PG_FUNCTION_INFO_V1(curate_listing_final);
Datum
curate_listing_final(PG_FUNCTION_ARGS)
{
	Builder *builder = (Builder *) PG_GETARG_POINTER(0);
	int nentries = builder->entries.len / LONG_ENTRY;
	int entry_size = builder->details.len > 2 ? LONG_ENTRY : SHORT_ENTRY;
	StringInfoData output;

	qsort(builder->entries.data, nentries, LONG_ENTRY, compare_keys);
	begin_varlena(&output);
	put_number(&output, LISTING_VERSION);
	put_number(&output, builder->checked);
	put_number(&output, entry_size);
	put_number(&output, nentries);
	for (int i = 0; i < nentries; i++)
		appendBinaryStringInfo(&output, builder->entries.data + i * LONG_ENTRY, entry_size);
	appendBinaryStringInfo(&output, builder->details.data, builder->details.len);
	return end_varlena(&output);
}

/* Returns whether a listing has a key. */
static bool
find_row(Bytes listing, Bytes key, Listed *row)
{
	size_t entry_size;
	size_t nentries;
	const char *entry;

	wire_check(take_number(&listing, PG_INT32_MAX) == LISTING_VERSION);
	row->checked = take_number(&listing, 1);
	entry_size = take_number(&listing, LONG_ENTRY);
	wire_check(entry_size == SHORT_ENTRY || entry_size == LONG_ENTRY);
	nentries = take_number(&listing, PG_INT32_MAX);
	row->key = hash_key(key);
	entry = bsearch(row->key.bytes, take_raw(&listing, nentries * entry_size), nentries, entry_size,
					compare_keys);
	if (entry == NULL)
		return false;

	row->check = entry + KEY_SIZE;
	if (entry_size == LONG_ENTRY)
		take_raw(&listing, take_fixed(&(Bytes){entry + SHORT_ENTRY, OFFSET_SIZE}, OFFSET_SIZE));
	row->edits = take_bytes(&listing);
	row->values = take_bytes(&row->edits);
	return row->checked || passes(row->check, &row->key, NULL);
}

/* Makes a row's edits, and returns whether each step met the text that it had judged. */
static bool
edit_row(Listed *row, Bytes *text, bool check)
{
	for (Bytes edits = row->edits; edits.size > 0;)
	{
		Bytes edit = take_bytes(&edits);

		if (edits.size == 0 && check)
			break;
		*text = apply_edit(*text, edit);
		if (edits.size > 0)
		{
			const char *expected = take_raw(&edits, CHECK_SIZE);

			if (check && !passes(expected, &row->key, text))
				return false;
		}
	}
	return true;
}

/* listed(key, listing) */
PG_FUNCTION_INFO_V1(curate_listed);
Datum
curate_listed(PG_FUNCTION_ARGS)
{
	Oid type = argument_base_type(fcinfo);
	Listed row;

	wire_check(type == INT8OID || type == INT4OID || type == INT2OID || type == TEXTOID ||
			   type == VARCHAROID || type == UUIDOID);
	PG_RETURN_BOOL(find_row(GETARG_BYTES(1), value_bytes(PG_GETARG_DATUM(0), type), &row));
}

/* intact(key, text, listing): is this the text that the listing's steps judged? */
PG_FUNCTION_INFO_V1(curate_intact);
Datum
curate_intact(PG_FUNCTION_ARGS)
{
	Listed row;
	Bytes text;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(2) || !find_row(GETARG_BYTES(2), GETARG_BYTES(0), &row))
		PG_RETURN_BOOL(false);
	if (PG_ARGISNULL(1))
		PG_RETURN_BOOL(passes(row.check, &row.key, NULL));
	text = GETARG_BYTES(1);
	PG_RETURN_BOOL(passes(row.check, &row.key, &text) && edit_row(&row, &text, true));
}

/* edited(key, text, listing): the text as the listing's last step leaves it. */
PG_FUNCTION_INFO_V1(curate_edited);
Datum
curate_edited(PG_FUNCTION_ARGS)
{
	Listed row;
	Bytes text;

	if (!find_row(GETARG_BYTES(2), GETARG_BYTES(0), &row) || row.edits.size == 0)
		return PG_GETARG_DATUM(1);
	text = GETARG_BYTES(1);
	edit_row(&row, &text, false);
	PG_RETURN_TEXT_P(cstring_to_text_with_len(text.data, (int) text.size));
}

/* listed_value(key, text, listing, n, example): the row's nth value, in the example's type. */
PG_FUNCTION_INFO_V1(curate_listed_value);
Datum
curate_listed_value(PG_FUNCTION_ARGS)
{
	Listed row;
	Bytes value = {0};
	Oid input;
	Oid element;

	if (PG_ARGISNULL(0) || PG_ARGISNULL(2) || PG_ARGISNULL(3) ||
		!find_row(GETARG_BYTES(2), GETARG_BYTES(0), &row))
		PG_RETURN_NULL();
	for (int32 n = PG_GETARG_INT32(3); n > 0; n--)
		value = take_number(&row.values, 1) ? take_bytes(&row.values) : (Bytes){0};
	if (value.data == NULL)
		PG_RETURN_NULL();
	pg_verifymbstr(value.data, (int) value.size, false);
	getTypeInputInfo(get_fn_expr_argtype(fcinfo->flinfo, 4), &input, &element);
	return OidInputFunctionCall(input, pnstrdup(value.data, value.size), element, -1);
}
