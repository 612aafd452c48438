/*
 * HTML's tags and character references, wherever they stand in a text.
 */
#ifndef CURATE_MARKUP_H
#define CURATE_MARKUP_H

extern const char *strip_markup(const char *text, size_t *size);

#endif
