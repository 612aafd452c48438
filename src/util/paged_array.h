/*
 * An array that may be larger than memory.
 *
 * It keeps as many pages as a limit allows, and the others in a temporary file. Use it when most
 * accesses are in order or near recent ones: any other may cost a read and a write of one page.
 */
#ifndef CURATE_PAGED_ARRAY_H
#define CURATE_PAGED_ARRAY_H

typedef struct PagedArray PagedArray;

extern PagedArray *paged_array_create(size_t item_size, int kilobytes);
extern void paged_array_end(PagedArray *array);

/* The pointers that these return last until the next call. */
extern void *paged_array_append(PagedArray *array);
extern const void *paged_array_read(PagedArray *array, uint32 index);
extern void *paged_array_change(PagedArray *array, uint32 index);

#endif
