/*
 * from_hbase_parse.c
 *		Reads what people paste from an HBase shell.
 *
 * A terminal breaks lines anywhere, so a line break alone means nothing, even
 * inside a word.  A command ends only at a line that starts another, or that
 * the shell is known to print.
 */
#include "postgres.h"

#include "fdw/from_hbase_parse.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"

#define MAX_DEPTH 16

#define DIGITS "0123456789"
#define NAME_CHARACTERS DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_"
#define WORD_CHARACTERS NAME_CHARACTERS "$.:-"

#define UTF8_BOM "\xEF\xBB\xBF"
#define UTF8_NO_BREAK_SPACE "\xC2\xA0"

#define USAGE_HINT "Paste a create command, or all that describe printed from its line \"Table ... is ENABLED\" on."

/* Other tokens are their own character. */
enum
{
	TOKEN_END = 256, /* of the source */
	TOKEN_BOUNDARY,
	TOKEN_FAMILIES, /* the heading in describe's output */
	TOKEN_WORD,
	TOKEN_STRING,
	TOKEN_ARROW
};

typedef struct Parser
{
	const char *source;
	const char *at;
	StringInfoData scratch;

	int token;
	const char *token_at;
} Parser;

typedef enum LineKind
{
	LINE_CONTINUES,
	LINE_COMMAND,
	LINE_REMARK,
	LINE_QUOTAS, /* a remark that runs to the next count of rows */
	LINE_FAMILIES
} LineKind;

#define ROW_COUNT "# row(s)"

/* In a pattern, '#' is a number, '@' a word, ' ' any blanks, '$' the end of the line. */
static const struct
{
	const char *pattern;
	LineKind kind;
} known_lines[] = {
	{"COLUMN FAMILIES DESCRIPTION $", LINE_FAMILIES},
	{"QUOTAS $", LINE_QUOTAS},
	{ROW_COUNT, LINE_REMARK},
	{"Table @ is ENABLED $", LINE_REMARK},
	{"Table @ is DISABLED $", LINE_REMARK},
	{"Took # seconds $", LINE_REMARK},
	{"Created table @ $", LINE_REMARK},
	{"Quota is disabled $", LINE_REMARK},
	{"=> Hbase::Table", LINE_REMARK},
	{"=> nil $", LINE_REMARK},
	{"exit $", LINE_REMARK},
	{"quit $", LINE_REMARK},
};

static const char *const verbs[] = {"create", "create_namespace", "describe", "desc"};
static const char *const prompts[] = {"hbase(main):#:#", "hbase:#:#"};

void
shell_error(const char *source, const char *at, int sqlstate, const char *problem, const char *hint)
{
	const char *line = source;
	int number = 1;

	for (const char *p = source; p < at; p++)
	{
		if (*p == '\n' || (*p == '\r' && p[1] != '\n'))
		{
			line = p + 1;
			number++;
		}
	}
	ereport(ERROR, errcode(sqlstate),
			errmsg("%s at line %d, column %d", problem, number, pg_mbstrlen_with_len(line, (int) (at - line)) + 1),
			errhint("%s", hint), internalerrquery(source),
			internalerrposition(pg_mbstrlen_with_len(source, (int) (at - source)) + 1));
	pg_unreachable();
}

static void __attribute__((noreturn)) syntax_error(const Parser *parser, const char *at, const char *problem)
{
	shell_error(parser->source, at, ERRCODE_SYNTAX_ERROR, problem,
				IS_HIGHBIT_SET(*at) ? "Replace typographic quotes and other such signs with plain ones." : USAGE_HINT);
}

static bool
starts_with(const char *at, const char *prefix)
{
	return strncmp(at, prefix, strlen(prefix)) == 0;
}

static const char *
after_blanks(const char *at)
{
	for (;;)
	{
		at += strspn(at, " \t");
		if (GetDatabaseEncoding() != PG_UTF8 || !starts_with(at, UTF8_NO_BREAK_SPACE))
			return at;
		at += strlen(UTF8_NO_BREAK_SPACE);
	}
}

static const char *
line_end(const char *at)
{
	return at + strcspn(at, "\r\n");
}

