/*
 * What the search asks at a byte. Each adds the span that it finds. Those that return an offset
 * need not be asked again before it.
 */
#ifndef CURATE_RECOGNISERS_H
#define CURATE_RECOGNISERS_H

#include "operations/redact/search.h"

/* Around an at sign, however that is spelled. */
extern void find_email(Search *search, int32 sign_start, int32 sign_end);
extern void find_spelled_email(Search *search, int32 bracket);

/* At the first of some digits. */
extern int32 find_ipv4(Search *search, int32 at);
extern int32 find_iban(Search *search, int32 at);
extern int32 find_card_or_phone(Search *search, int32 at);

/* At a colon. */
extern int32 find_ipv6(Search *search, int32 colon);

/* Secrets. Each argument is named for the byte that it points to. */
extern void find_told_password(Search *search, int32 w);
extern int32 find_token(Search *search, int32 inside);
extern int32 find_private_key(Search *search, int32 dash);
extern int32 find_assigned_secret(Search *search, int32 sign);
extern bool find_url_login(Search *search, int32 sign);

#endif
