/*
 * A listing tells a scan which rows of a table to read, and what earlier operations did to them.
 * So a shard can stand in for a chain of views whose decisions it does not have.
 *
 *		header		version, whether texts are checked, size of an entry, count of entries
 *		entries		in order: 8 bytes of the key's hash, a check, and where the row's edits start
 *		edits		for each row that has any: removed lines and the check after them, in turns
 *
 * A check is 4 more bytes of the key's hash, mixed with the hash of the text that was judged.
 * Entries are searched where they lie, so a listing needs no preparation.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "job/edits.h"
#include "job/keys.h"
#include "miscadmin.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/uuid.h"

#define LISTING_VERSION 1
#define KEY_SIZE 8
#define CHECK_SIZE 4
#define OFFSET_SIZE 4
#define SHORT_ENTRY (KEY_SIZE + CHECK_SIZE)
#define LONG_ENTRY (SHORT_ENTRY + OFFSET_SIZE)

typedef struct Builder
{
	bool checked;
	StringInfoData entries;
	StringInfoData edits;
} Builder;

/* A row that a listing has. */
typedef struct Listed
{
	bool checked;
	Hash128 key;
	const char *check;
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
		int32 nbounds = 0;
		int32 *bounds = unedited[step] ? NULL : bounds_of(edits[step], &nbounds);

		if (nbounds == 0)
		{
			if (step + 1 < nsteps && !same_hash(hashes[step], hashes[step + 1]))
				return false;
			continue;
		}
		put_number(output, nbounds);
		for (int32 i = 0; i < nbounds; i++)
			put_number(output, Max(bounds[i], 0));
		if (step + 1 < nsteps)
			put_check(output, key, hashes[step + 1]);
	}
	return true;
}

/* listing(key, hashes, edits) takes each step's hash of the text, and the lines that it removed. */
PG_FUNCTION_INFO_V1(curate_listing_step);
Datum
curate_listing_step(PG_FUNCTION_ARGS)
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
	wire_check(!PG_ARGISNULL(2) && !PG_ARGISNULL(3));
	key = hash_key(GETARG_BYTES(1));
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(2), UUIDOID, UUID_LEN, false, TYPALIGN_CHAR, &hashes,
					  &no_text, &nsteps);
	deconstruct_array(PG_GETARG_ARRAYTYPE_P(3), INT4MULTIRANGEOID, -1, false, TYPALIGN_INT, &edits,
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
		initStringInfo(&builder->edits);
		/* Rows without edits share these. */
		put_bytes(&builder->edits, (Bytes){"", 0});
		MemoryContextSwitchTo(caller);
	}

	initStringInfo(&row);
	if (put_edits(&row, &key, texts, edits, unedited, nsteps))
	{
		appendBinaryStringInfo(&builder->entries, (const char *) key.bytes, KEY_SIZE);
		put_check(&builder->entries, &key, texts[0]);
		put_fixed(&builder->entries, row.len > 0 ? builder->edits.len : 0, OFFSET_SIZE);
		if (row.len > 0)
			put_bytes(&builder->edits, (Bytes){row.data, row.len});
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
	int entry_size = builder->edits.len > 1 ? LONG_ENTRY : SHORT_ENTRY;
	StringInfoData output;

	qsort(builder->entries.data, nentries, LONG_ENTRY, compare_keys);
	begin_varlena(&output);
	put_number(&output, LISTING_VERSION);
	put_number(&output, builder->checked);
	put_number(&output, entry_size);
	put_number(&output, nentries);
	for (int i = 0; i < nentries; i++)
		appendBinaryStringInfo(&output, builder->entries.data + i * LONG_ENTRY, entry_size);
	appendBinaryStringInfo(&output, builder->edits.data, builder->edits.len);
	return end_varlena(&output);
}

/* Returns whether a listing has a key. The row's edits are still followed by those of others. */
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
	row->edits = listing;
	if (entry_size == LONG_ENTRY)
	{
		size_t offset = take_fixed(&(Bytes){entry + SHORT_ENTRY, OFFSET_SIZE}, OFFSET_SIZE);

		take_raw(&row->edits, Min(offset, listing.size));
	}
	return row->checked || passes(row->check, &row->key, NULL);
}

/* Makes a row's edits, and returns whether each step met the text that it had judged. */
static bool
edit_row(Listed *row, Bytes *text, bool check)
{
	for (Bytes edits = take_bytes(&row->edits); edits.size > 0;)
	{
		int32 nbounds = (int32) take_number(&edits, (int64) edits.size);
		int32 *bounds = palloc(nbounds * sizeof(int32));

		wire_check(nbounds % 2 == 0);
		for (int32 i = 0; i < nbounds; i++)
			bounds[i] = (int32) take_number(&edits, PG_INT32_MAX);
		if (edits.size == 0 && check)
			break;
		*text = datum_bytes(without_lines(*text, bounds, nbounds));
		if (edits.size > 0)
		{
			const char *expected = take_raw(&edits, CHECK_SIZE);

			if (check && !passes(expected, &row->key, text))
				return false;
		}
	}
	return true;
}

/* listed(key, listing). No error depends on the key, so this may pass a view's barrier. */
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

	if (!find_row(GETARG_BYTES(2), GETARG_BYTES(0), &row) || row.edits.size == 0 ||
		row.edits.data[0] == 0)
		return PG_GETARG_DATUM(1);
	text = GETARG_BYTES(1);
	edit_row(&row, &text, false);
	PG_RETURN_TEXT_P(cstring_to_text_with_len(text.data, (int) text.size));
}
