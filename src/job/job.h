/*
 * The job under way: its fields, its options, its snapshot and its work tables.
 */
#ifndef CURATE_JOB_H
#define CURATE_JOB_H

#include "access/htup.h"

extern Datum job_field(HeapTupleHeader job, const char *name);
extern char *job_option(HeapTupleHeader job, const char *name);
extern bool job_option_is(HeapTupleHeader job, const char *name, const char *value);
extern Datum job_number(HeapTupleHeader job, const char *name);
extern bool job_is_running(void);
extern bool job_is_distributed(void);
extern Oid job_colocation(void);
extern const char *job_schema(void);
extern void push_job_snapshot(void);
extern void drop_at_job_end(Oid table);

#endif
