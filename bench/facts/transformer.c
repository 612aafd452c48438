/*
 * Losses and gradients of a one-layer causal transformer, for model.py.
 *
 * The experiment trains hundreds of models of a few thousand parameters, and
 * at that size PyTorch spends its time between operations, not in them.  A
 * test holds this file to the same model written in PyTorch.
 *
 * The compiler is given VOCABULARY, CONTEXT, WIDTH, HIDDEN and OUTPUTS, the
 * last three as multiples of 16.  Each attention head is four floats wide, so
 * one vector holds several heads.  The buffers are static: use one thread.
 */
#include <math.h>
#include <stdint.h>
#include <string.h>

/* A shape for tools that read this file on its own. */
#ifndef WIDTH
#define VOCABULARY 36
#define CONTEXT 9
#define WIDTH 16
#define HIDDEN 64
#define OUTPUTS 16
#endif

#define FOUR(f, i) f(i), f((i) + 1), f((i) + 2), f((i) + 3)
#if defined(__AVX512F__)
#define LANES 16
#define EACH_LANE(f) FOUR(f, 0), FOUR(f, 4), FOUR(f, 8), FOUR(f, 12)
#elif defined(__AVX__)
#define LANES 8
#define EACH_LANE(f) FOUR(f, 0), FOUR(f, 4)
#else
#define LANES 4
#define EACH_LANE(f) FOUR(f, 0)
#endif

#define CHUNK 8 /* sequences at a time, to stay in cache */
#define TILE 8	/* rows that multiply() keeps in registers */
#define ROWS (CHUNK * CONTEXT)

/* The vectors in a row of each length. */
#define W (WIDTH / LANES)
#define H (HIDDEN / LANES)
#define O (OUTPUTS / LANES)

typedef float vec __attribute__((vector_size(4 * LANES), may_alias));
typedef int32_t ivec __attribute__((vector_size(4 * LANES)));

typedef struct
{
	vec token[VOCABULARY][W], position[CONTEXT][W];
	vec qkv[WIDTH][3 * W], mix[WIDTH][W];
	vec up[WIDTH][H], down[HIDDEN][W], head[WIDTH][O];
} Weights;

/* Rows scaled to a root mean square of 1. */
typedef struct
{
	vec out[ROWS][W];
	float scale[ROWS];
} Norm;

/* Every position is a row of the first group; only scored ones go further. */
static int rows, token_of[ROWS], position_of[ROWS];
static vec embedded[ROWS][W], qkv[ROWS][3 * W];
static int scored, row_of[ROWS], slot_of[ROWS];
static vec attention[ROWS][W][CONTEXT], attended[ROWS][W];
static vec stream[ROWS][W], hidden[ROWS][H], logits[ROWS][O];
static Norm before_attention, before_mlp, before_head;
static Weights transposed;

static inline vec
swap_lanes(vec x, int distance)
{
#define PARTNER(i) x[(i) ^ distance]
	return (vec){EACH_LANE(PARTNER)};
}

/* Gives each lane the sum of its group of lanes. */
static inline vec
group_sum(vec x, int group)
{
#pragma GCC unroll 4
	for (int distance = 1; distance < group; distance *= 2)
		x += swap_lanes(x, distance);
	return x;
}

static inline vec
maximum(vec a, vec b)
{
	ivec first = a > b;

	return (vec) (((ivec) a & first) | ((ivec) b & ~first));
}

/* exp(x) for x <= 0.  The floor keeps slow subnormal numbers out. */
static inline vec
exponential(vec x)
{
	vec floored = maximum(x, (vec){0} - 30);
	ivec twos = __builtin_convertvector(floored * (float) M_LOG2E - 0.5f, ivec);
	vec r = floored - __builtin_convertvector(twos, vec) * (float) M_LN2;
	vec series = 1 + r * (1 + r * (0.5f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f)))));

	return series * (vec) ((twos + 127) << 23);
}

/* c += a b, where a(i, k) is a[i * across + k * along] and b has n vectors a row. */
static inline __attribute__((always_inline)) void
multiply(void *c, const void *a, int across, int along, const void *b, int m, int depth, int n)
{
	for (int i = 0; i < m; i += TILE)
		for (int j = 0; j < n; j++)
		{
			vec sums[TILE] = {0};

			for (int k = 0; k < depth; k++)
				for (int t = 0; t < TILE; t++)
					sums[t] += ((const float *) a)[(i + t) * across + k * along] *
							   ((const vec *) b)[k * n + j];
			for (int t = 0; t < TILE; t++)
				((vec *) c)[(i + t) * n + j] += sums[t];
		}
}

