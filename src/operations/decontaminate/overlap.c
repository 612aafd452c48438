/*
 * How much of a benchmark's text a document holds near one place.
 *
 * First we list the hits, the places where the document has a 3-gram of the benchmark. Each text's
 * hits fall into clusters, and a cluster's summed weight bounds its overlap. Only the few clusters
 * whose bound could matter are then measured exactly.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "operations/decontaminate/overlap.h"
#include "operations/decontaminate/postings.h"
#include "text/labels.h"
#include "util/hash_filter.h"
#include "util/logarithm.h"

#define GRAM_WORDS 3
#define SLACK_WORDS 10

/* A 3-gram that more texts hold is common. It adds to an overlap, but starts no search. */
#define MAX_RARE_TEXTS 50

/* Weights are whole numbers, so that their sums do not depend on order. */
#define WEIGHT_UNIT (1 << 20)

#define BATCH_SIZE 256
#define HITS_AHEAD 4
#define STRETCH_PLACES 8

/* A match takes in all of a text's telling words, or this many. */
#define ENOUGH_TELLING_WORDS 8

/* Any part of a text with fewer words than this could be met by chance, so they all tell. */
#define SHORT_TEXT_WORDS 10

typedef struct Hit
{
	int32 place;  /* counted without single letters */
	int32 length; /* in places, with the labels that it reaches across */
	PostingRange gram;
	int32 posting; /* of the text that is being measured, or -1 if it lacks the 3-gram */
} Hit;

/* A text of the benchmark, and its latest cluster of hits in the document at hand. */
typedef struct Item
{
	int64 total_weight;
	int64 common_weight;
	int64 rare_weight; /* of the cluster's hits, or zero if there is none */
	int32 reach;
	int32 first_hit;
	int32 last_hit;
	int32 last_place;
} Item;

struct OverlapIndex
{
	const Benchmark *benchmark;
	int32 ntexts; /* those that can match by overlap */
	HashFilter filter;
	Postings grams;
	int32 *weights; /* by the number of texts that hold a 3-gram; zero until it is needed */
	Item *items;
	int32 *open_items;		/* those that have a cluster */
	uint32 *occurrences;	/* of each posting, in the window that is being measured */
	uint32 *fewest_holders; /* of any of a text's 3-grams */
	Labels labels;
};

typedef struct Search
{
	OverlapIndex *index;
	WordHashes words; /* without single letters */
	Hit *hits;
	int32 nhits;
	int64 *common_before; /* the weight of the common hits before each stretch of places */
	Matches *matches;
	int32 best_first; /* the places of the 3-grams around the best overlap */
	int32 best_last;
} Search;

/* The most weight that a text has around any rare hit, and around any of its rarest 3-grams. */
typedef struct ClusterWeight
{
	int64 most;
	int64 at_rarest;
} ClusterWeight;

/* The telling words of one text, as a window moves along the document. */
typedef struct TellingWords
{
	uint64 *words; /* sorted, or NULL until they are needed */
	size_t count;
	int32 *occurrences;
	size_t present;
	const Hit *left; /* the hits that are counted, up to before right */
	const Hit *right;
} TellingWords;

/* Returns a copy without the single letters. */
static WordHashes
skip_letters(WordHashes words)
{
	WordHashes rest = {palloc_extended(words.count * sizeof(uint32), MCXT_ALLOC_HUGE), 0};

	for (int32 i = 0; i < words.count; i++)
	{
		rest.items[rest.count] = words.items[i];
		rest.count += !(words.items[i] & WORD_IS_LETTER);
	}
	return rest;
}

static inline int32
gram_weight(OverlapIndex *index, PostingRange gram)
{
	int32 *weight = &index->weights[gram.count];

	if (unlikely(*weight == 0))
		*weight = (int32) rint(WEIGHT_UNIT * log2_ratio(index->ntexts + gram.count, gram.count));
	return *weight;
}

static void
list_grams(PostingsBuilder *builder, void *state)
{
	OverlapIndex *index = state;

	for (int32 text = 0; text < index->benchmark->ntexts; text++)
	{
		WordHashes words;

		if (!index->benchmark->texts[text].by_overlap)
			continue;
		words = skip_letters(index->benchmark->texts[text].words);
		index->items[text].reach = words.count + SLACK_WORDS;
		for (int32 i = 0; i + GRAM_WORDS <= words.count; i++)
			postings_add(builder, run_hash(words.items + i, GRAM_WORDS), text);
		pfree(words.items);
	}
}

