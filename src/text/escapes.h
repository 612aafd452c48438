/*
 * What a backslash stands for, in a JSON string or in LaTeX.
 */
#ifndef CURATE_ESCAPES_H
#define CURATE_ESCAPES_H

extern size_t decode_escapes(char *text, size_t size);

#endif