/* What follows the match, or NULL. */
static const char *
match(const char *at, const char *pattern)
{
	for (; *pattern != '\0'; pattern++)
	{
		const char *before = at;

		if (*pattern == ' ')
			at = after_blanks(at);
		else if (*pattern == '$')
			return strchr("\r\n", *at) != NULL ? at : NULL;
		else
		{
			at += *pattern == '#'	? strspn(at, DIGITS ".")
				  : *pattern == '@' ? strspn(at, WORD_CHARACTERS)
									: *at == *pattern;
			if (at == before)
				return NULL;
		}
	}
	return at;
}

static const char *
after_prompt(const char *line)
{
	const char *start = after_blanks(line);
	const char *at = starts_with(start, "hbase>") ? start + strlen("hbase") : NULL;

	for (size_t i = 0; at == NULL && i < lengthof(prompts); i++)
		at = match(start, prompts[i]);
	if (at == NULL || *at == '\0' || strchr(">*'\"", *at) == NULL)
		return line;
	return at + 1 + (at[1] == ' ');
}

/* If a line ends at "at", where the next one starts, after its prompt; else NULL. */
static const char *
next_line(const char *at)
{
	if (*at != '\r' && *at != '\n')
		return NULL;
	return after_prompt(at + 1 + (at[0] == '\r' && at[1] == '\n'));
}

/* Skips Ruby's "name =". */
static const char *
after_assignment(const char *at)
{
	const char *sign = after_blanks(at + strspn(at, NAME_CHARACTERS));

	return sign > at && sign[0] == '=' && sign[1] != '>' ? after_blanks(sign + 1) : at;
}

static LineKind
line_kind(const char *line)
{
	const char *verb = after_assignment(line);

	for (size_t i = 0; i < lengthof(known_lines); i++)
	{
		if (match(line, known_lines[i].pattern) != NULL)
			return known_lines[i].kind;
	}
	for (size_t i = 0; i < lengthof(verbs); i++)
	{
		const char *next = starts_with(verb, verbs[i]) ? after_blanks(verb + strlen(verbs[i])) : "";

		if (*next != '\0' && strchr("'\"(", *next) != NULL)
			return LINE_COMMAND;
	}
	return LINE_CONTINUES;
}

/* Where a token goes on, if a line break cuts it at "at"; else "at". */
static const char *
across_break(const char *at)
{
	const char *line = next_line(after_blanks(at));

	if (line == NULL)
		return at;
	line = after_blanks(line);
	return line_kind(line) == LINE_CONTINUES ? line : at;
}

/* Returns the token that the line stands for, or 0 if it only continues. */
static int
enter_line(Parser *parser, const char *line)
{
	LineKind kind;

	parser->at = line = after_blanks(line);
	kind = line_kind(line);
	while (kind == LINE_QUOTAS && match(line, ROW_COUNT) == NULL && *line_end(line) != '\0')
		line = after_blanks(next_line(line_end(line)));
	if (kind == LINE_CONTINUES)
		return 0;
	parser->at = kind == LINE_COMMAND ? after_assignment(line) : line_end(line);
	return kind == LINE_FAMILIES ? TOKEN_FAMILIES : TOKEN_BOUNDARY;
}

static void
read_word(Parser *parser)
{
	size_t len;

	while ((len = strspn(parser->at, WORD_CHARACTERS)) > 0)
	{
		put_raw(&parser->scratch, bytes_of(parser->at, len));
		parser->at = across_break(parser->at + len);
	}
}

/* Takes up to "most" digits, and raises an error for fewer than "least". */
static uint32
read_digits(Parser *parser, int base, int least, int most)
{
	char digits[8] = {0};
	int count = 0;

	while (count < most && *parser->at != '\0' && strchr(base == 8 ? "01234567" : DIGITS "abcdefABCDEF", *parser->at))
		digits[count++] = *parser->at++;
	if (count < least)
		syntax_error(parser, parser->at, "expected a hexadecimal digit");
	return (uint32) strtoul(digits, NULL, base);
}

/* What follows a backslash between double quotes. */
static void
read_escape(Parser *parser)
{
	static const char letters[] = "abefnrstv";
	static const char meanings[] = "\a\b\033\f\n\r \t\v";
	char letter = *parser->at;
	const char *known = strchr(letters, letter);
	unsigned char character[MAX_UNICODE_EQUIVALENT_STRING + 1];

	if (letter >= '0' && letter <= '7')
	{
		appendStringInfoChar(&parser->scratch, (char) read_digits(parser, 8, 1, 3));
		return;
	}
	parser->at++;
	if (letter == 'x')
		appendStringInfoChar(&parser->scratch, (char) read_digits(parser, 16, 1, 2));
	else if (letter == 'u')
	{
		pg_wchar code = read_digits(parser, 16, 4, 4);

		if (code < 0x80)
			appendStringInfoChar(&parser->scratch, (char) code);
		else
		{
			pg_unicode_to_server(code, character);
			appendStringInfoString(&parser->scratch, (char *) character);
		}
	}
	else
		appendStringInfoChar(&parser->scratch, known != NULL ? meanings[known - letters] : letter);
}