OverlapIndex *
index_overlaps(const Benchmark *benchmark)
{
	OverlapIndex *index = palloc(sizeof(OverlapIndex));
	PostingRange gram;

	*index = (OverlapIndex){
		.benchmark = benchmark,
		.weights = palloc0((benchmark->ntexts + 1) * sizeof(int32)),
		.items =
			palloc_extended(benchmark->ntexts * sizeof(Item), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO),
		.open_items = palloc(benchmark->ntexts * sizeof(int32)),
	};
	for (int32 text = 0; text < benchmark->ntexts; text++)
		index->ntexts += benchmark->texts[text].by_overlap;
	index->grams = postings_build(benchmark->nwords, benchmark->ntexts, list_grams, index);
	index->filter = filter_create(postings_count_hashes(&index->grams));
	index->occurrences = palloc0(index->grams.count * sizeof(uint32));
	index->fewest_holders = postings_fewest_holders(&index->grams, benchmark->ntexts);
	labels_init(&index->labels);

	for (uint32 first = 0; first < index->grams.count; first += gram.count)
	{
		CHECK_FOR_INTERRUPTS();
		gram = postings_from(&index->grams, first);
		filter_add(index->filter, index->grams.items[first] & index->grams.hash_mask);
		for (uint32 posting = first; posting < first + gram.count; posting++)
		{
			Item *item = &index->items[posting_text(&index->grams, posting)];

			item->total_weight += gram_weight(index, gram);
			item->common_weight += gram.count > MAX_RARE_TEXTS ? gram_weight(index, gram) : 0;
		}
	}
	return index;
}

/* Takes a batch through each step in turn, so that the waits for memory overlap. */
static void
list_hits(Search *search, WordHashes words)
{
	const HashFilter filter = search->index->filter;
	const Postings grams = search->index->grams;
	size_t capacity = BATCH_SIZE;

	search->hits = palloc(capacity * sizeof(Hit));
	for (int32 first = 0; first + GRAM_WORDS <= words.count; first += BATCH_SIZE)
	{
		int size = Min(words.count - GRAM_WORDS + 1 - first, BATCH_SIZE);
		uint64 hashes[BATCH_SIZE];
		int32 places[BATCH_SIZE];
		int count = 0;

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < size; i++)
		{
			hashes[i] = run_hash(words.items + first + i, GRAM_WORDS) & grams.hash_mask;
			filter_prefetch(filter, hashes[i]);
		}
		for (int i = 0; i < size; i++)
		{
			uint64 hash = hashes[i];

			places[count] = first + i;
			hashes[count] = hash;
			count += filter_may_have(filter, hash) ? 1 : 0;
		}
		postings_prefetch(&grams, hashes, count);

		if ((size_t) search->nhits + count > capacity)
			search->hits = repalloc_huge(search->hits, (capacity *= 2) * sizeof(Hit));
		for (int i = 0; i < count; i++)
		{
			PostingRange gram = postings_find(&grams, hashes[i]);

			search->hits[search->nhits] = (Hit){places[i], GRAM_WORDS, gram};
			search->nhits += gram.count > 0;
		}
	}
}

/* Returns the hit of the 3-gram that starts at a word and skips the labels from one on. */
static Hit
hit_across(const OverlapIndex *index, WordHashes words, int32 first, const int32 *label,
		   const int32 *end)
{
	uint32 gram[GRAM_WORDS];
	int size = 0;
	int32 i = first;
	uint64 hash;

	for (; i < words.count && size < GRAM_WORDS; i++)
	{
		if (label < end && *label == i)
			label++;
		else
			gram[size++] = words.items[i];
	}
	if (size < GRAM_WORDS)
		return (Hit){0};
	hash = run_hash(gram, GRAM_WORDS) & index->grams.hash_mask;
	if (!filter_may_have(index->filter, hash))
		return (Hit){0};
	return (Hit){first, i - first, postings_find(&index->grams, hash)};
}

/* Adds the hits that reach across labels. The others stay, since a label may be none. */
static void
add_hits_across_labels(Search *search, WordHashes words, WordHashes rest)
{
	int32 *labels;
	int32 nlabels = find_labels(&search->index->labels, words, &labels);
	Hit *added = palloc_extended((GRAM_WORDS - 1) * sizeof(Hit) * nlabels, MCXT_ALLOC_HUGE);
	int32 nadded = 0;
	int32 nold = search->nhits;

	for (int32 i = 0; i < nlabels; i++)
	{
		int32 earliest = i > 0 ? labels[i - 1] + 1 : 0;

		CHECK_FOR_INTERRUPTS();
		for (int32 first = Max(labels[i] - GRAM_WORDS + 1, earliest); first < labels[i]; first++)
		{
			added[nadded] = hit_across(search->index, rest, first, labels + i, labels + nlabels);
			nadded += added[nadded].gram.count > 0;
		}
	}
	if (nadded == 0)
		return;

	search->nhits += nadded;
	search->hits = repalloc_huge(search->hits, search->nhits * sizeof(Hit));
	for (Hit *hit = search->hits + search->nhits; nadded > 0;)
		*--hit = nold > 0 && search->hits[nold - 1].place > added[nadded - 1].place
					 ? search->hits[--nold]
					 : added[--nadded];
}

