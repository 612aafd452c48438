/*
 * What one line shows by itself.
 *
 * Most of that is at its two ends. Only the start of the middle is read byte by byte, and less of
 * it if the ends are those of a sentence, so a paragraph costs about the same whatever its length.
 */
#include "postgres.h"

#include <unicode/uchar.h>

#include "text/char_class.h"
#include "text/line_signs.h"

/* How much of a line is searched for operators and cells. */
#define MIDDLE_BYTES 160
#define SENTENCE_MIDDLE_BYTES 24

typedef struct Middle
{
	int spaces;
	int gaps; /* runs of two or more spaces */
	int bars;
	int separators;		  /* commas and semicolons with no space after them */
	bool early_separator; /* is there one among the first words? */
	int operators;		  /* the marks that are rare in prose */
	int calls;			  /* opening brackets straight after a name */
	bool assigns;		  /* does the first word get a value? */
} Middle;

static inline bool
is_space(char c)
{
	return c == ' ' || (uint8) (c - '\t') < 5;
}

/* Takes off white space, no-break and ideographic spaces, and a byte order mark. */
Stretch
trim_spaces(const char *start, const char *end)
{
	Stretch line = {start, end};

	while (line.start < line.end)
	{
		if (is_space(*line.start))
			line.start++;
		else if (starts_with(line, "\u00A0"))
			line.start += 2;
		else if (starts_with(line, "\u3000") || starts_with(line, "\uFEFF"))
			line.start += 3;
		else
			break;
	}
	while (line.start < line.end)
	{
		if (is_space(line.end[-1]))
			line.end--;
		else if (ends_with(line, "\u00A0"))
			line.end -= 2;
		else
			break;
	}
	return line;
}

static UChar32
first_char(Stretch line)
{
	int32 offset = 0;

	return char_next(line.start, &offset, stretch_size(line));
}

/* Takes the last character off a line that is not empty. */
static UChar32
take_last_char(Stretch *line)
{
	const char *end = line->end;

	do
		line->end--;
	while (line->end > line->start && U8_IS_TRAIL(*line->end) && end - line->end < 4);
	return first_char((Stretch){line->end, end});
}

/* Is the full stop after this text that of an initial, or of a word that a name follows? */
static bool
ends_in_abbreviation(Stretch line)
{
	static const char *const titles[] = {"Mr.",	 "Mrs.", "Ms.",	 "Dr.",	 "Prof.", "St.",
										 "Mt.",	 "Gen.", "Gov.", "Sen.", "Rep.",  "Rev.",
										 "Fig.", "Eq.",	 "vs.",	 "cf.",	 NULL};
	const char *word = line.end;

	while (word > line.start && line.end - word < 5 && is_letter(word[-1]))
		word--;
	if (word == line.end || line.end - word == 5 ||
		(word > line.start && word[-1] != '.' && word[-1] != ' '))
		return false;
	if (line.end - word == 1)
		return !is_lower(*word) || (word > line.start && word[-1] == '.');
	return starts_with_any((Stretch){word, line.end + 1}, titles);
}

/* Reads the end of a line, behind any quotation marks, brackets, emphasis and citations. */
static uint16
ending_signs(Stretch line)
{
	for (int taken = 0; taken < 6 && line.start < line.end; taken++)
	{
		UChar32 code = take_last_char(&line);

		switch (code)
		{
			case '.':
				return stretch_size(line) < 100 && ends_in_abbreviation(line) ? 0 : SIGN_CLOSES;
			case '!':
			case 0x2026:
				return SIGN_CLOSES;
			case '?':
			case 0x037E:
			case 0x061F:
			case 0x1367:
			case 0xFF1F:
				return SIGN_ASKS;
			case ':':
			case ',':
			case ';':
			case '-':
			case 0x060C:
			case 0x3001:
			case 0xFF0C:
			case 0xFF1A:
			case 0xFF1B:
				return SIGN_LEADS_ON;
			case ']':
				while (line.start < line.end && is_digit(line.end[-1]))
					line.end--;
				continue;
			case '[':
			case ')':
			case '"':
			case '\'':
			case '*':
			case '_':
			case ' ':
				continue;
			default:
				break;
		}
		if (code < 0x80)
			return 0;
		/* Thai and Lao have no full stop. */
		if (u_hasBinaryProperty(code, UCHAR_S_TERM) || (code >= 0x0E00 && code <= 0x0EFF))
			return SIGN_CLOSES;
		if (!(U_GET_GC_MASK(code) & (U_GC_PE_MASK | U_GC_PF_MASK | U_GC_PI_MASK | U_GC_CF_MASK)))
			return 0;
	}
	return 0;
}

