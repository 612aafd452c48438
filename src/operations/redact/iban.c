/*
 * IBANs, known by their country's length and their check digits.
 */
#include "postgres.h"

#include "operations/redact/context.h"
#include "operations/redact/recognisers.h"

static const char *const countries_by_length[] = {[15] = " no ",
												  [16] = " be ",
												  [18] = " dk fi fk fo gl nl sd ",
												  [19] = " mk si ",
												  [20] = " at ba ee kz lt lu mn xk ",
												  [21] = " ch hr li lv ",
												  [22] = " bg bh cr de gb ge ie me rs va ",
												  [23] = " ae gi il iq om so tl ",
												  [24] = " ad cz es md pk ro sa se sk tn vg ",
												  [25] = " ly pt st ",
												  [26] = " ir is tr ",
												  [27] = " bi dj fr gr it mc mr sm ",
												  [28] = " al az by cy do gt hn hu lb ma ni pl sv ",
												  [29] = " br eg ps qa ua ",
												  [30] = " jo kw mu ye ",
												  [31] = " mt sc ",
												  [32] = " lc ",
												  [33] = " ru "};

static int
add_modulo_97(int remainder, uint8 byte)
{
	return (is_digit(byte) ? 10 * remainder + byte - '0'
						   : 100 * remainder + (byte | 0x20) - 'a' + 10) %
		   97;
}

int32
find_iban(Search *search, int32 at)
{
	int32 start = at - 2;
	int32 end = at + 2;
	int remainder = 0;
	int ndigits = 0;

	if (!is_letter(byte_at(search, at - 1)) || !is_letter(byte_at(search, start)) ||
		!is_digit(byte_at(search, at + 1)) || !starts_word(search, start))
		return at;
	for (size_t length = 5; length < lengthof(countries_by_length); length++)
	{
		int check;

		end += byte_at(search, end) == '-' ? 1 : space_at(search, end);
		if (!is_alnum(byte_at(search, end)))
			break;
		ndigits += is_digit(search->text[end]);
		check = remainder = add_modulo_97(remainder, search->text[end++]);
		if (ndigits < 6 || countries_by_length[length] == NULL || is_alnum(byte_at(search, end)))
			continue;
		for (int i = 0; i < 4; i++)
			check = add_modulo_97(check, search->text[start + i]);
		if (check == 1 && is_listed(search, start, at, countries_by_length[length]))
		{
			search_add(search, start, end, KIND_IBAN);
			return end;
		}
	}
	return at;
}
