/*
 * quoting.h
 *		Text in double quotes, as options hold it: a quote inside is doubled.
 */
#ifndef WIDECOL_QUOTING_H
#define WIDECOL_QUOTING_H

#include "lib/stringinfo.h"

extern void append_quoted(StringInfo out, const char *text);

/* Reads from just after an opening quote to just after the closing one.  NULL if there is none. */
extern char *take_quoted(const char **at);

#endif
