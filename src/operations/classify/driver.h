/*
 * Reading a classifier from its relation, and sending it to a shard.
 */
#ifndef CURATE_CLASSIFY_DRIVER_H
#define CURATE_CLASSIFY_DRIVER_H

#include "operations/classify/model_files.h"

extern ModelFile *open_classifier(Oid relation);
extern bool send_classifier(const Classifier *model, const char *sql);
extern void receive_classifier(Bytes message);

#endif
