-- PostgreSQL trusts a foreign table to keep its constraints.
\set ECHO none
\getenv source PG_ABS_SRCDIR
\i :source/sql/include/oracle.sql
\set ECHO all
CALL make('t', $$k int CHECK (k > 0), low int NOT NULL DEFAULT 0, high int CHECK (high < 100), CHECK (low <= high),
                 width int GENERATED ALWAYS AS (high - low) STORED$$, 'k');
SELECT same($$INSERT INTO t VALUES (1, 1, 5), (2, DEFAULT, NULL) RETURNING *$$);
SELECT same($$INSERT INTO t VALUES (3, 0, 0), (NULL, 0, 0)$$);
SELECT same($$INSERT INTO t VALUES (0, 0, 0)$$);
SELECT same($$INSERT INTO t VALUES (3, NULL, 0)$$);
SELECT same($$INSERT INTO t VALUES (3, 0, 100)$$);
SELECT same($$INSERT INTO t VALUES (1, 9, 0) ON CONFLICT DO NOTHING$$);
SELECT same($$UPDATE t SET low = NULL$$);
SELECT same($$UPDATE t SET low = 6$$);
SELECT same($$UPDATE t SET k = -k$$);
SELECT same($$UPDATE t SET low = 2 RETURNING width$$);
SELECT same($$UPDATE t SET high = nullif(k, 1) * 4$$);

-- Without a CHECK, an UPDATE reads only the columns that it names.
CALL make('bare', 'k int, a int NOT NULL, b int NOT NULL', 'k');
SELECT same($$INSERT INTO bare VALUES (1, 1, 1)$$, 'TABLE bare');
SELECT same($$UPDATE bare SET a = 2$$, 'TABLE bare');
SELECT same($$UPDATE bare SET k = 2$$, 'TABLE bare');
UPDATE fresh.bare SET a = NULL;
COPY fresh.bare FROM stdin;
3	3	3
4	\N	4
\.
TABLE fresh.bare;

-- Views with a check option.
CALL everywhere('CREATE VIEW small AS SELECT * FROM bare WHERE a < 10 WITH CHECK OPTION');
SELECT same($$INSERT INTO small VALUES (3, 30, 3)$$, 'TABLE bare');
SELECT same($$INSERT INTO small VALUES (3, 3, 3)$$, 'TABLE bare');
SELECT same($$UPDATE small SET a = a * 4$$, 'TABLE bare');
SELECT same($$UPDATE small SET b = 0$$, 'TABLE bare');

-- A Put merges with the row that is there, so the merged row is checked, and generated columns follow it.
SET search_path = fresh;
INSERT INTO t VALUES (2, 9, NULL);
INSERT INTO t VALUES (2, 3, NULL);
INSERT INTO t VALUES (5, 1, 2), (5, 3, NULL);
SELECT * FROM t ORDER BY k;

-- A Put through a view cannot take over a row that the view hides.
INSERT INTO bare VALUES (4, 40, 4);
INSERT INTO small VALUES (4, 4, 4);
SELECT * FROM bare WHERE k = 4;

-- A domain's constraints.
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE FOREIGN TABLE typed (rowkey positive, v positive) SERVER widecol;
INSERT INTO typed VALUES (1, 0);
INSERT INTO typed VALUES (1, 1);
UPDATE typed SET v = v - 1;
TABLE typed;

-- A map never reads NULL, so rules see it empty.  They hold for the merged map, not for the keys of one Put.
CREATE FOREIGN TABLE tagged (k int, tags jsonb OPTIONS (qualifier '*') CHECK (tags ? 'id' OR k > 5),
                             named bool GENERATED ALWAYS AS (tags ? 'id') STORED) SERVER widecol OPTIONS (rowkey 'k');
INSERT INTO tagged VALUES (1);
INSERT INTO tagged VALUES (1) ON CONFLICT DO NOTHING;
INSERT INTO tagged VALUES (1, '{"id": 1}'), (6, NULL), (7, '{"id": 7}');
INSERT INTO tagged VALUES (1, '{"more": 1}'), (1, NULL);
UPDATE tagged SET tags = NULL WHERE k = 1;
UPDATE tagged SET tags = NULL WHERE k = 7 RETURNING *;
SELECT * FROM tagged ORDER BY k;

-- Rules see the time that a write is stamped with.
CREATE DOMAIN past AS timestamptz CHECK (VALUE < '2020-01-01 UTC');
CREATE FOREIGN TABLE checked (rowkey int, at timestamptz CHECK (at < '2020-01-01 UTC'), v int)
    SERVER widecol OPTIONS (timestamp_column 'at');
CREATE FOREIGN TABLE in_domain (rowkey int, at past, v int) SERVER widecol OPTIONS (timestamp_column 'at');
CREATE TABLE by_time (rowkey int, at timestamptz, v int) PARTITION BY RANGE (at);
CREATE FOREIGN TABLE recent PARTITION OF by_time FOR VALUES FROM ('2020-01-01 UTC') TO (MAXVALUE)
    SERVER widecol OPTIONS (timestamp_column 'at');
CREATE FOREIGN TABLE early PARTITION OF by_time DEFAULT SERVER widecol OPTIONS (timestamp_column 'at');
\set VERBOSITY terse
SELECT format(statement, name)
FROM unnest('{checked, in_domain, by_time}'::text[]) name,
     unnest(ARRAY['INSERT INTO %I VALUES (1, NULL, 1)', $$INSERT INTO %I VALUES (2, '2001-01-01', 2)$$,
                  'UPDATE %I SET v = 3', 'UPDATE %I SET v = v + 2, at = at', 'SELECT rowkey, v FROM %I']) statement
\gexec
\set VERBOSITY default
UPDATE by_time SET v = 3;

CREATE FOREIGN TABLE dated (rowkey int, at timestamptz, v int, copy timestamptz GENERATED ALWAYS AS (at) STORED)
    SERVER widecol OPTIONS (timestamp_column 'at');
CREATE FOREIGN TABLE dated_cells (rowkey int, family text, qualifier text, ts timestamptz, value text)
    SERVER widecol OPTIONS (cells_of 'dated');
INSERT INTO dated VALUES (1, NULL, 1), (2, '2001-01-01', 2), (3, '2001-01-01', 3), (4, '2001-01-01', 4);
INSERT INTO dated VALUES (2, NULL, 2);
UPDATE dated SET v = 0 WHERE rowkey = 3;
UPDATE dated SET at = '2000-01-01' WHERE rowkey = 4;
INSERT INTO dated_cells VALUES (5, 'cf', 'v', '2001-01-01', '5');
SELECT rowkey, copy = at AS follows, at > '2020-01-01' AS is_now FROM dated ORDER BY rowkey;

CREATE FOREIGN TABLE epochs (rowkey int, v int, seconds int, at timestamptz GENERATED ALWAYS AS (to_timestamp(seconds)) STORED)
    SERVER widecol OPTIONS (timestamp_column 'at');
INSERT INTO epochs VALUES (1, 1, 1000);
UPDATE epochs SET v = 2;
SELECT v, at = to_timestamp(seconds) AS follows FROM epochs;

DROP SCHEMA ordinary, fresh, flushed, oracle CASCADE;
