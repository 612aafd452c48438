/*
 * Keeping text on its shard.
 */
#ifndef CURATE_PUSHDOWN_H
#define CURATE_PUSHDOWN_H

/* While this is set, the planner aggregates on a shard whenever it can. */
extern bool prefer_pushdown;

extern void pushdown_install_hook(void);

#endif