/* Reads the start of a line, behind any quotation marks, brackets and emphasis. */
static uint16
opening_signs(Stretch line)
{
	int32 size = Min(stretch_size(line), 12);

	for (int32 offset = 0; offset < size;)
	{
		UChar32 code = char_next(line.start, &offset, stretch_size(line));
		uint32 category;

		if (code < 0x80)
		{
			if (is_letter((char) code))
				return is_lower((char) code) ? SIGN_LOWER : SIGN_OPENS;
			if (is_digit((char) code))
				return stretch_size(line) > 100 ? SIGN_OPENS : 0;
			if (code != '"' && code != '\'' && code != '*' && code != '#' && code != ' ')
				return 0;
			continue;
		}
		category = U_GET_GC_MASK(code);
		/* Georgian letters count as small ones, but its sentences start with no capital. */
		if (category & U_GC_L_MASK)
			return u_hasBinaryProperty(code, UCHAR_CHANGES_WHEN_TITLECASED) && u_islower(code)
					   ? SIGN_LOWER
					   : SIGN_OPENS;
		if (!(category & (U_GC_P_MASK | U_GC_CF_MASK)))
			return 0;
	}
	return 0;
}

/* Returns the number of an item such as "3." or "(c)", 0 for a bullet, and -1 for other lines. */
int
item_number(Stretch line)
{
	const char *at = line.start + (*line.start == '(');
	int number = 0;

	if (is_letter(*line.start) && stretch_size(line) > 1 && is_letter(line.start[1]))
		return -1;
	switch (first_char(line))
	{
		case '-':
		case '*':
		case '+':
			return stretch_size(line) > 2 && is_space(line.start[1]) ? 0 : -1;
		case 0x00B7:
		case 0x2022:
		case 0x2023:
		case 0x2043:
		case 0x25A0:
		case 0x25AA:
		case 0x25CB:
		case 0x25CF:
		case 0x25E6:
		case 0x30FB:
			return 0;
		default:
			break;
	}
	if (at < line.end && is_letter(*at) && (*at | 0x20) <= 'j')
		number = (*at++ | 0x20) - 'a' + 1;
	else
	{
		while (at < line.end && at - line.start < 3 && is_digit(*at))
			number = number * 10 + (*at++ - '0');
	}
	if (number > 0 && starts_with((Stretch){at, line.end}, "\u3001"))
		return number;
	if (number == 0 || at == line.end || (*at != '.' && *at != ')'))
		return -1;
	return at + 1 == line.end || is_space(at[1]) || IS_HIGHBIT_SET(at[1]) ? number : -1;
}

