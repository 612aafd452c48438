/*
 * Running a job on the workers of Citus.
 */
#ifndef CURATE_CITUS_H
#define CURATE_CITUS_H

extern void citus_begin_job(void);
extern void citus_end_job(void);
extern Oid citus_create_table(const char *destination, const char *sql, Datum parameter);
extern void citus_drop_table(Oid table, Oid owner);

#endif