/* Moves a hit into the window or out of it. Returns the change in the weight of a text there. */
static inline int64
count_hit(OverlapIndex *index, const Hit *hit, int change)
{
	uint32 *occurrences;

	if (hit->posting < 0)
		return 0;
	occurrences = &index->occurrences[hit->posting];
	*occurrences += change;
	return *occurrences == (change > 0) ? (int64) change * gram_weight(index, hit->gram) : 0;
}

static void
list_telling_words(const OverlapIndex *index, int32 text, TellingWords *telling)
{
	WordHashes words = skip_letters(index->benchmark->texts[text].words);

	telling->words = palloc_extended(words.count * sizeof(uint64), MCXT_ALLOC_HUGE);
	for (int32 i = 0; i < words.count; i++)
		if (words.count < SHORT_TEXT_WORDS || words.items[i] & WORD_IS_NUMBER ||
			!is_common_word(index->benchmark, words.items[i]))
			telling->words[telling->count++] = words.items[i];
	telling->count = sort_distinct(telling->words, telling->count);
	telling->occurrences = palloc0(telling->count * sizeof(int32));
	pfree(words.items);
}

static inline void
count_words_of_hit(const Search *search, const Hit *hit, TellingWords *telling, int change)
{
	for (int32 i = 0; i < hit->length && hit->posting >= 0; i++)
	{
		int64 word =
			find_sorted(telling->words, telling->count, search->words.items[hit->place + i]);

		if (word >= 0 && (telling->occurrences[word] += change) == (change > 0))
			telling->present += change;
	}
}

/* Do the hits from left to before right take in a text's telling words? Neither end may go back. */
static bool
has_telling_words(const Search *search, int32 text, const Hit *left, const Hit *right,
				  TellingWords *telling)
{
	if (telling->words == NULL)
	{
		list_telling_words(search->index, text, telling);
		telling->left = telling->right = left;
	}
	while (telling->right < right)
		count_words_of_hit(search, telling->right++, telling, 1);
	while (telling->left < left)
		count_words_of_hit(search, telling->left++, telling, -1);
	return telling->present >= Min(telling->count, ENOUGH_TELLING_WORDS);
}

static ClusterWeight
measure_cluster(const Search *search, int32 text)
{
	OverlapIndex *index = search->index;
	const Item *item = &index->items[text];
	Hit *anchor = search->hits + item->first_hit;
	Hit *left = anchor;
	Hit *end;
	int64 weight = 0;
	ClusterWeight result = {0};
	TellingWords telling = {0};

	while (left > search->hits && anchor->place - left[-1].place <= item->reach)
		left--;
	for (end = left;
		 end < search->hits + search->nhits && end->place - item->last_place <= item->reach; end++)
		end->posting = postings_find_text(&index->grams, end->gram, text);

	CHECK_FOR_INTERRUPTS();
	for (Hit *right = left; anchor <= search->hits + item->last_hit; anchor++)
	{
		if (anchor->posting < 0 || anchor->gram.count > MAX_RARE_TEXTS)
			continue;
		while (right < end && right->place - anchor->place <= item->reach)
			weight += count_hit(index, right++, 1);
		while (anchor->place - left->place > item->reach)
			weight += count_hit(index, left++, -1);
		if ((double) weight / (double) item->total_weight >= index->benchmark->rules.overlap &&
			!has_telling_words(search, text, left, right, &telling))
		{
			search->matches->near_miss = true;
			continue;
		}
		result.most = Max(result.most, weight);
		if (anchor->gram.count == index->fewest_holders[text])
			result.at_rarest = Max(result.at_rarest, weight);
	}
	while (left < end)
		count_hit(index, left++, -1);
	if (telling.words != NULL)
	{
		pfree(telling.words);
		pfree(telling.occurrences);
	}
	return result;
}

static void
sum_common_hits(Search *search)
{
	int32 nstretches = search->words.count / STRETCH_PLACES + 1;
	int64 *sums =
		palloc_extended((nstretches + 1) * sizeof(int64), MCXT_ALLOC_HUGE | MCXT_ALLOC_ZERO);

	for (const Hit *hit = search->hits; hit < search->hits + search->nhits; hit++)
		if (hit->gram.count > MAX_RARE_TEXTS)
			sums[hit->place / STRETCH_PLACES + 1] += gram_weight(search->index, hit->gram);
	for (int32 i = 0; i < nstretches; i++)
		sums[i + 1] += sums[i];
	search->common_before = sums;
}

