-- Flushes, compactions, splits and merges on demand, and the views that show them.
SET widecol.maintenance = off;
CREATE SCHEMA maintenance;
SET search_path = maintenance;

CREATE FOREIGN TABLE t (k integer, n integer, a text OPTIONS (family 'a'), b text OPTIONS (family 'b'))
    SERVER widecol OPTIONS (rowkey 'k, n', splits '100', "b.versions" '3', "b.ttl" '30 days', "b.compression" 'none');
CREATE VIEW regions AS
    SELECT region, start_key, end_key, rows, files FROM widecol.regions WHERE table_name = 't'::regclass;
CREATE VIEW files AS
    SELECT region, first_key, last_key, rows, dead_rows FROM widecol.store_files WHERE table_name = 't'::regclass
    ORDER BY region, file;
CREATE VIEW counts AS
    SELECT regions, store_files, overlapping_files, flushes, compactions, major_compactions, splits, merges
    FROM widecol.stat_tables WHERE table_name = 't'::regclass;

-- With nothing to do, they do nothing.
SELECT widecol.flush('t'), widecol.compact('t'), widecol.compact('t', major => true);
TABLE counts;

INSERT INTO t SELECT k, n, 'a' || k, 'b' || k FROM generate_series(0, 199) k, generate_series(1, 2) n;
TABLE regions;
SELECT widecol.flush('t');
TABLE files;
SELECT family, columns, versions, ttl, compression, bloomfilter, bytes > 0 AS stored
FROM widecol.families WHERE table_name = 't'::regclass;

-- The regions count live rows, however many files hold them.
UPDATE t SET a = 'new' WHERE k < 50;
DELETE FROM t WHERE k BETWEEN 90 AND 109;
SELECT widecol.flush('t');
TABLE regions;
TABLE files;
SELECT widecol.compact('t');
TABLE files;

-- A major compaction takes the MemStore too.
DELETE FROM t WHERE k >= 190;
SELECT widecol.compact('t', true);
TABLE files;

-- A split at a key prefix, and one at a whole key.
SELECT widecol.split_region('t', '50');
SELECT widecol.split_region('t', '150', '2');
TABLE regions;
TABLE files;
SELECT widecol.merge_regions('t', 3, 2);
TABLE regions;
TABLE counts;

-- A rollback undoes them, and their counts.
BEGIN;
INSERT INTO t VALUES (7, 7, 'x', 'y');
SELECT widecol.flush('t'), widecol.split_region('t', '7'), widecol.compact('t', true);
SELECT count(*) FROM regions;
ROLLBACK;
TABLE regions;
TABLE counts;

-- A cursor keeps its rows through each of them.
BEGIN;
INSERT INTO t VALUES (60, 3, 'fresh', 'fresh');
DECLARE c CURSOR FOR SELECT k, n, a FROM t WHERE k IN (0, 60, 120, 189) ORDER BY k, n;
FETCH 1 FROM c;
DELETE FROM t WHERE k IN (60, 189);
SELECT widecol.flush('t');
FETCH 2 FROM c;
SELECT widecol.compact('t', true);
FETCH 2 FROM c;
SELECT widecol.split_region('t', '120'), widecol.merge_regions('t', 1, 2);
FETCH ALL FROM c;
COMMIT;

-- Above READ COMMITTED they wait for the commit, and a rolled back savepoint cancels them.
BEGIN ISOLATION LEVEL SERIALIZABLE;
INSERT INTO t VALUES (1000, 1, 'late', NULL);
SELECT widecol.flush('t'), widecol.split_region('t', '1000');
SAVEPOINT s;
SELECT widecol.split_region('t', '2000');
ROLLBACK TO s;
SELECT count(*) FROM regions;
COMMIT;
TABLE regions;

-- Traffic goes to the region of the key.
CREATE FOREIGN TABLE busy (rowkey integer, v integer) SERVER widecol OPTIONS (splits '10, 20');
INSERT INTO busy VALUES (1, 1);
INSERT INTO busy VALUES (11, 1), (12, 1), (25, 1);
SELECT * FROM busy WHERE rowkey = 25;
SELECT region, reads, writes FROM widecol.regions WHERE table_name = 'busy'::regclass;
SELECT widecol.merge_regions('busy', 2, 3);
SELECT region, reads, writes FROM widecol.regions WHERE table_name = 'busy'::regclass;

-- A minor compaction leaves a large file alone, and joins small ones that do not overlap.
CREATE FOREIGN TABLE tiers (rowkey integer, v text) SERVER widecol OPTIONS (splits '100000');
INSERT INTO tiers SELECT k, md5(k::text) FROM generate_series(1, 20000) k;
SELECT widecol.flush('tiers');
DO $$ BEGIN
    FOR i IN 1..3 LOOP
        INSERT INTO tiers VALUES (i, 'new'), (20000 - i, 'new'), (100000 + i, 'rising');
        PERFORM widecol.flush('tiers');
    END LOOP;
END $$;
SELECT store_files, overlapping_files, compaction_queue FROM widecol.stat_tables WHERE table_name = 'tiers'::regclass;
SELECT widecol.compact('tiers');
SELECT region, rows FROM widecol.store_files WHERE table_name = 'tiers'::regclass ORDER BY 1, 2;

-- A partitioned table stands for its widecol partitions.
CREATE TABLE parent (rowkey integer, v integer) PARTITION BY RANGE (rowkey);
CREATE TABLE plain_part PARTITION OF parent FOR VALUES FROM (0) TO (10);
CREATE FOREIGN TABLE wide_part PARTITION OF parent FOR VALUES FROM (10) TO (20) SERVER widecol;
INSERT INTO parent VALUES (1, 1), (11, 1);
SELECT widecol.flush('parent');
SELECT rows FROM widecol.store_files WHERE table_name = 'wide_part'::regclass;

-- Wrong calls.
SELECT widecol.flush('plain_part');
SELECT widecol.flush(NULL);
SELECT widecol.split_region('t', '120');
SELECT widecol.split_region('t', 'x');
SELECT widecol.split_region('t', '1', '2', '3');
SELECT widecol.split_region('t', VARIADIC '{}');
SELECT widecol.merge_regions('t', 1, 3);
SELECT widecol.merge_regions('t', 0, 1);
SELECT widecol.merge_regions('t', 4, 5);
BEGIN READ ONLY;
SELECT widecol.compact('t');
ROLLBACK;

-- Only the owner maintains a table, and only its readers see its keys.
CREATE ROLE regress_maintenance_user;
GRANT USAGE ON SCHEMA maintenance TO regress_maintenance_user;
GRANT SELECT (a) ON t TO regress_maintenance_user;
GRANT SELECT ON regions, files TO regress_maintenance_user;
SET ROLE regress_maintenance_user;
SELECT widecol.flush('t');
SELECT widecol.compact('t');
SELECT widecol.split_region('t', '3');
SELECT widecol.merge_regions('t', 1, 2);
TABLE regions;
SELECT count(*) FROM widecol.store_files_of('t');
RESET ROLE;
GRANT pg_monitor TO regress_maintenance_user;
SET ROLE regress_maintenance_user;
TABLE regions LIMIT 2;
TABLE files LIMIT 1;
RESET ROLE;
GRANT SELECT ON t TO regress_maintenance_user;
SET ROLE regress_maintenance_user;
TABLE regions LIMIT 2;
RESET ROLE;

SET client_min_messages = warning;
DROP SCHEMA maintenance CASCADE;
DROP ROLE regress_maintenance_user;
