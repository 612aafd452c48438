/*
 * Classes of ASCII bytes. Unlike those of ctype.h, they do not depend on the locale.
 */
#ifndef CURATE_ASCII_H
#define CURATE_ASCII_H

static inline bool
is_digit(uint8 byte)
{
	return (uint8) (byte - '0') < 10;
}

static inline bool
is_lower(uint8 byte)
{
	return (uint8) (byte - 'a') < 26;
}

static inline bool
is_upper(uint8 byte)
{
	return (uint8) (byte - 'A') < 26;
}

static inline bool
is_letter(uint8 byte)
{
	return is_lower(byte | 0x20);
}

static inline bool
is_alnum(uint8 byte)
{
	return is_digit(byte) || is_letter(byte);
}

#endif
