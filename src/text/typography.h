/*
 * The marks that a copy of a text may gain or lose while it still reads the same.
 */
#ifndef CURATE_TYPOGRAPHY_H
#define CURATE_TYPOGRAPHY_H

extern char *strip_typography(const char *original, size_t *size);

#endif
