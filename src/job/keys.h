/*
 * Keys and groups as bytes.
 */
#ifndef CURATE_KEYS_H
#define CURATE_KEYS_H

#include "util/arguments.h"

extern Bytes value_bytes(Datum value, Oid base_type);
extern char *value_text(Datum value, Oid type);
extern Oid argument_base_type(FunctionCallInfo fcinfo);
extern void check_key(bool isnull);

#endif