static void
read_string(Parser *parser)
{
	char quote = *parser->at++;

	while (*parser->at != quote)
	{
		const char *at = parser->at;
		const char *line = next_line(at);

		if (*at == '\0')
			syntax_error(parser, parser->token_at, "unterminated string");
		if (quote == '"' && starts_with(at, "#{"))
			shell_error(parser->source, at, ERRCODE_FEATURE_NOT_SUPPORTED, "Ruby expressions are not evaluated",
						"Write out the value.");
		parser->at = line != NULL ? line : at + 1;
		if (*at == '\\' && quote == '"' && strchr("\r\n", at[1]) == NULL)
			read_escape(parser);
		else if (*at == '\\' && (at[1] == '\\' || at[1] == quote))
			appendStringInfoChar(&parser->scratch, *parser->at++);
		else if (line == NULL)
			appendStringInfoChar(&parser->scratch, *at);
	}
	parser->at++;
}

/* Skips what separates tokens.  Returns the token that a new line stands for, or 0. */
static int
skip_space(Parser *parser)
{
	for (;;)
	{
		const char *at = after_blanks(parser->at);
		const char *line;
		int token;

		CHECK_FOR_INTERRUPTS();
		if (*at == '#' || match(at, "\\ $") != NULL)
			at = line_end(at);
		parser->token_at = parser->at = at;
		line = next_line(at);
		if (line == NULL)
			return 0;
		token = enter_line(parser, line);
		if (token != 0)
			return token;
	}
}

static int
read_token(Parser *parser)
{
	int token = skip_space(parser);
	const char *at = parser->at;

	if (token != 0)
		return token;
	if (*at == '\0')
		return TOKEN_END;
	if (*at == '\'' || *at == '"')
	{
		read_string(parser);
		return TOKEN_STRING;
	}
	if (strchr(WORD_CHARACTERS, *at) != NULL)
	{
		read_word(parser);
		return TOKEN_WORD;
	}
	if (*at == '=' && *across_break(at + 1) == '>')
	{
		parser->at = across_break(at + 1) + 1;
		return TOKEN_ARROW;
	}
	parser->at++;
	return *at == ';' ? TOKEN_BOUNDARY : (unsigned char) *at;
}

static void
advance(Parser *parser)
{
	resetStringInfo(&parser->scratch);
	parser->token = read_token(parser);
}

static bool
accept_token(Parser *parser, int token)
{
	if (parser->token != token)
		return false;
	advance(parser);
	return true;
}

static void
expect(Parser *parser, int token, const char *what)
{
	if (!accept_token(parser, token))
		syntax_error(parser, parser->token_at, psprintf("expected %s", what));
}

static ShellValue *
make_value(ShellKind kind, const char *at)
{
	ShellValue *value = palloc(sizeof(ShellValue));

	*value = (ShellValue){.kind = kind, .at = at, .text = {"", 0}};
	return value;
}

static ShellValue *
parse_string(Parser *parser, const char *what)
{
	ShellValue *value = make_value(SHELL_STRING, parser->token_at);
	char *text = palloc0(parser->scratch.len + 1);

	value->text = bytes_of(memcpy(text, parser->scratch.data, parser->scratch.len), parser->scratch.len);
	if (!accept_token(parser, TOKEN_WORD))
		expect(parser, TOKEN_STRING, what);
	return value;
}

static ShellValue *parse_value(Parser *parser, int depth);

static ShellValue *
parse_pair(Parser *parser, ShellValue *key, int depth)
{
	ShellValue *value;

	expect(parser, TOKEN_ARROW, "\"=>\"");
	value = parse_value(parser, depth + 1);
	value->key = key;
	return value;
}

/* HBase 1.x does not close the table's attributes, so the heading of the families does. */
static bool
accept_close(Parser *parser, int close)
{
	return accept_token(parser, close) || (close == '}' && parser->token == TOKEN_FAMILIES);
}

