/*
 * One copy of a classifier for all the processes of a server.
 *
 * The process that writes a file holds an exclusive lock on it, and those that read it hold shared
 * ones. These are the operating system's locks, so they go when a process dies. The index is
 * written last, after all checks, so a file that has its full size is complete and valid.
 */
#include "postgres.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "access/xact.h"
#include "catalog/pg_tablespace_d.h"
#include "common/cryptohash.h"
#include "common/file_utils.h"
#include "lib/ilist.h"
#include "miscadmin.h"
#include "operations/classify/model_files.h"
#include "storage/fd.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/wait_event.h"

/* Raise the number if the index changes, since old and new libraries can run side by side. */
#define FILE_PREFIX PG_TEMP_FILE_PREFIX "_classifier1_"

#define RECENT_FILES 4
#define STEP_SIZE ((size_t) 1024 * 1024)
#define WAIT_MILLISECONDS 10

struct ModelFile
{
	dlist_node node;
	MemoryContext context;
	char path[MAXPGPATH];
	int descriptor; /* or -1 */
	char *map;		/* or NULL */
	size_t written;
	bool complete;
	TimestampTz last_transaction;
	Classifier model;
	Embedder *embedder;
};

/* The most recently used come first. */
static dlist_head open_files = DLIST_STATIC_INIT(open_files);

static size_t
full_size(const ModelFile *file)
{
	return file->model.body_size + file->model.index_size;
}

static void
check_call(bool succeeded, const char *action, const char *path)
{
	if (!succeeded)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not %s temporary file \"%s\" of a classifier: %m", action, path));
}

static void
sha256(const void *data, size_t size, uint8 *digest)
{
	pg_cryptohash_ctx *state = pg_cryptohash_create(PG_SHA256);
	bool succeeded = pg_cryptohash_init(state) == 0;

	for (size_t done = 0; succeeded && done < size; done += STEP_SIZE)
	{
		CHECK_FOR_INTERRUPTS();
		succeeded = pg_cryptohash_update(state, (const uint8 *) data + done,
										 Min(size - done, STEP_SIZE)) == 0;
	}
	if (!succeeded || pg_cryptohash_final(state, digest, PG_SHA256_DIGEST_LENGTH) != 0)
		elog(ERROR, "could not compute a SHA-256 digest");
	pg_cryptohash_free(state);
}

/* Takes, changes or drops the lock, without waiting. */
static bool
try_lock(const ModelFile *file, short type)
{
	struct flock lock = {.l_type = type, .l_whence = SEEK_SET};

	return fcntl(file->descriptor, F_SETLK, &lock) == 0;
}

/* Returns -1 if the file has been removed since it was opened. */
static off_t
present_size(const ModelFile *file)
{
	struct stat status;

	return fstat(file->descriptor, &status) == 0 && status.st_nlink > 0 ? status.st_size : -1;
}

/* This runs during an abort too, and so cannot fail. */
static void
close_file(ModelFile *file)
{
	if (file->map != NULL)
		munmap(file->map, full_size(file));
	if (file->descriptor >= 0)
	{
		/* By unlocking first, one of several processes that leave at once is sure to be last. */
		if (try_lock(file, F_UNLCK) && try_lock(file, F_WRLCK) && present_size(file) >= 0)
			unlink(file->path);
		close(file->descriptor);
	}
	ReleaseExternalFD();
	dlist_delete(&file->node);
	MemoryContextDelete(file->context);
}

static void
close_all_files(int code, Datum unused)
{
	while (!dlist_is_empty(&open_files))
		close_file(dlist_head_element(ModelFile, node, &open_files));
}

/* Other processes wait for a file that is being written, so that must end with the transaction. */
static void
close_incomplete_files(void *unused)
{
	dlist_mutable_iter each;

	dlist_foreach_modify (each, &open_files)
	{
		ModelFile *file = dlist_container(ModelFile, node, each.cur);

		if (!file->complete)
			close_file(file);
	}
}

static bool
exceeds_limit(uint64 size)
{
	return temp_file_limit >= 0 && size > (uint64) temp_file_limit * 1024;
}

/* Closes what is no longer recent or has no room, and returns the bytes of the files that stay
 * open. */
static uint64
close_old_files(void)
{
	dlist_mutable_iter each;
	uint64 size = 0;
	int count = 0;

	dlist_foreach_modify (each, &open_files)
	{
		ModelFile *file = dlist_container(ModelFile, node, each.cur);

		if ((++count > RECENT_FILES || exceeds_limit(size + full_size(file))) &&
			file->last_transaction != GetCurrentTransactionStartTimestamp())
			close_file(file);
		else
			size += full_size(file);
	}
	return size;
}

