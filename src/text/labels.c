/*
 * The words that may label a quiz's choices, as in "Option 2:", "(iii)" or
 * "4.".
 */
#include "postgres.h"

#include "text/labels.h"

#define NUMBERS "0 1 2 3 4 5 6 7 8 9 10"
#define MAX_NUMBER 10
#define NUMERALS "ii iii iv vi vii viii ix"
#define HEADINGS "option options choice choices answer answers question"

/* The kind of a number is its value. */
#define KIND_NUMERAL (MAX_NUMBER + 1)
#define KIND_HEADING (MAX_NUMBER + 2)

#define MAX_CHOICE_WORDS 60

static inline uint32
label_slot(uint32 word)
{
	return (word >> 2) % LABEL_SLOTS;
}

static void
add_labels(Labels *labels, const char *list, int kind, int step)
{
	WordHashes words = hash_words(list, strlen(list));

	for (int32 i = 0; i < words.count; i++)
	{
		uint32 slot = label_slot(words.items[i]);

		/* Hashes never change, so only a new word in the lists can cause this. */
		if (labels->words[slot] != 0)
			elog(ERROR, "two labels have one slot");
		labels->words[slot] = words.items[i];
		labels->kinds[slot] = (uint8) (kind + i * step);
	}
}

/* This calls hash_words(), and so ends the life of its last result. */
void
labels_init(Labels *labels)
{
	memset(labels, 0, sizeof(Labels));
	add_labels(labels, NUMBERS, 0, 1);
	add_labels(labels, NUMERALS, KIND_NUMERAL, 0);
	add_labels(labels, HEADINGS, KIND_HEADING, 0);
}

/*
 * Lists the places of a text's labels, counted without single letters, and returns how many there
 * are. A number is one if it follows a heading, or if it starts or goes on with a count from 1 and
 * follows no other label.
 */
int32
find_labels(const Labels *labels, WordHashes words, int32 **places)
{
	int32 due_until[MAX_NUMBER + 2] = {[1] = PG_INT32_MAX};
	int32 after_heading = -1;
	int32 after_label = -1;
	int32 place = -1;
	int32 count = 0;

	*places = palloc_extended(words.count * sizeof(int32), MCXT_ALLOC_HUGE);
	for (int32 i = 0; i < words.count; i++)
	{
		uint32 slot = label_slot(words.items[i]);
		int kind;

		place += !(words.items[i] & WORD_IS_LETTER);
		if (likely(labels->words[slot] != words.items[i]))
			continue;
		kind = labels->kinds[slot];
		if (kind == KIND_HEADING)
			after_heading = i + 1;
		else if (kind != KIND_NUMERAL)
		{
			if (i != after_heading && (place == after_label || i >= due_until[kind]))
				continue;
			due_until[kind + 1] = Max(due_until[kind + 1], i + MAX_CHOICE_WORDS);
		}
		after_label = place + 1;
		(*places)[count++] = place;
	}
	return count;
}
