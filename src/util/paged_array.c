/*
 * An array that may be larger than memory.
 *
 * Each page has one frame that can hold it, its number modulo the number of frames.
 */
#include "postgres.h"

#include "storage/buffile.h"
#include "util/paged_array.h"
#include "utils/memutils.h"

typedef struct Frame
{
	uint32 page;
	bool changed;
	PGAlignedBlock block;
} Frame;

struct PagedArray
{
	MemoryContext context;
	size_t item_size;
	uint32 page_items;
	uint32 count;
	uint32 nframes;
	Frame **frames; /* each is allocated when it is first needed */
	BufFile *file;
	uint32 file_pages;
};

PagedArray *
paged_array_create(size_t item_size, int kilobytes)
{
	PagedArray *array = palloc(sizeof(PagedArray));

	*array = (PagedArray){.context = CurrentMemoryContext,
						  .item_size = item_size,
						  .page_items = BLCKSZ / item_size,
						  .nframes = Max(kilobytes / (BLCKSZ / 1024), 1)};
	array->frames =
		palloc_extended(array->nframes * sizeof(Frame *), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	return array;
}

/* Removes the file. The memory goes with the context in which the array was created. */
void
paged_array_end(PagedArray *array)
{
	if (array->file != NULL)
		BufFileClose(array->file);
}

static void
seek_page(PagedArray *array, uint32 page)
{
	if (BufFileSeekBlock(array->file, page) != 0)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not seek to block %u of temporary file", page));
}

/* Appending fills the frames in turn, so pages first leave them in order, and make no holes. */
static void
write_frame(PagedArray *array, Frame *frame)
{
	if (array->file == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(array->context);

		array->file = BufFileCreateTemp(false);
		MemoryContextSwitchTo(caller);
	}
	seek_page(array, frame->page);
	BufFileWrite(array->file, frame->block.data, BLCKSZ);
	array->file_pages = Max(array->file_pages, frame->page + 1);
}

static void *
find_item(PagedArray *array, uint32 index, bool change)
{
	uint32 page = index / array->page_items;
	Frame **place = &array->frames[page % array->nframes];
	Frame *frame = *place;

	Assert(index < array->count);
	if (frame == NULL)
	{
		frame = *place = MemoryContextAllocZero(array->context, sizeof(Frame));
		frame->page = page;
	}
	else if (frame->page != page)
	{
		if (frame->changed)
			write_frame(array, frame);
		if (page < array->file_pages)
		{
			seek_page(array, page);
			if (BufFileRead(array->file, frame->block.data, BLCKSZ) != BLCKSZ)
				ereport(ERROR, errcode_for_file_access(),
						errmsg("could not read block %u of temporary file", page));
		}
		frame->page = page;
		frame->changed = false;
	}
	frame->changed |= change;
	return frame->block.data + index % array->page_items * array->item_size;
}

void *
paged_array_append(PagedArray *array)
{
	return find_item(array, array->count++, true);
}

const void *
paged_array_read(PagedArray *array, uint32 index)
{
	return find_item(array, index, false);
}

void *
paged_array_change(PagedArray *array, uint32 index)
{
	return find_item(array, index, true);
}
