/*
 * The job under way: its fields, its options, and the one snapshot on which it reads.
 */
#ifndef CURATE_JOB_H
#define CURATE_JOB_H

#include "access/htup.h"
#include "tcop/dest.h"

extern Datum job_field(HeapTupleHeader job, const char *name);
extern char *job_option(HeapTupleHeader job, const char *name);
extern Datum job_number(HeapTupleHeader job, const char *name);
extern DestReceiver *job_table(HeapTupleHeader job);
extern void push_job_snapshot(void);

#endif
