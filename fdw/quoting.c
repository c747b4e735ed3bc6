/*
 * quoting.c
 *		Text in double quotes, as options hold it: a quote inside is doubled.
 */
#include "postgres.h"

#include "fdw/quoting.h"

void
append_quoted(StringInfo out, const char *text)
{
	appendStringInfoChar(out, '"');
	for (; *text != '\0'; text++)
	{
		if (*text == '"')
			appendStringInfoChar(out, '"');
		appendStringInfoChar(out, *text);
	}
	appendStringInfoChar(out, '"');
}

char *
take_quoted(const char **at)
{
	const char *close;
	char *text;
	size_t len = 0;

	for (close = *at; *close != '"' || close[1] == '"'; close += 1 + (*close == '"'))
	{
		if (*close == '\0')
			return NULL;
	}
	text = palloc0(close - *at + 1);
	for (const char *in = *at; in < close; in += 1 + (*in == '"'))
		text[len++] = *in;
	*at = close + 1;
	return text;
}
