/*
 * The binary form of both types. Integers are big-endian, and words are UTF-8 whatever the
 * client's encoding.
 *
 *		unigram: int8 format, int8 tokenizer, int32 nwords, then for each word in byte order
 *				 int32 size, its bytes, int64 count
 *		imprint: int8 format, the target as a unigram, int64 total, int64 counts[nwords]
 */
#include "postgres.h"

#include "libpq/pqformat.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "types/imprint.h"

static void
check_binary(bool condition, const char *problem)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION),
				errmsg("invalid binary value of pg_curate: %s", problem));
}

/* Returns the input, once it is known to hold so many more bytes. */
static StringInfo
need(StringInfo input, int64 bytes)
{
	check_binary(bytes >= 0 && bytes <= input->len - input->cursor, "it ends too early");
	return input;
}

static Unigram *
receive_unigram(StringInfo input)
{
	int tokenizer;
	int32 nwords;
	WordCount *words;

	check_format("unigram", pq_getmsgbyte(need(input, 1)), UNIGRAM_FORMAT);
	tokenizer = pq_getmsgbyte(need(input, 1));
	check_binary(tokenizer <= TOKENIZER_STANDARD_CASEFOLD, "its tokenizer is unknown");
	nwords = (int32) pq_getmsgint(need(input, 4), 4);
	need(input, (int64) nwords * 12);
	check_word_limits(nwords, 0);

	words = palloc(nwords * sizeof(WordCount));
	for (WordCount *word = words; word < words + nwords; word++)
	{
		CHECK_FOR_INTERRUPTS();
		word->size = (int32) pq_getmsgint(need(input, 4), 4);
		word->word = pq_getmsgbytes(need(input, word->size), word->size);
		word->count = pq_getmsgint64(need(input, 8));
		pg_verify_mbstr(PG_UTF8, word->word, word->size, false);
	}
	return unigram_make((Tokenizer) tokenizer, words, nwords);
}

static void
send_unigram(StringInfo output, const Unigram *unigram)
{
	pq_sendint8(output, UNIGRAM_FORMAT);
	pq_sendint8(output, unigram->tokenizer);
	pq_sendint32(output, unigram->nwords);
	for (int32 i = 0; i < unigram->nwords; i++)
	{
		WordCount word = unigram_word(unigram, i);

		CHECK_FOR_INTERRUPTS();
		pq_sendint32(output, word.size);
		pq_sendbytes(output, word.word, word.size);
		pq_sendint64(output, word.count);
	}
}

PG_FUNCTION_INFO_V1(curate_unigram_recv);
Datum
curate_unigram_recv(PG_FUNCTION_ARGS)
{
	PG_RETURN_POINTER(receive_unigram((StringInfo) PG_GETARG_POINTER(0)));
}

PG_FUNCTION_INFO_V1(curate_unigram_send);
Datum
curate_unigram_send(PG_FUNCTION_ARGS)
{
	StringInfoData output;

	pq_begintypsend(&output);
	send_unigram(&output, GETARG_UNIGRAM(0));
	PG_RETURN_BYTEA_P(pq_endtypsend(&output));
}

/* The counts follow the target's words in byte order, in whatever order those were sent. */
PG_FUNCTION_INFO_V1(curate_imprint_recv);
Datum
curate_imprint_recv(PG_FUNCTION_ARGS)
{
	StringInfo input = (StringInfo) PG_GETARG_POINTER(0);
	Unigram *target;
	int64 total;
	int64 *counts;

	check_format("imprint", pq_getmsgbyte(need(input, 1)), IMPRINT_FORMAT);
	target = receive_unigram(input);
	total = pq_getmsgint64(need(input, 8));
	counts = palloc(target->nwords * sizeof(int64));
	for (int32 i = 0; i < target->nwords; i++)
		counts[i] = pq_getmsgint64(need(input, 8));
	PG_RETURN_POINTER(imprint_make(target, (Counts){counts, total}));
}

PG_FUNCTION_INFO_V1(curate_imprint_send);
Datum
curate_imprint_send(PG_FUNCTION_ARGS)
{
	const Imprint *imprint = GETARG_IMPRINT(0);
	StringInfoData output;

	pq_begintypsend(&output);
	pq_sendint8(&output, IMPRINT_FORMAT);
	send_unigram(&output, imprint_target(imprint));
	pq_sendint64(&output, imprint->total);
	for (int32 i = 0; i < imprint->nwords; i++)
		pq_sendint64(&output, imprint->counts[i]);
	PG_RETURN_BYTEA_P(pq_endtypsend(&output));
}
