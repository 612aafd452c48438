/*
 * Reading a corpus with its losses, for prune and focus.
 *
 * One query brings each row with all its losses, group by group. If the copies of a text matter,
 * the query keeps them together too.
 */
#ifndef CURATE_PRUNE_READER_H
#define CURATE_PRUNE_READER_H

#include "job/decisions.h"
#include "operations/prune/losses.h"

typedef struct LossReader LossReader;

/* A row ends before its text does, and a text before its group. */
typedef struct LossHandlers
{
	/* The length is in tokens if they were recorded, and otherwise in bytes of the row. */
	void (*take_loss)(void *state, Loss loss, int32 length, bool is_reference);
	void (*end_row)(void *state);
	void (*end_text)(void *state);
	void (*end_group)(void *state, Bytes group);
} LossHandlers;

/* What a decision needs to know of its row, beside the losses. */
typedef struct LossRow
{
	int64 group; /* counted from 0 */
	bool has_text;
	bool stale; /* it has losses of another text */
	Hash128 text_hash;
} LossRow;

struct LossReader
{
	const LossHandlers *handlers;
	void *state;
	bool by_span;
	MemoryContext context;
	Form_pg_attribute key_column;
	Oid key_base_type;
	int64 nrows;
	int64 used_losses; /* those that are neither stale nor the reference's */

	/* The row being read. */
	Datum id;
	StringInfoData key;
	LossRow row;
	StringInfoData group;
};

extern void read_losses(LossReader *reader, const char *query, const Decisions *decisions);
extern void check_loss(const LossReader *reader, bool valid, const char *problem);
extern void warn_of_unused_losses(const LossReader *reader, int64 scored_rows, int64 nlosses);

#endif
