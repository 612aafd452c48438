/*
 * One copy of a classifier for all the processes of a server.
 *
 * The first process that needs a classifier writes its body and index to a temporary file, and
 * every process maps that file. Shared memory would not do: a library that is not preloaded has no
 * place to publish a segment before PostgreSQL 17, and containers allow little of it.
 *
 * A file is named by a SHA-256 of the header, which holds one of the body. So it is never out of
 * date, no role can plant a file under another classifier's name, and only a role that could read
 * the header can ask for it.
 *
 * A session keeps the classifiers of its transaction open, and a few recent ones. The last process
 * to close a file removes it. After a crash the server does, as for any temporary file.
 */
#ifndef CURATE_CLASSIFY_MODEL_FILES_H
#define CURATE_CLASSIFY_MODEL_FILES_H

#include "operations/classify/embedding.h"

/* It stays valid until the end of the transaction. */
typedef struct ModelFile ModelFile;

extern ModelFile *model_file_open(const ClassifierHeader *header);
extern void model_file_write(const ClassifierHeader *header, uint64 offset, Bytes piece);

extern const Classifier *model_file_classifier(const ModelFile *file);
extern Embedder *model_file_embedder(ModelFile *file);

#endif