#define FLOATS(matrix) ((int) (sizeof((matrix)[0]) / sizeof(vec)) * LANES)
#define CLEAR(matrix, m) memset(matrix, 0, ((m) + TILE - 1) / TILE * TILE * sizeof((matrix)[0]))
#define ADD_PRODUCT(y, x, matrix, m)                                                               \
	multiply(y, x, FLOATS(x), 1, matrix, m, FLOATS(x), FLOATS(y) / LANES)
#define PRODUCT(y, x, matrix, m) (CLEAR(y, m), ADD_PRODUCT(y, x, matrix, m))

/* For y = x layer: adds to the layer's gradient, and sets dx from dy. */
#define PRODUCT_BACK(dy, x, dx, layer, m)                                                          \
	(multiply(gradient->layer, x, 1, FLOATS(x), dy, FLOATS(x), m, FLOATS(dy) / LANES),             \
	 PRODUCT(dx, dy, transposed.layer, m))

#define TRANSPOSE(layer)                                                                           \
	transpose((float *) transposed.layer, (const float *) weights->layer,                          \
			  sizeof(weights->layer) / sizeof(weights->layer[0]), FLOATS(weights->layer))

static void
transpose(float *to, const float *from, int m, int n)
{
	for (int i = 0; i < m; i++)
		for (int j = 0; j < n; j++)
			to[j * m + i] = from[i * n + j];
}

static inline float
mean_product(const vec *a, const vec *b)
{
	vec sum = {0};

	for (int j = 0; j < W; j++)
		sum += a[j] * b[j];
	return group_sum(sum, LANES)[0] * (1.f / WIDTH);
}

static void
normalize(Norm *norm, vec x[][W], int m)
{
	for (int i = 0; i < m; i++)
	{
		norm->scale[i] = 1 / sqrtf(mean_product(x[i], x[i]) + 1e-5f);
		for (int j = 0; j < W; j++)
			norm->out[i][j] = x[i][j] * norm->scale[i];
	}
}

static void
normalize_back(const Norm *norm, vec dy[][W], vec dx[][W], int m)
{
	for (int i = 0; i < m; i++)
	{
		float radial = mean_product(dy[i], norm->out[i]);

		for (int j = 0; j < W; j++)
			dx[i][j] += (dy[i][j] - radial * norm->out[i][j]) * norm->scale[i];
	}
}

static void
embed(const Weights *weights, const int32_t *tokens, const float *emphasis, int sequences)
{
	rows = scored = 0;
	for (int start = 0; start < sequences * CONTEXT; start += CONTEXT)
	{
		int length = CONTEXT;

		while (length > 0 && emphasis[start + length - 1] == 0)
			length--;
		for (int t = 0; t < length; t++, rows++)
		{
			token_of[rows] = tokens[start + t];
			position_of[rows] = t;
			for (int j = 0; j < W; j++)
				embedded[rows][j] = weights->token[token_of[rows]][j] + weights->position[t][j];
			if (emphasis[start + t] != 0)
			{
				row_of[scored] = rows;
				slot_of[scored++] = start + t;
			}
		}
	}
}

static void
attend(void)
{
	for (int i = 0; i < scored; i++)
		for (int j = 0; j < W; j++)
		{
			int row = row_of[i], last = position_of[row];
			vec *share = attention[i][j], query = qkv[row][j] * 0.5f;
			vec top = (vec){0} - INFINITY, total = {0}, value = {0};

			for (int back = 0; back <= last; back++)
			{
				share[back] = group_sum(query * qkv[row - back][W + j], 4);
				top = maximum(top, share[back]);
			}
			for (int back = 0; back <= last; back++)
				total += share[back] = exponential(share[back] - top);
			total = 1 / total;
			for (int back = 0; back <= last; back++)
				value += (share[back] *= total) * qkv[row - back][2 * W + j];
			attended[i][j] = value;
		}
}

static void
attend_back(vec d_attended[][W], vec d_qkv[][3 * W])
{
	for (int i = 0; i < scored; i++)
		for (int j = 0; j < W; j++)
		{
			int row = row_of[i];
			vec d = d_attended[i][j], query = qkv[row][j], d_query = {0};

			for (int back = 0; back <= position_of[row]; back++)
			{
				vec share = attention[i][j][back];
				vec lead = qkv[row - back][2 * W + j] - attended[i][j];
				vec d_score = 0.5f * share * group_sum(d * lead, 4);

				d_query += d_score * qkv[row - back][W + j];
				d_qkv[row - back][W + j] += d_score * query;
				d_qkv[row - back][2 * W + j] += share * d;
			}
			d_qkv[row][j] = d_query;
		}
}

