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

DROP SCHEMA ordinary, fresh, flushed, oracle CASCADE;
