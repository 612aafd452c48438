/*
 * The mean of a text's input rows: those of its words, their character n-grams, and its word
 * n-grams.
 */
#ifndef CURATE_CLASSIFY_EMBEDDING_H
#define CURATE_CLASSIFY_EMBEDDING_H

#include "operations/classify/model.h"

/* The compiler turns arithmetic on these into vector instructions, or into four plain ones. */
typedef float FourFloats __attribute__((vector_size(4 * sizeof(float)), aligned(sizeof(float))));

/* One process's working memory for one classifier. */
typedef struct Embedder Embedder;

extern Embedder *embedder_create(const Classifier *model);
extern const float *embed_text(Embedder *embedder, Bytes text);

#endif