/* Finds a label such as "Q:", "Answer 2." or "**Solution**". */
static uint16
label_signs(Stretch line)
{
	static const char *const questions[] = {"Question", "QUESTION", "Q",	  "Problem", "Exercise",
											"问",		"問",		"Вопрос", NULL};
	static const char *const answers[] = {
		"Answer",		  "ANSWER",		 "Ans",			"A",
		"Solution",		  "SOLUTION",	 "Explanation", "Correct answer",
		"Correct Answer", "Best Answer", "答案",		"答",
		"Ответ",		  NULL};

	static const bool is_label_initial[128] = {
		['A'] = true, ['B'] = true, ['C'] = true, ['E'] = true,
		['P'] = true, ['Q'] = true, ['S'] = true};

	while (stretch_size(line) > 1 &&
		   (*line.start == '*' || *line.start == '#' || *line.start == ' '))
		line.start++;
	if (!IS_HIGHBIT_SET(*line.start) && !is_label_initial[(uint8) *line.start])
		return 0;
	/* A label is all of its line, or a mark soon follows it. */
	if (stretch_size(line) > CHUNK_BYTES &&
		read_chunk(line, line.start, line.start + CHUNK_BYTES).marks == 0)
		return 0;
	for (int answer = 0; answer < 2; answer++)
	{
		for (const char *const *label = answer ? answers : questions; *label != NULL; label++)
		{
			Stretch rest = line;

			if (**label != *line.start || !starts_with(line, *label))
				continue;
			rest.start += strlen(*label);
			while (rest.start < rest.end &&
				   (is_digit(*rest.start) || *rest.start == ' ' || *rest.start == '*'))
				rest.start++;
			/* "A." is more often the first of some choices. */
			if (rest.start == rest.end ? strlen(*label) > 3
									   : *rest.start == ':' || starts_with(rest, "\uFF1A") ||
											 (*rest.start == '.' && strcmp(*label, "A") != 0))
				return answer ? SIGN_ANSWER : SIGN_QUESTION;
		}
	}
	return 0;
}

/* Is this comma one like that of 12,500? */
static bool
groups_digits(const char *comma, Stretch line)
{
	return comma > line.start && is_digit(comma[-1]) && line.end - comma > 3 &&
		   is_digit(comma[1]) && is_digit(comma[2]) && is_digit(comma[3]) &&
		   (line.end - comma == 4 || !is_digit(comma[4]));
}

/* Notes a mark, or a space after another. So many single spaces come before it. */
static inline void
read_mark(Middle *middle, Stretch line, const char *at, int spaces)
{
	char before = (char) (at > line.start ? at[-1] : '\n');
	char after = (char) (at + 1 < line.end ? at[1] : ' ');

	switch (*at)
	{
		case ' ':
			middle->gaps += after != ' ' && at[-2] != '.';
			break;

		case '|':
			middle->bars++;
			break;
		case ',':
		case ';':
			if (after != ' ' && !groups_digits(at, line))
			{
				middle->separators++;
				middle->early_separator |= spaces < 3;
			}
			break;
		case '(':
		case '[':
			middle->calls += is_name(before) && !(*at == '[' && is_digit(after)) &&
							 !(after == 's' && at + 2 < line.end && at[2] == ')');
			break;
		case '$':
			middle->operators += !is_digit(after);
			break;
		case '=':
			middle->assigns |=
				spaces <= 1 && at > line.start && middle->operators < 8 && *line.start != '=';
			middle->operators++;
			break;
		case '{':
		case '}':
		case '<':
		case '>':
		case '_':
		case '\\':
		case '^':
			middle->operators += before != *at;
			break;
		default:
			break;
	}
}

static inline int
count_bits(uint32 bits)
{
	bits -= bits >> 1 & 0x5555;
	bits = (bits & 0x3333) + (bits >> 2 & 0x3333);
	bits = (bits + (bits >> 4)) & 0x0F0F;
	return (int) ((bits + (bits >> 8)) & 0x1F);
}

