/*
 * from_hbase_parse.h
 *		Reads what people paste from an HBase shell.
 */
#ifndef WIDECOL_FROM_HBASE_PARSE_H
#define WIDECOL_FROM_HBASE_PARSE_H

#include "nodes/pg_list.h"
#include "storage/bytes.h"

typedef enum ShellKind
{
	SHELL_STRING, /* or a bare word or number */
	SHELL_ARRAY,
	SHELL_HASH
} ShellKind;

typedef struct ShellValue
{
	ShellKind kind;
	const char *at;			/* in the source */
	Bytes text;				/* of a string: any bytes, and a NUL after them */
	List *items;			/* of an array or a hash */
	struct ShellValue *key; /* in a hash */
} ShellValue;

typedef enum ShellVerb
{
	SHELL_CREATE,
	SHELL_CREATE_NAMESPACE,
	SHELL_DESCRIPTION /* what "describe" printed, in the shape of a "create" */
} ShellVerb;

typedef struct ShellCommand
{
	ShellVerb verb;
	ShellValue *name;
	List *arguments;
} ShellCommand;

/* Returns at least one ShellCommand, or raises an error with the position. */
extern List *shell_parse(const char *source);

/* Raises an error about the text at "at". */
extern void shell_error(const char *source, const char *at, int sqlstate, const char *problem, const char *hint)
	__attribute__((noreturn));

#endif
