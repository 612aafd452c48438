/*
 * HTML's tags and character references, wherever they stand in a text.
 */
#ifndef CURATE_MARKUP_H
#define CURATE_MARKUP_H

/* From U+03B1 on, as both HTML and LaTeX name them. */
#define GREEK_NAMES                                                                                \
	"alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho "     \
	"sigmaf sigma tau upsilon phi chi psi omega"

extern int find_name(const char *list, const char *name, size_t size);
extern size_t strip_markup(char *text, size_t size);

#endif