static void
forward(const Weights *weights)
{
	normalize(&before_attention, embedded, rows);
	PRODUCT(qkv, before_attention.out, weights->qkv, rows);
	attend();
	CLEAR(stream, scored);
	for (int i = 0; i < scored; i++)
		memcpy(stream[i], embedded[row_of[i]], sizeof(stream[i]));
	ADD_PRODUCT(stream, attended, weights->mix, scored);
	normalize(&before_mlp, stream, scored);
	PRODUCT(hidden, before_mlp.out, weights->up, scored);
	for (int i = 0; i < scored; i++)
		for (int j = 0; j < H; j++)
			hidden[i][j] = maximum(hidden[i][j], (vec){0});
	ADD_PRODUCT(stream, hidden, weights->down, scored);
	normalize(&before_head, stream, scored);
	PRODUCT(logits, before_head.out, weights->head, scored);
}

/* Returns the loss, and turns the logits into the gradient of emphasis * loss. */
static float
cross_entropy(vec *logit, int target, float emphasis)
{
	float right = ((float *) logit)[target];
	vec top = logit[0], total = {0};

	for (int j = 1; j < O; j++)
		top = maximum(top, logit[j]);
#pragma GCC unroll 4
	for (int distance = 1; distance < LANES; distance *= 2)
		top = maximum(top, swap_lanes(top, distance));
	for (int j = 0; j < O; j++)
		total += logit[j] = exponential(logit[j] - top);
	total = group_sum(total, LANES);
	for (int j = 0; j < O; j++)
		logit[j] *= emphasis / total[0];
	((float *) logit)[target] -= emphasis;
	return logf(total[0]) + (top[0] - right);
}

static void
backward(Weights *gradient)
{
	static vec d[ROWS][W], d_stream[ROWS][W], d_embedded[ROWS][W];
	static vec d_hidden[ROWS][H], d_qkv[ROWS][3 * W];

	CLEAR(d_stream, scored);
	CLEAR(d_qkv, rows);
	CLEAR(d_embedded, rows);

	PRODUCT_BACK(logits, before_head.out, d, head, scored);
	normalize_back(&before_head, d, d_stream, scored);
	PRODUCT_BACK(d_stream, hidden, d_hidden, down, scored);
	for (int i = 0; i < scored; i++)
		for (int j = 0; j < H; j++)
			d_hidden[i][j] = (vec) ((ivec) d_hidden[i][j] & (hidden[i][j] > 0));
	PRODUCT_BACK(d_hidden, before_mlp.out, d, up, scored);
	normalize_back(&before_mlp, d, d_stream, scored);
	PRODUCT_BACK(d_stream, attended, d, mix, scored);
	attend_back(d, d_qkv);
	PRODUCT_BACK(d_qkv, before_attention.out, d, qkv, rows);
	for (int i = 0; i < scored; i++)
		memcpy(d_embedded[row_of[i]], d_stream[i], sizeof(d_stream[i]));
	normalize_back(&before_attention, d, d_embedded, rows);
	for (int i = 0; i < rows; i++)
		for (int j = 0; j < W; j++)
		{
			gradient->token[token_of[i]][j] += d_embedded[i][j];
			gradient->position[position_of[i]][j] += d_embedded[i][j];
		}
}

/*
 * Writes the loss of each target whose emphasis is not 0.  The four arrays are
 * [sequences][CONTEXT].  Unless gradient is NULL, it is set to the gradient of
 * the sum of emphasis * loss.
 */
void
evaluate(const Weights *weights, Weights *gradient, int sequences, const int32_t *tokens,
		 const int32_t *targets, const float *emphasis, float *losses)
{
	if (gradient)
	{
		memset(gradient, 0, sizeof(*gradient));
		TRANSPOSE(qkv);
		TRANSPOSE(mix);
		TRANSPOSE(up);
		TRANSPOSE(down);
		TRANSPOSE(head);
	}
	for (int done = 0; done < sequences; done += CHUNK)
	{
		int start = done * CONTEXT;

		embed(weights, tokens + start, emphasis + start,
			  sequences - done < CHUNK ? sequences - done : CHUNK);
		forward(weights);
		for (int i = 0; i < scored; i++)
		{
			int slot = start + slot_of[i];

			losses[slot] = cross_entropy(logits[i], targets[slot], emphasis[slot]);
		}
		if (gradient)
			backward(gradient);
	}
}
