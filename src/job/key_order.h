/*
 * Joining a corpus with its decisions through their indexes.
 */
#ifndef CURATE_KEY_ORDER_H
#define CURATE_KEY_ORDER_H

extern void key_order_install_hook(void);

#endif