/* Returns an entry of open_files that has no descriptor yet. */
static ModelFile *
add_file(const ClassifierHeader *header)
{
	static bool closes_on_exit = false;
	MemoryContextCallback *callback =
		MemoryContextAllocZero(CurTransactionContext, sizeof(MemoryContextCallback));
	MemoryContext context =
		AllocSetContextCreate(CurrentMemoryContext, "pg_curate classifier", ALLOCSET_SMALL_SIZES);
	ModelFile *file = MemoryContextAllocZero(context, sizeof(ModelFile));
	uint8 digest[PG_SHA256_DIGEST_LENGTH];
	char name[PG_SHA256_DIGEST_STRING_LENGTH] = {0};
	char folder[MAXPGPATH];

	file->context = context;
	file->descriptor = -1;
	file->model = classifier_layout(header, NULL);
	sha256(header, sizeof(*header), digest);
	hex_encode((const char *) digest, sizeof(digest), name);
	/* Not one of temp_tablespaces, since sessions may differ in those. */
	TempTablespacePath(folder, DEFAULTTABLESPACE_OID);
	snprintf(file->path, sizeof(file->path), "%s/%s%s", folder, FILE_PREFIX, name);
	/* If this fails, and not because the folder exists, opening the file will say so. */
	(void) MakePGDirectory(folder);

	if (!closes_on_exit)
		on_proc_exit(close_all_files, 0);
	closes_on_exit = true;
	callback->func = close_incomplete_files;
	MemoryContextRegisterResetCallback(CurTransactionContext, callback);
	if (!AcquireExternalFD())
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("too many classifiers are in use in this transaction"));
	MemoryContextSetParent(context, TopMemoryContext);
	dlist_push_head(&open_files, &file->node);
	return file;
}

/* Waits until the file is complete, which returns true, or is this process's to write. */
static bool
lock_file(ModelFile *file)
{
	for (;;)
	{
		bool alone;

		file->descriptor = BasicOpenFile(file->path, O_RDWR | O_CREAT | O_CLOEXEC | PG_BINARY);
		check_call(file->descriptor >= 0, "open", file->path);
		alone = try_lock(file, F_WRLCK);
		check_call(alone || errno == EAGAIN || errno == EACCES, "lock", file->path);
		if (alone && present_size(file) >= 0 && present_size(file) != (off_t) full_size(file))
			return false;
		if (try_lock(file, F_RDLCK) && present_size(file) == (off_t) full_size(file))
			return true;

		close(file->descriptor);
		file->descriptor = -1;
		(void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 WAIT_MILLISECONDS, PG_WAIT_EXTENSION);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
	}
}

/* Returns a classifier's file, which is either complete or this process's to write. */
static ModelFile *
use_file(const ClassifierHeader *header)
{
	ModelFile *file;
	dlist_iter each;
	uint64 session_size;
	bool complete;
	void *map;

	dlist_foreach (each, &open_files)
	{
		file = dlist_container(ModelFile, node, each.cur);
		if (memcmp(&file->model.header, header, sizeof(*header)) == 0)
		{
			dlist_move_head(&open_files, &file->node);
			file->last_transaction = GetCurrentTransactionStartTimestamp();
			return file;
		}
	}

	file = add_file(header);
	file->last_transaction = GetCurrentTransactionStartTimestamp();
	session_size = close_old_files();
	if (exceeds_limit(session_size))
		ereport(
			ERROR, errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
			errmsg("temporary files of classifiers exceed temp_file_limit (%dkB)", temp_file_limit),
			errdetail("The classifiers in use need %llu kB.",
					  (unsigned long long) (session_size + 1023) / 1024));
	complete = lock_file(file);
	check_call(complete || ftruncate(file->descriptor, 0) == 0, "truncate", file->path);
	map = mmap(NULL, full_size(file), PROT_READ, MAP_SHARED, file->descriptor, 0);
	check_call(map != MAP_FAILED, "map", file->path);
	file->map = map;
	file->model = classifier_layout(header, map);
	file->complete = complete;
	return file;
}

static void
append(ModelFile *file, Bytes bytes)
{
	while (bytes.size > 0)
	{
		ssize_t size;

		CHECK_FOR_INTERRUPTS();
		errno = ENOSPC;
		size =
			pwrite(file->descriptor, bytes.data, Min(bytes.size, STEP_SIZE), (off_t) file->written);
		check_call(size > 0, "write", file->path);
		take_raw(&bytes, size);
		file->written += size;
	}
}

static void
complete_file(ModelFile *file)
{
	uint8 digest[PG_SHA256_DIGEST_LENGTH];
	char *index;

	sha256(file->map, file->model.body_size, digest);
	classifier_check(memcmp(digest, file->model.header.digest, sizeof(digest)) == 0,
					 "Its chunks do not match the checksum in its header.");
	index = classifier_index(&file->model);
	append(file, (Bytes){index, file->model.index_size});
	pfree(index);
	check_call(try_lock(file, F_RDLCK), "lock", file->path);
	file->complete = true;
}

/* Returns NULL if no process has the classifier. Others then wait for this one to write it. */
ModelFile *
model_file_open(const ClassifierHeader *header)
{
	ModelFile *file = use_file(header);

	return file->complete ? file : NULL;
}

/* Takes the pieces of a body in order. What the server already has is ignored. */
void
model_file_write(const ClassifierHeader *header, uint64 offset, Bytes piece)
{
	ModelFile *file = use_file(header);

	if (file->complete || offset < file->written)
		return;
	classifier_check(offset == file->written, "A part of it is missing.");
	classifier_check(piece.size <= file->model.body_size - offset,
					 "It has more data than its header says.");
	append(file, piece);
	if (file->written == file->model.body_size)
		complete_file(file);
}

const Classifier *
model_file_classifier(const ModelFile *file)
{
	return &file->model;
}

Embedder *
model_file_embedder(ModelFile *file)
{
	if (unlikely(file->embedder == NULL))
	{
		MemoryContext caller = MemoryContextSwitchTo(file->context);

		file->embedder = embedder_create(&file->model);
		MemoryContextSwitchTo(caller);
	}
	return file->embedder;
}
