/*
 * What the definitions of views say, and what an output's view checks.
 */
#ifndef CURATE_VIEWS_H
#define CURATE_VIEWS_H

extern void check_row_security(Oid view, Oid decisions);

#endif
