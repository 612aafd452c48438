#ifndef CURATE_PUSHDOWN_H
#define CURATE_PUSHDOWN_H

#include "utils/array.h"

/* While a job runs, the relations that it scans: a regclass[] without NULLs. */
extern ArrayType *pushdown_parts;

extern void pushdown_install_hook(void);

#endif
