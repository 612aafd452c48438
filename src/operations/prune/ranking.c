/*
 * Finding each group's cut among its losses, and storing the cuts for a later refresh.
 *
 * The state is a version, whether losses are ranked per token, and then each group's key and cut.
 */
#include "postgres.h"

#include "job/shares.h"
#include "miscadmin.h"
#include "operations/prune/ranking.h"
#include "util/arguments.h"
#include "utils/float.h"

#define STATE_VERSION 1

/* Reads the start of a state, and leaves its cuts. */
bool
take_per_token(Bytes *state)
{
	if (state->size < 2 || take_fixed(state, 1) != STATE_VERSION)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("stored thresholds are damaged, or from a newer release"),
				errhint("Refresh the output without only_new."));
	return take_number(state, 1);
}

void
ranking_init(Ranking *ranking, CutOptions options, bool per_token, Bytes stored)
{
	*ranking = (Ranking){.options = options, .per_token = per_token, .stored = stored};
	losses_init(&ranking->row);
	losses_init(&ranking->copies);
	loss_pool_init(&ranking->pool);
	initStringInfo(&ranking->cuts);
	begin_varlena(&ranking->state);
	put_fixed(&ranking->state, STATE_VERSION, 1);
	put_number(&ranking->state, per_token);
}

static void
pool_losses(Ranking *ranking, Losses *losses)
{
	for (size_t i = 0; i < losses->count; i++)
		loss_pool_add(&ranking->pool, losses->items[i].value);
	losses->count = 0;
}

/* Takes the row's reduced losses. A capacity counts copies once, with their lowest loss. */
void
ranking_end_row(Ranking *ranking)
{
	if (!ranking->options.by_capacity)
	{
		pool_losses(ranking, &ranking->row);
		return;
	}
	for (size_t i = 0; i < ranking->row.count; i++)
	{
		ranking->row.items[i].step = NO_STEP;
		losses_append(&ranking->copies, ranking->row.items[i]);
	}
	losses_reduce(&ranking->copies, 1);
	ranking->row.count = 0;
}

void
ranking_end_text(Ranking *ranking)
{
	pool_losses(ranking, &ranking->copies);
}

static Cut
find_cut(LossPool *pool, CutOptions options)
{
	Cut cut = {-get_float8_infinity(), get_float8_nan()};
	int64 last = pool->count - 1;
	int64 position;

	if (last < 0)
		return cut;
	position =
		options.by_capacity ? share_of(options.amount, 1) - 1 : share_of(options.amount, last);
	cut.high = loss_pool_at(pool, Max(0, Min(position, last)));
	if (options.low_quantile != 0)
		cut.low = loss_pool_at(pool, share_of(options.low_quantile, last));
	return cut;
}

static void
store_cut(Ranking *ranking, Bytes group, Cut cut)
{
	put_bytes(&ranking->state, group);
	put_loss(&ranking->state, cut.low);
	put_loss(&ranking->state, cut.high);
	ranking->last = cut;
	ranking->ngroups++;
}

/* Carries over the stored cuts before a group, or all if it is NULL, and returns the group's own.
 */
static Cut
pass_stored_cuts(Ranking *ranking, const Bytes *group)
{
	while (ranking->stored.size > 0)
	{
		Bytes rest = ranking->stored;
		Bytes key = take_bytes(&rest);
		int order = group == NULL ? -1 : memcmp(key.data, group->data, Min(key.size, group->size));
		Cut cut;

		CHECK_FOR_INTERRUPTS();
		if (order > 0 || (order == 0 && key.size > group->size))
			break;
		cut.low = take_loss(&rest);
		cut.high = take_loss(&rest);
		ranking->stored = rest;
		if (order == 0 && key.size == group->size)
			return cut;
		store_cut(ranking, key, cut);
	}
	return (Cut){.high = get_float8_nan()};
}

/* Gives a group the cut that it had, or else the one that its losses make. */
void
ranking_end_group(Ranking *ranking, Bytes group)
{
	Cut cut = pass_stored_cuts(ranking, &group);

	ranking_end_text(ranking);
	if (isnan(cut.high))
		cut = find_cut(&ranking->pool, ranking->options);
	loss_pool_clear(&ranking->pool);
	store_cut(ranking, group, cut);
	appendBinaryStringInfo(&ranking->cuts, (const char *) &cut, sizeof(cut));
}

/* Returns the state as a bytea, once every group has ended. */
Datum
ranking_state(Ranking *ranking)
{
	pass_stored_cuts(ranking, NULL);
	return end_varlena(&ranking->state);
}
