/*
 * Checking a classifier's stored form, and indexing its names and buckets.
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "operations/classify/model.h"

#define MAGIC "pgcc"
#define VERSION 1

/* The loader has the same limits. */
#define MAX_DIMENSIONS 4096
#define MAX_LABELS 1000000
#define MAX_WORDS 100000000
#define MAX_BUCKETS 100000000
#define MAX_BODY_SIZE (UINT64CONST(16) << 30)

void
classifier_check(bool condition, const char *detail)
{
	if (!condition)
		ereport(ERROR, errcode(ERRCODE_INVALID_BINARY_REPRESENTATION), errmsg("invalid classifier"),
				errdetail_internal("%s", detail),
				errhint("Load it again with pg-curate load-classifier --replace."));
}

ClassifierHeader
classifier_header(Bytes bytes)
{
	ClassifierHeader header;

#ifdef WORDS_BIGENDIAN
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("classifiers are not supported on big-endian processors"));
#endif
	classifier_check(bytes.size >= offsetof(ClassifierHeader, loss) &&
						 memcmp(bytes.data, MAGIC, strlen(MAGIC)) == 0,
					 "Its first chunk is not a header.");
	memcpy(&header, bytes.data, Min(bytes.size, sizeof(header)));
	if (header.version != VERSION)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("classifier has format %u, but this release reads only format %d",
					   header.version, VERSION),
				errhint("Update pg_curate, or load the classifier again with this release."));
	classifier_check(bytes.size == sizeof(header), "Its header has the wrong size.");
	classifier_check(header.loss <= LOSS_ONE_VS_ALL, "Its loss is unknown.");
	classifier_check(
		header.dimensions >= 1 && header.dimensions <= MAX_DIMENSIONS && header.nlabels >= 1 &&
			header.nlabels <= MAX_LABELS && header.nwords <= MAX_WORDS &&
			header.nbuckets <= MAX_BUCKETS && header.nkept <= header.nbuckets &&
			header.names_size >= header.nwords + header.nlabels && header.min_chars >= 1 &&
			header.max_chars <= MAX_NGRAM && header.max_words >= 1 && header.max_words <= MAX_NGRAM,
		"A size in its header is out of range.");
	classifier_check(header.nbuckets > 0 || (header.max_chars == 0 && header.max_words == 1),
					 "It has n-grams but no buckets.");
	return header;
}

/* Returns where the next section starts, and moves past it. */
static const void *
next_section(const char *body, uint64 *offset, uint64 size)
{
	const char *start = body == NULL ? NULL : body + *offset;

	*offset += (size + 63) / 64 * 64;
	return start;
}

/* Works out where everything lies. Without a body, only the sizes are set. */
Classifier
classifier_layout(const ClassifierHeader *header, const char *body)
{
	Classifier model = {.header = *header};
	uint32 nnames = header->nwords + header->nlabels;
	uint64 row_size;
	uint64 body_size;
	uint64 offset = 0;

	model.nlogits = header->nlabels - (header->loss != LOSS_ONE_VS_ALL);
	model.folded = model.nlogits <= header->dimensions;
	model.pruned = header->nkept < header->nbuckets;
	model.width = model.nlogits <= 1 ? 1 : TYPEALIGN(4, Min(model.nlogits, header->dimensions));
	model.nslots = nnames + nnames / 2 + 1;
	row_size = model.width * sizeof(float);

	model.names = next_section(body, &offset, header->names_size);
	model.kept = next_section(body, &offset, model.pruned ? header->nkept * sizeof(uint32) : 0);
	model.tree = next_section(
		body, &offset, header->loss == LOSS_HIERARCHICAL ? 2 * sizeof(uint32) * model.nlogits : 0);
	model.output = next_section(body, &offset, model.folded ? 0 : model.nlogits * row_size);
	model.input = next_section(body, &offset, (header->nwords + header->nkept) * row_size);
	body_size = offset;
	model.slots = next_section(body, &offset, model.nslots * sizeof(NameSlot));
	model.label_offsets = next_section(body, &offset, header->nlabels * sizeof(uint32));
	model.groups = next_section(
		body, &offset, model.pruned ? (header->nbuckets / 32 + 1) * sizeof(BucketGroup) : 0);

	if (body_size > MAX_BODY_SIZE || offset != (size_t) offset)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED), errmsg("classifier is too large"),
				errdetail("It takes %llu bytes.", (unsigned long long) body_size));
	model.body_size = body_size;
	model.index_size = offset - body_size;
	return model;
}