static Middle
read_middle(Stretch line, int32 limit)
{
	static const bool notable[256] = {
		[' '] = true, ['|'] = true, [','] = true,  [';'] = true, ['('] = true,
		['['] = true, ['='] = true, ['{'] = true,  ['}'] = true, ['<'] = true,
		['>'] = true, ['_'] = true, ['\\'] = true, ['^'] = true, ['$'] = true};
	const char *end = line.start + Min(stretch_size(line), limit);
	Middle middle = {0};
	uint32 after_space = 0;

	for (const char *at = line.start; at < end; at += CHUNK_BYTES)
	{
		Chunk chunk = read_chunk(line, at, end);
		uint32 repeated = chunk.spaces & (chunk.spaces << 1 | after_space);
		uint32 single = chunk.spaces & ~repeated;

		for (uint32 marks = chunk.marks | repeated; marks != 0; marks &= marks - 1)
		{
			int place = __builtin_ctz(marks);

			if (notable[(uint8) at[place]])
				read_mark(&middle, line, at + place,
						  middle.spaces + count_bits(single & ((1U << place) - 1)));
		}
		middle.spaces += count_bits(single);
		after_space = chunk.spaces >> (CHUNK_BYTES - 1);
	}
	return middle;
}

/* Is this "name:" or "name: value", with a name of one word? */
static bool
is_setting(Stretch line)
{
	const char *at = line.start + (starts_with(line, "- ") ? 2 : 0);

	if (at == line.end || !(is_lower(*at) || *at == '_'))
		return false;
	while (at < line.end && (is_name(*at) || *at == '-' || *at == '.' || *at == '/'))
		at++;
	return at < line.end && *at == ':' && (at + 1 == line.end || is_space(at[1]));
}

/* Do the ends of a line show that it is code? */
static bool
looks_like_code(Stretch line)
{
	static const char *const directives[] = {"#include", "#define", "#if", "#endif", "#else",
											 "#pragma",	 "#undef",	"#!",  NULL};
	static const char *const ends[] = {
		"endif",		"endfunction", "end module", "end subroutine",
		"end function", "end program", "esac",		 NULL};
	char last = line.end[-1];

	if (last == '{' || last == '}' || last == '[' || last == '(' || ends_with(line, ");") ||
		ends_with(line, "*/"))
		return true;
	switch (*line.start)
	{
		case '{':
		case '}':
		case '\\':
			return true;
		case ')':
		case ']':
			return stretch_size(line) < 4;
		case '(':
			return starts_with(line, "(*") || (ends_with(line, "))") && is_lower(line.start[1]));
		case 'e':
			return starts_with_any(line, ends);
		case '#':
			return starts_with_any(line, directives);
		case '/':
			return starts_with(line, "//") || starts_with(line, "/*");
		case '*':
			return starts_with(line, "*/");
		case '>':
			return starts_with(line, ">>> ");
		case '<':
			return last == '>' || starts_with(line, "<?") || starts_with(line, "<!") ||
				   starts_with(line, "</");
		case '$':
			return starts_with(line, "$ ") && !is_digit(line.start[2]);
		default:
			return starts_with(line, "\"\"\"") || starts_with(line, "'''");
	}
}

/* Does the middle of a line that is no sentence show that it is code? */
static bool
reads_like_code(Stretch line, uint16 signs, const Middle *middle)
{
	static const char *const keywords[] = {
		"import ", "def ",	  "class ", "package ", "return ", "export ", "echo ",
		"sudo ",   "elif ",	  "else:",	"try:",		"SELECT ", "FROM ",	  "WHERE ",
		"CREATE ", "INSERT ", "pip ",	"git ",		"npm ",	   "cd ",	  NULL};
	static const char *const statements[] = {"ALTER ",		 "CREATE ", "DROP ",
											 "GRANT ",		 "REVOKE ", "COMMENT ON ",
											 "INSERT INTO ", "SELECT ", NULL};
	char last = line.end[-1];
	int marked = middle->operators + middle->calls;

	if (middle->assigns || (last == ';' && (marked > 0 || starts_with_any(line, statements))))
		return true;
	if (*line.start == '"' && (last == ',' || last == ':') && middle->spaces < 4)
		return true;
	if (!(signs & SIGN_OPENS) &&
		(last == '\\' || (last == ';' && middle->spaces < 3) || (last == ')' && middle->calls > 0)))
		return true;
	if (middle->spaces < 8 && last != '.' &&
		(!(signs & SIGN_OPENS) || (stretch_size(line) > 1 && !is_lower(line.start[1]))) &&
		(starts_with_any(line, keywords) ||
		 (starts_with(line, "from ") && find_mark(line, " import ") != NULL)))
		return true;
	return marked >= 2 && marked * 2 > middle->spaces && !starts_with(line, "http") &&
		   !(signs & SIGN_ITEM);
}

