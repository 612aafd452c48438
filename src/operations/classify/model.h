/*
 * A classifier's stored form, and the index that is built over it.
 *
 * A classifier is a relation (chunk integer, data bytea). Chunk 0 is a ClassifierHeader. The
 * others, in order, make up the body. Numbers are little-endian, and each section is padded to 64
 * bytes:
 *
 *   names    the words and then the labels, each ended by a zero byte
 *   kept     uint32: the buckets that have a row, in rising order, unless all do
 *   tree     uint32 pairs, for hierarchical softmax: each inner node's two children. Labels are
 *            numbered first, and the root comes last.
 *   output   float: a row for each logit, unless the model is folded
 *   input    float: a row for each word, and then for each bucket that has one
 *
 * A text's logits are the output matrix times the mean of its input rows. That is linear, so where
 * it makes the rows no wider, the loader has folded the output matrix into them. Softmax is stored
 * relative to its last label, which therefore needs no logit.
 *
 * python/pg_curate/classifiers/stored_form.py writes this. Any role can, so all of it is checked.
 */
#ifndef CURATE_CLASSIFY_MODEL_H
#define CURATE_CLASSIFY_MODEL_H

#include "common/sha2.h"
#include "util/wire.h"

#define LABEL_PREFIX "__label__"
#define MAX_NGRAM 32

typedef enum ClassifierLoss
{
	LOSS_SOFTMAX,
	LOSS_HIERARCHICAL,
	LOSS_ONE_VS_ALL
} ClassifierLoss;

/* It holds a digest of the body, so it also serves to name the classifier. */
typedef struct ClassifierHeader
{
	char magic[4];
	uint32 version;
	uint32 loss;
	uint32 dimensions;
	uint32 nlabels;
	uint32 nwords;
	uint32 nbuckets;
	uint32 nkept;
	uint32 min_chars; /* the lengths of character n-grams */
	uint32 max_chars;
	uint32 max_words; /* the longest word n-gram */
	uint32 names_size;
	uint8 digest[PG_SHA256_DIGEST_LENGTH];
} ClassifierHeader;

typedef struct NameSlot
{
	uint32 hash;
	uint32 number; /* from 1, or 0 if the slot is empty */
	uint32 offset;
} NameSlot;

/* Which of 32 buckets have a row, and how many earlier ones do. */
typedef struct BucketGroup
{
	uint32 kept;
	uint32 before;
} BucketGroup;

typedef struct Classifier
{
	ClassifierHeader header;
	uint32 nlogits;
	uint32 width; /* the floats in a row: 1, or a multiple of 4 */
	uint32 nslots;
	bool folded;
	bool pruned;
	size_t body_size;
	size_t index_size;

	/* The rest points into the body, and into the index that follows it. */
	const char *names;
	const uint32 *kept;
	const uint32 *tree;
	const float *output;
	const float *input;
	const NameSlot *slots;
	const uint32 *label_offsets;
	const BucketGroup *groups;
} Classifier;

extern void classifier_check(bool condition, const char *detail);
extern ClassifierHeader classifier_header(Bytes bytes);
extern Classifier classifier_layout(const ClassifierHeader *header, const char *body);
extern char *classifier_index(const Classifier *model);
extern int32 classifier_find_name(const Classifier *model, Bytes name, uint32 hash);
extern const char *classifier_label(const Classifier *model, uint32 label);

/* FNV-1a as fastText has it, with signed bytes. */
#define FNV_START 2166136261U

static inline uint32
fnv_step(uint32 hash, char byte)
{
	return (hash ^ (uint32) (int32) (int8) byte) * 16777619U;
}

static inline uint32
fnv_hash(Bytes bytes)
{
	uint32 hash = FNV_START;

	for (size_t i = 0; i < bytes.size; i++)
		hash = fnv_step(hash, bytes.data[i]);
	return hash;
}

static inline uint32
name_home(const Classifier *model, uint32 hash)
{
	return (uint64) (hash * 0x9E3779B1U) * model->nslots >> 32;
}

static inline bool
has_label_prefix(Bytes name)
{
	return name.size >= strlen(LABEL_PREFIX) &&
		   memcmp(name.data, LABEL_PREFIX, strlen(LABEL_PREFIX)) == 0;
}

#endif