/* Returns the slot that holds a name, or the empty one where it belongs. */
static uint32
find_slot(const Classifier *model, const NameSlot *slots, Bytes name, uint32 hash)
{
	uint32 place = name_home(model, hash);

	for (; slots[place].number != 0; place = place + 1 == model->nslots ? 0 : place + 1)
	{
		const NameSlot *slot = &slots[place];

		if (slot->hash == hash && name.size < model->header.names_size - slot->offset &&
			model->names[slot->offset + name.size] == '\0' &&
			memcmp(model->names + slot->offset, name.data, name.size) == 0)
			break;
		/* Names can be chosen so that they all collide. */
		CHECK_FOR_INTERRUPTS();
	}
	return place;
}

/* Returns a word's number, or a label's number plus nwords, or -1. */
int32
classifier_find_name(const Classifier *model, Bytes name, uint32 hash)
{
	return (int32) model->slots[find_slot(model, model->slots, name, hash)].number - 1;
}

/* Returns a label as users see it, without its prefix. */
const char *
classifier_label(const Classifier *model, uint32 label)
{
	const char *name = model->names + model->label_offsets[label];

	return has_label_prefix((Bytes){name, strlen(name)}) ? name + strlen(LABEL_PREFIX) : name;
}

static void
index_names(const Classifier *model, NameSlot *slots, uint32 *label_offsets)
{
	const ClassifierHeader *header = &model->header;
	uint32 offset = 0;

	for (uint32 i = 0; i < header->nwords + header->nlabels; i++)
	{
		Bytes name = {model->names + offset,
					  strnlen(model->names + offset, header->names_size - offset)};
		uint32 hash = fnv_hash(name);

		CHECK_FOR_INTERRUPTS();
		classifier_check(name.size < header->names_size - offset, "It has too few names.");
		if (i >= header->nwords)
		{
			classifier_check(name.size < PG_INT32_MAX &&
								 pg_verify_mbstr(PG_UTF8, name.data, (int) name.size, true),
							 "A label is not valid UTF-8.");
			label_offsets[i - header->nwords] = offset;
		}
		slots[find_slot(model, slots, name, hash)] = (NameSlot){hash, i + 1, offset};
		offset += name.size + 1;
	}
	classifier_check(offset == header->names_size, "It has too many names.");
}

static void
index_buckets(const Classifier *model, BucketGroup *groups)
{
	for (uint32 i = 0; i < model->header.nkept; i++)
	{
		uint32 bucket = model->kept[i];

		classifier_check(bucket < model->header.nbuckets && (i == 0 || bucket > model->kept[i - 1]),
						 "Its buckets are out of order.");
		if (groups[bucket / 32].kept == 0)
			groups[bucket / 32].before = i;
		groups[bucket / 32].kept |= 1U << bucket % 32;
	}
}

/* Every node but the root must be the child of one later node. */
static void
check_tree(const Classifier *model)
{
	bool *has_parent = palloc0(2 * model->header.nlabels * sizeof(bool));

	for (uint32 i = 0; i < 2 * model->nlogits; i++)
	{
		uint32 child = model->tree[i];

		classifier_check(child < model->header.nlabels + i / 2 && !has_parent[child],
						 "Its labels do not form a tree.");
		has_parent[child] = true;
	}
	pfree(has_parent);
}

/* Checks the body, and returns the index_size bytes that are to follow it. */
char *
classifier_index(const Classifier *model)
{
	char *index = palloc_extended(model->index_size, MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);
	const char *place = (const char *) model->slots;

	index_names(model, (NameSlot *) index,
				(uint32 *) (index + ((const char *) model->label_offsets - place)));
	if (model->pruned)
		index_buckets(model, (BucketGroup *) (index + ((const char *) model->groups - place)));
	if (model->header.loss == LOSS_HIERARCHICAL)
		check_tree(model);
	return index;
}