static ShellValue *
parse_value(Parser *parser, int depth)
{
	bool is_hash = parser->token == '{';
	int close = is_hash ? '}' : ']';
	ShellValue *value;

	if (!is_hash && parser->token != '[')
		return parse_string(parser, "a value");
	if (depth >= MAX_DEPTH)
		syntax_error(parser, parser->token_at, "values are nested too deeply");
	value = make_value(is_hash ? SHELL_HASH : SHELL_ARRAY, parser->token_at);
	advance(parser);
	while (!accept_close(parser, close))
	{
		value->items =
			lappend(value->items, is_hash ? parse_pair(parser, parse_string(parser, "an attribute's name"), depth)
										  : parse_value(parser, depth + 1));
		if (accept_close(parser, close))
			break;
		expect(parser, ',', is_hash ? "\",\" or \"}\"" : "\",\" or \"]\"");
	}
	return value;
}

static void
parse_arguments(Parser *parser, ShellCommand *command)
{
	bool in_parentheses = accept_token(parser, '(');
	ShellValue *open_hash = NULL; /* the last one may do without braces */

	if (parser->token != TOKEN_STRING)
		syntax_error(parser, parser->token_at, "expected a name in quotes");
	command->name = parse_string(parser, "a name");
	while (accept_token(parser, ',') && !(in_parentheses && parser->token == ')'))
	{
		bool is_bare = parser->token == TOKEN_WORD;
		ShellValue *value = parse_value(parser, 0);

		if (value->kind != SHELL_STRING || (!is_bare && parser->token != TOKEN_ARROW))
		{
			command->arguments = lappend(command->arguments, value);
			open_hash = NULL;
			continue;
		}
		if (open_hash == NULL)
		{
			open_hash = make_value(SHELL_HASH, value->at);
			command->arguments = lappend(command->arguments, open_hash);
		}
		open_hash->items = lappend(open_hash->items, parse_pair(parser, value, 0));
	}
	if (in_parentheses)
		expect(parser, ')', "\",\" or \")\"");
}

static void
parse_description(Parser *parser, ShellCommand *command)
{
	if (accept_token(parser, ',') && parser->token == '{')
		command->arguments = list_make1(parse_value(parser, 0));
	if (parser->token != TOKEN_FAMILIES && command->arguments == NIL)
		syntax_error(parser, command->name->at, "expected a create command or the output of describe");
	expect(parser, TOKEN_FAMILIES, "\"COLUMN FAMILIES DESCRIPTION\"");
	while (parser->token == '{')
	{
		command->arguments = lappend(command->arguments, parse_value(parser, 0));
		accept_token(parser, ',');
	}
}

/* NULL for a describe command, which says nothing by itself. */
static ShellCommand *
parse_command(Parser *parser)
{
	ShellCommand *command = palloc0(sizeof(ShellCommand));
	ShellValue *first = parse_string(parser, "a create command or the output of describe");
	const char *word = first->text.data;
	bool describes = strcmp(word, "describe") == 0 || strcmp(word, "desc") == 0;
	bool is_verb = describes || strcmp(word, "create") == 0 || strcmp(word, "create_namespace") == 0;

	if (!is_verb || parser->token == TOKEN_FAMILIES || parser->token == ',')
	{
		*command = (ShellCommand){.verb = SHELL_DESCRIPTION, .name = first};
		parse_description(parser, command);
		return command;
	}
	command->verb = strcmp(word, "create") == 0 ? SHELL_CREATE : SHELL_CREATE_NAMESPACE;
	parse_arguments(parser, command);
	if (parser->token != TOKEN_END)
		expect(parser, TOKEN_BOUNDARY, "\",\" or the end of the command");
	return describes ? NULL : command;
}

List *
shell_parse(const char *source)
{
	Parser parser = {.source = source, .token = TOKEN_BOUNDARY};
	List *commands = NIL;

	initStringInfo(&parser.scratch);
	enter_line(&parser, after_prompt(source + (starts_with(source, UTF8_BOM) ? strlen(UTF8_BOM) : 0)));
	while (parser.token != TOKEN_END)
	{
		ShellCommand *command = accept_token(&parser, TOKEN_BOUNDARY) ? NULL : parse_command(&parser);

		if (command != NULL)
			commands = lappend(commands, command);
	}
	if (commands == NIL)
		syntax_error(&parser, parser.token_at, "expected a create command or the output of describe");
	return commands;
}
