/*
 * settings.h
 *		The widecol.* settings.  fdw/settings.c defines them to PostgreSQL.
 */
#ifndef WIDECOL_SETTINGS_H
#define WIDECOL_SETTINGS_H

typedef struct Settings
{
	bool maintenance;
	int major_compaction_interval; /* seconds; 0 turns it off */
	int offpeak_start;			   /* hours; equal ones turn it off */
	int offpeak_end;
	int maintenance_interval; /* seconds */
	int debug_fail_step;
	int compaction_max_files;
	int blocking_store_files;
	int blocking_wait_time; /* milliseconds */
	int memstore_limit;		/* kB, for the cluster */
	int write_buffer;		/* kB, for a backend */
	int block_cache_size;	/* kB, for a backend */
	bool scan_cache_blocks;
	bool enable_pushdown;
	int64 as_of; /* or AS_OF_NEWEST */
} Settings;

extern Settings widecol_settings;

#endif
