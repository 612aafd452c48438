/*
 * UTF-8 that was once read as Windows-1252 or Latin-1, as in "planÃ¨te".
 */
#ifndef CURATE_MOJIBAKE_H
#define CURATE_MOJIBAKE_H

extern size_t mend_mojibake(char *text, size_t size);

#endif