/* Could a text's cluster match, or overlap more than any so far? */
static inline bool
could_matter(const Search *search, const Item *item)
{
	int64 bound = item->rare_weight;
	double overlap;

	if (item->common_weight > 0)
	{
		int32 first = Max(search->hits[item->first_hit].place - item->reach, 0);
		int32 last = (int32) Min((int64) item->last_place + item->reach, search->words.count);

		bound += Min(item->common_weight, search->common_before[last / STRETCH_PLACES + 1] -
											  search->common_before[first / STRETCH_PLACES]);
	}
	overlap = (double) bound / (double) item->total_weight;
	return overlap > search->matches->overlap || overlap >= search->index->benchmark->rules.overlap;
}

static pg_noinline void
score_cluster(Search *search, int32 text)
{
	const Benchmark *benchmark = search->index->benchmark;
	const Item *item = &search->index->items[text];
	Matches *matches = search->matches;
	ClusterWeight weight = measure_cluster(search, text);
	double overlap;

	overlap = (double) weight.most / (double) item->total_weight;
	if ((double) weight.at_rarest / (double) item->total_weight >= benchmark->rules.overlap)
		number_set_add(&matches->texts, text);
	if (overlap > matches->overlap)
	{
		matches->overlap = overlap;
		search->best_first = search->hits[item->first_hit].place;
		search->best_last = item->last_place;
	}
}

static inline void
close_cluster(Search *search, int32 text)
{
	if (unlikely(could_matter(search, &search->index->items[text])))
		score_cluster(search, text);
}

static inline double
rare_share(const Item *item)
{
	return (double) item->rare_weight / (double) item->total_weight;
}

static pg_attribute_always_inline void
prefetch_items(const OverlapIndex *index, PostingRange gram)
{
	for (uint32 i = 0; i < gram.count && gram.count <= MAX_RARE_TEXTS; i++)
		__builtin_prefetch(&index->items[posting_text(&index->grams, gram.first + i)]);
}

/* A text's cluster ends where the next rare hit is out of reach of the last. */
static void
search_clusters(Search *search)
{
	OverlapIndex *index = search->index;
	int32 nopen = 0;
	double best_share = 0;

	for (int32 i = 0; i < search->nhits; i++)
	{
		const Hit hit = search->hits[i];
		int32 weight = gram_weight(index, hit.gram);

		CHECK_FOR_INTERRUPTS();
		if (i + HITS_AHEAD < search->nhits)
			prefetch_items(index, search->hits[i + HITS_AHEAD].gram);
		if (hit.gram.count > MAX_RARE_TEXTS)
			continue;
		for (uint32 posting = hit.gram.first; posting < hit.gram.first + hit.gram.count; posting++)
		{
			int32 text = posting_text(&index->grams, posting);
			Item *item = &index->items[text];

			if (item->rare_weight == 0 || hit.place - item->last_place > item->reach)
			{
				if (item->rare_weight == 0)
					index->open_items[nopen++] = text;
				else
					close_cluster(search, text);
				item->rare_weight = 0;
				item->first_hit = i;
			}
			item->rare_weight += weight;
			item->last_hit = i;
			item->last_place = hit.place;
		}
	}

	/* The likeliest goes first, so that its overlap rules out most others. */
	for (int32 i = 0; i < nopen; i++)
	{
		int32 text = index->open_items[i];
		double share = rare_share(&index->items[text]);

		if (share > best_share)
		{
			best_share = share;
			index->open_items[i] = index->open_items[0];
			index->open_items[0] = text;
		}
	}
	for (int32 i = 0; i < nopen; i++)
	{
		close_cluster(search, index->open_items[i]);
		index->items[index->open_items[i]].rare_weight = 0;
	}
}

/* Returns the number of the word at a place, which was counted without single letters. */
static int32
word_at(WordHashes words, int32 place)
{
	int32 word = 0;

	while ((words.items[word] & WORD_IS_LETTER) || place-- > 0)
		word++;
	return word;
}

/*
 * Sets a document's best overlap. If that is a match and no words are marked yet, it marks where it
 * was found. Adds each text that matches around one of its rarest 3-grams.
 */
void
find_overlaps(OverlapIndex *index, WordHashes words, Matches *matches)
{
	WordHashes rest = skip_letters(words);
	Search search = {.index = index, .words = rest, .matches = matches};

	list_hits(&search, rest);
	add_hits_across_labels(&search, words, rest);
	sum_common_hits(&search);
	search_clusters(&search);
	if (matches->last == 0 && matches->overlap >= index->benchmark->rules.overlap)
	{
		matches->first = word_at(words, search.best_first);
		matches->last = word_at(words, search.best_last + GRAM_WORDS - 1) + 1;
	}
}
