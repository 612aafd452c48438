/*
 * Making a table of some rows, as CREATE TABLE AS does.
 */
#ifndef CURATE_TABLE_H
#define CURATE_TABLE_H

#include "tcop/dest.h"

extern DestReceiver *table_receiver(const char *destination);
extern Oid table_finish(DestReceiver *receiver);

#endif
