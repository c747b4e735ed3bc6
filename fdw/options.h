/*
 * options.h
 *		The options of servers, tables and columns, and how their values read.
 */
#ifndef WIDECOL_OPTIONS_H
#define WIDECOL_OPTIONS_H

#include "nodes/pg_list.h"

typedef enum OptionId
{
	OPT_ROWKEY,
	OPT_ON_DUPLICATE,
	OPT_SALT_BUCKETS,
	OPT_SALT_COLUMNS,
	OPT_TIMESTAMP_COLUMN,
	OPT_TTL_COLUMN,
	OPT_SPLITS,
	OPT_SPLITS_FILE,
	OPT_NUMREGIONS,
	OPT_SPLITALGO,
	OPT_MAX_FILESIZE,
	OPT_MEMSTORE_FLUSHSIZE,
	OPT_CELLS_OF,
	OPT_VERSIONS,
	OPT_MIN_VERSIONS,
	OPT_TTL,
	OPT_KEEP_DELETED_CELLS,
	OPT_COMPRESSION,
	OPT_BLOOMFILTER,
	OPT_BLOCKSIZE,
	OPT_BLOCKCACHE,
	OPT_IN_MEMORY,
	OPT_DATA_BLOCK_ENCODING,
	OPT_FAMILY,
	OPT_QUALIFIER,
	OPT_COUNTER,
	OPT_STORE,
	OPT_LAYOUT,
	OPT_INDEX_OF,
	OPT_INDEX_LAYOUT
} OptionId;

typedef enum SplitAlgorithm
{
	SPLIT_HEX_STRING,
	SPLIT_DECIMAL_STRING,
	SPLIT_UNIFORM
} SplitAlgorithm;

extern const char *option_name(OptionId id);

/* "options" is always a List of DefElem.  NULL if the option is not there. */
extern char *option_text(List *options, OptionId id);

/* The value as a number, a truth value or a choice; the default if the option is not there. */
extern int64 option_value(List *options, OptionId id);

/* The same for a family, whose own option beats the plain one. */
extern int64 option_family_value(List *options, const char *family, OptionId id);

/* The family in an option name like "family.ttl", or NULL. */
extern char *option_family(const char *name);

/* A new list with the option set, or dropped if "value" is NULL. */
extern List *option_set(List *options, OptionId id, const char *value);

/* Adds the server's options where the table's own say nothing. */
extern List *options_with_defaults(List *options, List *server_options);

/* Whether only the extension may write the option. */
extern bool option_is_stamp(const char *name);

/* A copy without surrounding white space. */
extern char *trimmed(const char *text);

/* A size for a message, as pg_size_pretty() writes it. */
extern char *size_text(int64 bytes);

#endif
