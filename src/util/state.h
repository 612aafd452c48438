/*
 * The state of an aggregate that can be combined across servers.
 *
 * Citus runs an aggregate on its workers only if the state has a real type, and not "internal". So
 * SQL sees a bytea. While rows are added it is an expanded object, which holds the state as C
 * structures, and it becomes bytes only on its way to another process. Anyone can make such bytes,
 * so a reader must check them.
 */
#ifndef CURATE_STATE_H
#define CURATE_STATE_H

#include "util/arguments.h"

/* Writes a state as bytes. Its address also tells one kind of state from another. */
typedef void (*StateWriter)(const void *value, StringInfo output);

extern void *state_argument(FunctionCallInfo fcinfo, StateWriter write);
extern MemoryContext state_context(FunctionCallInfo fcinfo);
extern void *state_begin(FunctionCallInfo fcinfo, StateWriter write, MemoryContext context,
						 void *value);

/* The result of a step. state_begin() has put a new state in the place of the argument. */
#define RETURN_STATE() return skip_row(fcinfo)

#endif
