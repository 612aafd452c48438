/*
 * Targets, prepared once and shared.
 */
#include "postgres.h"

#include "types/target.h"

/* Targets that no state holds are dropped, oldest first, once they take more than this. */
#define IDLE_BYTES (32 * 1024 * 1024)
#define IDLE_TARGETS 64

/* The most recently used comes first. */
static dlist_head targets = DLIST_STATIC_INIT(targets);

static void
drop_idle_targets(void)
{
	dlist_mutable_iter iterator;
	size_t bytes = 0;
	int count = 0;

	dlist_foreach_modify (iterator, &targets)
	{
		Target *target = dlist_container(Target, node, iterator.cur);

		if (target->pins > 0)
			continue;
		bytes += MemoryContextMemAllocated(target->context, true);
		if (bytes > IDLE_BYTES || ++count > IDLE_TARGETS)
		{
			dlist_delete(&target->node);
			MemoryContextDelete(target->context);
		}
	}
}

/* A context that dies with an error unless it is given a lasting parent when its work is done. */
static MemoryContext
tentative_context(void)
{
	return AllocSetContextCreate(CurrentMemoryContext, "pg_curate target", ALLOCSET_SMALL_SIZES);
}

/* Needs only a unigram's header. */
static Target *
find_target(const Unigram *unigram)
{
	dlist_iter iterator;

	dlist_foreach (iterator, &targets)
	{
		Target *target = dlist_container(Target, node, iterator.cur);

		if (hash_equal(&target->unigram->digest, &unigram->digest) &&
			target->unigram->nwords == unigram->nwords)
		{
			dlist_move_head(&targets, &target->node);
			return target;
		}
	}
	return NULL;
}

/* Returns the shared form of a target. Unless it is pinned, it lasts until the next call. */
Target *
target_get(const Unigram *unigram)
{
	Target *target = find_target(unigram);
	MemoryContext context;

	check_target(unigram);
	if (target != NULL)
		return target;

	drop_idle_targets();
	context = tentative_context();
	target = MemoryContextAllocZero(context, sizeof(Target));
	target->context = context;
	target->unigram =
		memcpy(MemoryContextAlloc(context, VARSIZE(unigram)), unigram, VARSIZE(unigram));
	MemoryContextSetParent(context, TopMemoryContext);
	dlist_push_head(&targets, &target->node);
	return target;
}

/*
 * A target's header and counts, which are all that UCE needs of it, in about a byte a word. The
 * digest is hashed again, so that what is made of an outline is never taken for the target itself.
 */
Bytes
target_outline(Target *target)
{
	if (target->outline.data == NULL)
	{
		Unigram header = *target->unigram;
		StringInfoData output;

		header.digest = hash_128(&header.digest, sizeof(Hash128), 0);
		initStringInfo(&output);
		appendBinaryStringInfo(&output, (const char *) &header, sizeof(header));
		put_counts(&output, target->unigram->counts, header.nwords);
		target->outline = (Bytes){
			memcpy(MemoryContextAlloc(target->context, output.len), output.data, output.len),
			output.len};
		pfree(output.data);
	}
	return target->outline;
}

/* Returns a target that has counts but no words. Outlines come only from parallel workers. */
Target *
target_from_outline(Bytes outline)
{
	Unigram header;
	Unigram *unigram;
	Target *target;

	memcpy(&header, take_raw(&outline, sizeof(header)), sizeof(header));
	target = find_target(&header);
	if (target != NULL)
		return target;

	SET_VARSIZE(&header, sizeof(header) + header.nwords * sizeof(int64));
	unigram = memcpy(palloc0(VARSIZE(&header)), &header, sizeof(header));
	take_counts(&outline, unigram->counts, header.nwords);
	target = target_get(unigram);
	pfree(unigram);
	return target;
}

static void
unpin(void *target)
{
	((Target *) target)->pins--;
}

/* Keeps a target until the holder is reset or deleted, as it is after an error too. */
void
target_pin(Target *target, MemoryContext holder)
{
	MemoryContextCallback *callback = MemoryContextAlloc(holder, sizeof(MemoryContextCallback));

	*callback = (MemoryContextCallback){.func = unpin, .arg = target};
	MemoryContextRegisterResetCallback(holder, callback);
	target->pins++;
}

const Vocabulary *
target_vocabulary(Target *target)
{
	if (unlikely(target->vocabulary == NULL))
	{
		const Unigram *unigram = target->unigram;
		WordCount *words = unigram_words(unigram);
		MemoryContext context = tentative_context();
		MemoryContext caller = MemoryContextSwitchTo(context);
		Vocabulary *vocabulary = palloc(sizeof(Vocabulary));

		vocabulary_init(vocabulary, unigram->tokenizer, words, unigram->nwords, context);
		bag_init(&target->bag, unigram->nwords);
		MemoryContextSwitchTo(caller);
		MemoryContextSetParent(context, target->context);
		target->vocabulary = vocabulary;
		pfree(words);
	}
	return target->vocabulary;
}

/* Returns a text's words as the target sees them. The bag lasts until the next call. */
const Bag *
target_bag_of(Target *target, Bytes text)
{
	const Vocabulary *vocabulary = target_vocabulary(target);
	WordReader reader = read_words(vocabulary->tokenizer, text.data, text.size);

	bag_clear(&target->bag);
	while (next_words(&reader))
		bag_add(&target->bag, word_table_lookup(&vocabulary->ids, &reader.words),
				reader.words.count);
	return &target->bag;
}
