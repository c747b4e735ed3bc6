-- A widecol table as a partition and as an inheritance child.
SET client_min_messages = warning;
CREATE SCHEMA write_partitions;
SET search_path = write_partitions;
SET timezone = 'UTC';
SET datestyle = ISO;

CREATE TABLE parent (k int, v int NOT NULL, w text) PARTITION BY RANGE (k);
CREATE FOREIGN TABLE low PARTITION OF parent FOR VALUES FROM (0) TO (10) SERVER widecol OPTIONS (rowkey 'k');
CREATE TABLE middle PARTITION OF parent FOR VALUES FROM (10) TO (20);
CREATE FOREIGN TABLE high (w text, v int NOT NULL, k int) SERVER widecol OPTIONS (rowkey 'k DESC');
ALTER TABLE parent ATTACH PARTITION high FOR VALUES FROM (20) TO (30);
CREATE VIEW places AS SELECT tableoid::regclass AS place, * FROM parent ORDER BY k;

-- Routed rows.
INSERT INTO parent VALUES (1, 1, 'a');
COPY parent FROM stdin;
21	21	b
\.
INSERT INTO parent VALUES (2, 2, 'c'), (11, 11, 'd'), (22, 22, 'e'), (12, 12, 'f') RETURNING tableoid::regclass, *;
INSERT INTO parent VALUES (21, 0, 'skipped'), (23, 23, 'g') ON CONFLICT DO NOTHING RETURNING *;
INSERT INTO parent VALUES (22, 220, NULL);
SELECT widecol.flush('high');
TABLE places;

-- Bounds and NOT NULL.
INSERT INTO low VALUES (10, 0);
COPY high (k, v) FROM stdin;
19	0
\.
INSERT INTO parent VALUES (24, NULL);
UPDATE low SET k = 15 WHERE k = 1;
UPDATE parent SET v = NULL WHERE k = 21;

UPDATE parent SET v = v + 1 WHERE k % 10 = 1 RETURNING *;
SELECT * FROM parent WHERE k % 10 = 2 ORDER BY k FOR UPDATE;
DELETE FROM parent WHERE w IN ('c', 'g') RETURNING *;

-- A row moves within a partition and into one, but PostgreSQL moves none out of a foreign table.
UPDATE parent SET k = 25 WHERE k = 22;
UPDATE parent SET k = 21 WHERE k = 11;
UPDATE parent SET k = 26 WHERE k = 11 RETURNING tableoid::regclass, *;
UPDATE parent SET k = CASE k WHEN 12 THEN 27 ELSE k END, v = -v WHERE k > 10;
UPDATE parent SET k = 13 WHERE k = 1;
TABLE places;

-- The parent's row security holds for routed rows.
CREATE ROLE regress_partition_writer;
GRANT USAGE ON SCHEMA write_partitions TO regress_partition_writer;
GRANT ALL ON parent TO regress_partition_writer;
ALTER TABLE parent ENABLE ROW LEVEL SECURITY;
CREATE POLICY positive ON parent USING (v > 0);
SET ROLE regress_partition_writer;
INSERT INTO parent VALUES (3, -3);
INSERT INTO parent VALUES (21, 1);
UPDATE parent SET v = -1;
INSERT INTO parent VALUES (3, 3);
DELETE FROM parent RETURNING k;
RESET ROLE;
DROP OWNED BY regress_partition_writer;
DROP ROLE regress_partition_writer;
TRUNCATE parent;
TABLE places;

-- Children with different keys.
CREATE TABLE base (a int, b text COLLATE "C");
CREATE FOREIGN TABLE by_a () INHERITS (base) SERVER widecol OPTIONS (rowkey 'a');
CREATE FOREIGN TABLE by_extra (extra text) INHERITS (base) SERVER widecol OPTIONS (rowkey 'extra, b');
INSERT INTO base VALUES (1, 'base');
INSERT INTO by_a VALUES (1, 'by a'), (2, 'by a');
INSERT INTO by_extra VALUES (1, 'by extra', 'x'), (2, 'by extra', 'y');
UPDATE base SET a = a + 10 WHERE a = 1;
SELECT * FROM base WHERE a = 11 ORDER BY b FOR UPDATE;
DELETE FROM base WHERE a = 2;
SELECT * FROM base ORDER BY b;

DROP SCHEMA write_partitions CASCADE;
