/*
 * The table of decisions that a driver in C makes.
 *
 * No table can be written while workers run. So a driver first spools each row's key with what it
 * has learned of the row, and then turns the spool into rows of a new table.
 */
#ifndef CURATE_DECISIONS_H
#define CURATE_DECISIONS_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "util/arguments.h"
#include "utils/tuplestore.h"

/* The columns that every operation has. Its own come after these. */
enum
{
	COLUMN_ID,
	COLUMN_KEPT,
	COLUMN_SCORE,
	COLUMN_REASON,
	COLUMN_TEXT_HASH,
	COMMON_COLUMNS
};

#define MAX_OWN_COLUMNS 12

typedef struct OwnColumn
{
	const char *name;
	Oid type;
} OwnColumn;

typedef struct Decision
{
	Datum values[COMMON_COLUMNS + MAX_OWN_COLUMNS];
	bool nulls[COMMON_COLUMNS + MAX_OWN_COLUMNS];
} Decision;

typedef struct Decisions
{
	HeapTupleHeader job; /* a curate_internal.job */
	const char *destination;
	Oid key_type;
	TupleDesc columns;
	TupleDesc spool_columns;
	Tuplestorestate *spool;
} Decisions;

/* Fills in a decision, of which only the id is set, from what was spooled. */
typedef void (*Decide)(void *state, Bytes spooled, Decision *decision);

extern Decisions decisions_begin(HeapTupleHeader job, const char *destination, const OwnColumn *own,
								 int nown);
extern void decisions_spool(Decisions *decisions, Datum id, Datum bytea);
extern Oid decisions_write(Decisions *decisions, Decide decide, void *state);
extern void decide_kept(Decision *decision, bool kept, const char *reason);

static inline void
decide_column(Decision *decision, int column, Datum value)
{
	decision->values[column] = value;
	decision->nulls[column] = false;
}

#endif
