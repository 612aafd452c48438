/*
 * Several word distributions, indexed by word: for routing a prompt and for mixing.
 */
#ifndef CURATE_DOMAINS_H
#define CURATE_DOMAINS_H

#include "text/word_table.h"

#define MAX_DOMAINS 10000
#define MAX_POSTINGS 60000000

/* The words of a domain, a prompt or a target. */
typedef struct WordList
{
	const WordCount *words;
	int32 nwords;
	int64 total;
} WordList;

/* One domain's count of one word. */
typedef struct Posting
{
	int64 count;
	int32 domain;
} Posting;

typedef struct Postings
{
	const Posting *begin;
	const Posting *end;
} Postings;

typedef struct DomainIndex
{
	int32 ndomains;
	int64 *totals;
	int64 grand_total;
	WordTable words; /* where each word's postings are */
	Posting *postings;
} DomainIndex;

extern DomainIndex *domain_index_build(const WordList *domains, int32 ndomains,
									   MemoryContext context);
extern Postings find_postings(const DomainIndex *index, const WordCount *word);

/* Each returns one number for each domain, or NULL if no domain has any of the words. */
extern double *domains_uce(const DomainIndex *index, WordList target);
extern double *domains_pooled_bits(const DomainIndex *index, WordList prompt);
extern double *domains_mixture(const DomainIndex *index, WordList target, const double *caps);

static inline double
posting_share(const DomainIndex *index, const Posting *posting)
{
	return (double) posting->count / (double) index->totals[posting->domain];
}

#endif
