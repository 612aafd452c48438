/*
 * Shares of counts, in exact arithmetic. A share is a numeric.
 */
#ifndef CURATE_SHARES_H
#define CURATE_SHARES_H

extern int64 share_of(Datum share, int64 count);
extern int64 rest_of(Datum share, int64 count);
extern void check_quantile(Datum quantile);

#endif
