/*
 * The SQL function that hands a backend over to libFuzzer, which ends the process when it is done.
 */
#include "postgres.h"

#include <sanitizer/asan_interface.h>

#include "fmgr.h"
#include "fuzz.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

extern int LLVMFuzzerRunDriver(int *argc, char ***argv, int (*run)(const uint8 *, size_t));

static Oid check;
static bool binary;

void
fuzz_fail(const char *condition, const char *file, int line)
{
	fprintf(stderr, "%s:%d: %s does not hold\n", file, line, condition);
	abort();
}

/*
 * The server carves small chunks out of large blocks, where AddressSanitizer sees no overrun. So
 * the linker sends this library's allocations here: each gets a block of its own, and whatever
 * lies beyond the size asked for is poisoned.
 */
static void *
allocate_guarded(MemoryContext context, Size size, int flags)
{
	Size padded = Max(size, ALLOCSET_SEPARATE_THRESHOLD + 1);
	char *chunk = MemoryContextAllocExtended(context, padded, flags);

	ASAN_POISON_MEMORY_REGION(chunk + size, padded - size);
	return chunk;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void *
__wrap_palloc(Size size)
{
	return allocate_guarded(CurrentMemoryContext, size, 0);
}

void *
__wrap_palloc0(Size size)
{
	return allocate_guarded(CurrentMemoryContext, size, MCXT_ALLOC_ZERO);
}

void *
__wrap_MemoryContextAllocHuge(MemoryContext context, Size size)
{
	return allocate_guarded(context, size, MCXT_ALLOC_HUGE);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static int
run_one(const uint8 *data, size_t size)
{
	MemoryContext context = AllocSetContextCreate(TopMemoryContext, "fuzz", ALLOCSET_DEFAULT_SIZES);
	MemoryContext outer = MemoryContextSwitchTo(context);

	PG_TRY();
	{
		if (OidIsValid(check))
			fuzz_input(check, binary, data, size);
		else
			fuzz_tokenizers(data, size);
	}
	PG_CATCH();
	{
		/* libFuzzer saves the input when the process aborts. */
		EmitErrorReport();
		abort();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(outer);
	MemoryContextDelete(context);
	return 0;
}

/* fuzz(check regproc, binary boolean, options text); without a check it fuzzes the tokenizers. */
PG_FUNCTION_INFO_V1(fuzz);
Datum
fuzz(PG_FUNCTION_ARGS)
{
	char *options = text_to_cstring(PG_GETARG_TEXT_PP(2));
	char *arguments[16] = {"fuzz"};
	char **argv = arguments;
	int argc = 1;

	check = PG_GETARG_OID(0);
	binary = PG_GETARG_BOOL(1);
	while (options != NULL && argc < (int) lengthof(arguments) - 1)
		arguments[argc++] = strsep(&options, " ");
	PG_RETURN_INT32(LLVMFuzzerRunDriver(&argc, &argv, run_one));
}
