/*
 * Targets, prepared once and shared.
 */
#include "postgres.h"

#include "types/target.h"
#include "util/count.h"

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
			target->unigram->nwords == unigram->nwords &&
			VARSIZE(target->unigram) == VARSIZE(unigram))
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

/* Is it a whole target, and not an outline? */
static bool
has_words(const Target *target)
{
	return VARSIZE(target->unigram) > sizeof(Unigram) + target->unigram->nwords * sizeof(int64);
}

/* Returns a copy that lasts as long as the target. */
static Bytes
kept_with(const Target *target, Bytes form)
{
	return (Bytes){memcpy(MemoryContextAlloc(target->context, form.size), form.data, form.size),
				   form.size};
}

/* For whatever reads a target's words. */
const Unigram *
whole_unigram(const Target *target)
{
	wire_check(has_words(target));
	return target->unigram;
}

/*
 * Writes a target for another process. Without its words it is an outline, which is all that UCE
 * needs of it, in about a byte a word.
 */
void
target_write(Target *target, bool with_words, StringInfo output)
{
	const Unigram *unigram = with_words ? whole_unigram(target) : target->unigram;
	Bytes *written = &target->written[with_words];

	if (written->data == NULL)
	{
		StringInfoData form;

		initStringInfo(&form);
		put_number(&form, unigram->tokenizer);
		put_number(&form, unigram->nwords);
		put_counts(&form, unigram->counts, unigram->nwords);
		for (int32 i = 0; with_words && i < unigram->nwords; i++)
			put_bytes(&form, (Bytes){unigram_word(unigram, i).word, unigram_word(unigram, i).size});
		if (!with_words)
			appendBinaryStringInfo(&form, (const char *) &unigram->digest, sizeof(Hash128));
		*written = kept_with(target, (Bytes){form.data, form.len});
	}
	put_bytes(output, *written);
}

/* An outline's digest is that of its own bytes, so that it is never taken for the target itself. */
static Unigram *
read_unigram(Bytes form, bool with_words)
{
	Hash128 digest = hash_128(form.data, form.size, 0);
	Tokenizer tokenizer = (Tokenizer) take_number(&form, TOKENIZER_STANDARD_CASEFOLD);
	int32 nwords = (int32) take_number(&form, (int64) Min(MAX_DISTINCT_WORDS, form.size));
	size_t size = sizeof(Unigram) + nwords * sizeof(int64);
	Unigram *outline = palloc0(size);
	WordCount *words;

	*outline = (Unigram){
		.format = UNIGRAM_FORMAT, .tokenizer = tokenizer, .digest = digest, .nwords = nwords};
	SET_VARSIZE(outline, size);
	take_counts(&form, outline->counts, nwords);
	for (int32 i = 0; i < nwords; i++)
	{
		wire_check(outline->counts[i] > 0);
		outline->total = add_counts(outline->total, outline->counts[i]);
	}
	if (!with_words)
		return outline;

	words = palloc(nwords * sizeof(WordCount));
	for (int32 i = 0; i < nwords; i++)
	{
		words[i] = take_word(&form);
		words[i].count = outline->counts[i];
	}
	return unigram_make(tokenizer, words, nwords);
}

/* Reads what target_write() wrote. It comes again with each group, and is then only compared. */
Target *
target_read(Bytes *input, bool with_words)
{
	Bytes form = take_bytes(input);
	dlist_iter iterator;
	Target *target;

	dlist_foreach (iterator, &targets)
	{
		target = dlist_container(Target, node, iterator.cur);
		if (target->read.size == form.size && has_words(target) == with_words && form.size > 0 &&
			memcmp(target->read.data, form.data, form.size) == 0)
			return target;
	}
	target = target_get(read_unigram(form, with_words));
	if (target->read.data == NULL)
		target->read = kept_with(target, form);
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
		const Unigram *unigram = whole_unigram(target);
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