/* Does the line start as a comment does in some language? */
static bool
is_comment(Stretch line)
{
	static const char *const words[] = {"--", "dnl ", "REM ", ":: ", ".\\\"", NULL};

	switch (*line.start)
	{
		case '#':
			return true;
		case ';':
		case '%':
		case '!':
		case '"':
			return stretch_size(line) == 1 || is_space(line.start[1]) ||
				   line.start[1] == *line.start;
		default:
			return starts_with_any(line, words);
	}
}

/* Does the line state a result, in one of the ways that sets of solved problems do? */
static bool
is_result(Stretch line, uint16 signs)
{
	if (stretch_size(line) < 20 && starts_with(line, "#### "))
		return is_digit(line.start[5]) || line.start[5] == '-';
	if (stretch_size(line) < 20 && (signs & SIGN_ANSWER))
		return starts_with(line, "Answer: ");
	return starts_with(line, "The answer is") || starts_with(line, "Final Answer");
}

/* Is this "True", "False", or a number or formula without words? */
static bool
is_bare(Stretch line)
{
	int letters = 0;

	if (stretch_size(line) <= 5 && (starts_with(line, "True") || starts_with(line, "False")))
		return true;
	for (const char *at = line.start; at < line.end; at++)
	{
		if (IS_HIGHBIT_SET(*at) || (letters > 2 && !is_letter(*at) && *at != '(') || letters > 4)
			return false;
		letters = is_letter(*at) ? letters + 1 : 0;
	}
	return letters <= 2 && (is_name(line.end[-1]) || line.end[-1] == ')' || line.end[-1] == '}');
}

/* Returns the signs of a trimmed line that is not empty. start is where its indentation starts. */
uint16
line_signs(const char *start, Stretch line)
{
	uint16 signs = *start == '\t' || (*start == ' ' && line.start - start > 1) ? SIGN_INDENTED : 0;
	int32 size = stretch_size(line);
	bool sentence;
	Middle middle;

	if (looks_like_code(line))
		return signs | SIGN_CODE;
	signs |= opening_signs(line) | ending_signs(line) | label_signs(line);
	if (item_number(line) >= 0)
		signs |= SIGN_ITEM;
	if (is_comment(line))
		signs |= SIGN_COMMENT;
	if (is_result(line, signs))
		signs |= SIGN_RESULT;

	sentence = (signs & SIGN_OPENS) && (signs & (SIGN_CLOSES | SIGN_ASKS)) &&
			   (size > MIDDLE_BYTES || line.end[-1] != ')');
	middle = read_middle(line, sentence ? SENTENCE_MIDDLE_BYTES : MIDDLE_BYTES);
	/* In some languages a statement ends in a full stop. */
	if (sentence ? size <= WIDEST_WRAP && find_mark(line, ":=") != NULL
				 : reads_like_code(line, signs, &middle))
		signs |= SIGN_CODE;
	if (is_setting(line))
		signs |= SIGN_SETTING;
	if (middle.bars > 0 || middle.gaps > 1 || (middle.gaps > 0 && !(signs & SIGN_CLOSES)) ||
		middle.separators > 1 || middle.early_separator || starts_with(line, "+-") ||
		starts_with(line, "+="))
		signs |= SIGN_ROW;
	if (size <= MIDDLE_BYTES && is_bare(line))
		signs |= SIGN_BARE;
	return signs;
}
