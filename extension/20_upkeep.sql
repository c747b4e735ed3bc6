
-- Maintenance on demand

CREATE FUNCTION widecol.flush(rel regclass) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'widecol_flush';
COMMENT ON FUNCTION widecol.flush(regclass) IS 'writes the MemStore of a table and of its indexes to StoreFiles';

CREATE FUNCTION widecol.compact(rel regclass, major boolean DEFAULT false) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'widecol_compact';
COMMENT ON FUNCTION widecol.compact(regclass, boolean) IS
    'merges StoreFiles of similar size; with major, flushes and rewrites them all, dropping what is deleted or expired';

CREATE FUNCTION widecol.split_region(rel regclass, VARIADIC key text[]) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'widecol_split_region';
COMMENT ON FUNCTION widecol.split_region(regclass, text[]) IS 'starts a new region at a key or key prefix';

CREATE FUNCTION widecol.merge_regions(rel regclass, region integer, neighbour integer) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'widecol_merge_regions';
COMMENT ON FUNCTION widecol.merge_regions(regclass, integer, integer) IS 'joins two neighbouring regions';

-- Each view calls a function for each table, so a qual on table_name opens only the tables that it names.

CREATE FUNCTION widecol.visible_tables(unusable_too boolean) RETURNS SETOF regclass
    LANGUAGE c STRICT STABLE ROWS 10 AS 'MODULE_PATHNAME', 'widecol_visible_tables';
COMMENT ON FUNCTION widecol.visible_tables(boolean) IS 'the widecol tables whose statistics the user may see';

CREATE FUNCTION widecol.regions_of(rel regclass)
    RETURNS TABLE (region integer, start_key text, end_key text, rows bigint, bytes bigint, files integer,
                   reads bigint, writes bigint)
    LANGUAGE c STRICT STABLE ROWS 10 AS 'MODULE_PATHNAME', 'widecol_regions_of';
COMMENT ON FUNCTION widecol.regions_of(regclass) IS 'one table''s rows of widecol.regions';

CREATE VIEW widecol.regions AS
    SELECT * FROM widecol.visible_tables(false) table_name, widecol.regions_of(table_name);
COMMENT ON VIEW widecol.regions IS 'the key range, size and traffic of each region';

CREATE FUNCTION widecol.families_of(rel regclass)
    RETURNS TABLE (family text, columns text[], versions integer, min_versions integer, ttl interval,
                   keep_deleted_cells text, compression text, bloomfilter text, blocksize integer, blockcache boolean,
                   in_memory boolean, data_block_encoding text, bytes bigint)
    LANGUAGE c STRICT STABLE ROWS 2 AS 'MODULE_PATHNAME', 'widecol_families_of';
COMMENT ON FUNCTION widecol.families_of(regclass) IS 'one table''s rows of widecol.families';

CREATE VIEW widecol.families AS
    SELECT * FROM widecol.visible_tables(false) table_name, widecol.families_of(table_name);
COMMENT ON VIEW widecol.families IS 'the settings in force and the size of each column family';

CREATE FUNCTION widecol.store_files_of(rel regclass)
    RETURNS TABLE (region integer, file bigint, run bigint, first_key text, last_key text, rows bigint,
                   dead_rows bigint, bytes bigint, written timestamptz)
    LANGUAGE c STRICT STABLE ROWS 30 AS 'MODULE_PATHNAME', 'widecol_store_files_of';
COMMENT ON FUNCTION widecol.store_files_of(regclass) IS 'one table''s rows of widecol.store_files';

CREATE VIEW widecol.store_files AS
    SELECT * FROM widecol.visible_tables(false) table_name, widecol.store_files_of(table_name);
COMMENT ON VIEW widecol.store_files IS 'the key range, size and age of each StoreFile';

CREATE FUNCTION widecol.stats_of(rel regclass)
    RETURNS TABLE (regions integer, store_files integer, overlapping_files integer, store_bytes bigint,
                   disk_bytes bigint, memstore_bytes bigint, backlog_bytes bigint, flush_queue integer,
                   compaction_queue integer,
                   reads bigint, writes bigint, block_cache_hits bigint, block_cache_misses bigint, bloom_skips bigint,
                   flushes bigint, failed_flushes bigint, flush_time double precision, flushed_bytes bigint,
                   last_flush timestamptz,
                   compactions bigint, major_compactions bigint, failed_compactions bigint,
                   compaction_time double precision, compacted_bytes bigint, last_compaction timestamptz,
                   expired_files bigint, splits bigint, failed_splits bigint, merges bigint,
                   blocked_writers integer, blocked_writes bigint, blocked_time double precision)
    LANGUAGE c STRICT STABLE ROWS 1 AS 'MODULE_PATHNAME', 'widecol_stats_of';
COMMENT ON FUNCTION widecol.stats_of(regclass) IS 'one table''s row of widecol.stat_tables';

CREATE VIEW widecol.stat_tables AS
    SELECT * FROM widecol.visible_tables(false) table_name, widecol.stats_of(table_name);
COMMENT ON VIEW widecol.stat_tables IS 'the sizes and queues of each table, and its counts since the server started';

CREATE FUNCTION widecol.running_jobs()
    RETURNS TABLE (table_name regclass, pid integer, job text, background boolean, started timestamptz,
                   rows_done bigint, rows_total bigint)
    LANGUAGE c STRICT STABLE ROWS 1 AS 'MODULE_PATHNAME', 'widecol_running_jobs';
COMMENT ON FUNCTION widecol.running_jobs() IS 'the rows of widecol.stat_progress';

CREATE VIEW widecol.stat_progress AS SELECT * FROM widecol.running_jobs();
COMMENT ON VIEW widecol.stat_progress IS 'the flushes, compactions and splits that are running';

CREATE FUNCTION widecol.health_of(rel regclass)
    RETURNS TABLE (region integer, problem text, detail text, advice text)
    LANGUAGE c STRICT STABLE ROWS 1 AS 'MODULE_PATHNAME', 'widecol_health_of';
COMMENT ON FUNCTION widecol.health_of(regclass) IS 'one table''s rows of widecol.health';

CREATE VIEW widecol.health AS
    SELECT * FROM widecol.visible_tables(true) table_name, widecol.health_of(table_name);
COMMENT ON VIEW widecol.health IS 'one row for each problem, with what to do about it';

GRANT SELECT ON widecol.regions, widecol.families, widecol.store_files, widecol.stat_tables, widecol.stat_progress,
    widecol.health TO PUBLIC;
