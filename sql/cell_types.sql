-- A cell of any type reads back as it was written: from the MemStore, from a StoreFile, and under other settings.
CREATE SCHEMA cell_types;
SET search_path = cell_types;
SET widecol.maintenance = off;

CREATE TYPE mood AS ENUM ('sad', 'ok', 'très bien');
CREATE DOMAIN positive AS integer CHECK (VALUE > 0);
CREATE DOMAIN moods AS mood[];
CREATE TYPE pair AS (n positive, gone text, m mood, tags text[]);
ALTER TYPE pair DROP ATTRIBUTE gone;
CREATE TYPE nest AS (p pair, ps pair[], j jsonb);
CREATE TYPE nothing AS ();
CREATE TYPE moodrange AS RANGE (subtype = mood);

CREATE TABLE samples (n serial, type text, literals text[]);
INSERT INTO samples (type, literals) VALUES
    ('boolean', '{t, f}'),
    ('smallint', '{-32768, 0, 32767}'),
    ('integer', '{-2147483648, 0, 2147483647}'),
    ('bigint', '{-9223372036854775808, 0, 9223372036854775807}'),
    ('real', '{-Infinity, -3.4028235e38, -0, 0, 1e-45, 0.1, Infinity, NaN}'),
    ('double precision', '{-Infinity, -1.7976931348623157e308, -0, 0, 5e-324, 0.1, 21.5, Infinity, NaN}'),
    ('numeric', '{-Infinity, -1e100, -1.50, 0, 0.000, 1.5, 1.500, 10000, 0.0001, 1e-31, 1e-32, 1e-16383, 1e131071,
                  288230376151711743, 288230376151711744, -288230376151711744, 123456789012345678.9, Infinity, NaN}'),
    ('numeric(7, 2)', '{-99999.99, 0, 0.1, NaN}'),
    ('numeric(3, -2)', '{-99900, 0, 100}'),
    ('money', '{-92233720368547758.08, 0, 12.34}'),
    ('text', ARRAY['', ' ', '007', 'naïve 日本語 😀', E'a\nb\\', repeat('long ', 100000)]),
    ('varchar(3)', '{"", abc, äöü}'),
    ('character(4)', '{"", a, "é  b"}'),
    ('"char"', ARRAY['', 'a', '\377']),
    ('name', '{"", née}'),
    ('bytea', ARRAY['', '\x00', '\xff00ff']),
    ('uuid', '{00000000-0000-0000-0000-000000000000, ffffffff-ffff-ffff-ffff-ffffffffffff}'),
    ('date', '{-infinity, 4714-11-24 BC, 1999-12-31, 5874897-12-31, infinity}'),
    ('time', '{00:00, 12:34:56.789012, 24:00}'),
    ('timetz', '{00:00+15:59, 24:00-15:59}'),
    ('timestamp', '{-infinity, 4714-11-24 00:00 BC, 294276-12-31 23:59:59.999999, infinity}'),
    ('timestamptz', '{-infinity, 2024-03-31 01:30:00.5+02, infinity}'),
    ('interval', '{0, -1 year 2 days -00:00:00.000003, 178000000 years}'),
    ('inet', '{0.0.0.0/0, 192.0.2.1/24, ::1, ::ffff:192.0.2.1/120}'),
    ('cidr', '{192.0.2.0/24, 2001:db8::/32}'),
    ('macaddr', '{08:00:2b:01:02:03}'),
    ('macaddr8', '{08:00:2b:01:02:03:04:05}'),
    ('bit(3)', '{000, 101}'),
    ('varbit', '{"", 1, 101010101}'),
    ('point', ARRAY['(0.1,-0)', '(NaN,Infinity)']),
    ('line', ARRAY['{1,-1,0.1}']),
    ('lseg', ARRAY['[(0,0),(1,1)]']),
    ('box', ARRAY['(0,0),(1,1)']),
    ('path', ARRAY['[(0,0),(1,1)]', '((0,0),(1,1),(2,0))']),
    ('polygon', ARRAY['((0,0),(1,1),(2,0))']),
    ('circle', ARRAY['<(0,0),0.1>']),
    ('tsvector', ARRAY['', 'a:1A fät:2,3 cat']),
    ('tsquery', ARRAY['fät & (rat:*B | !cat) <2> x']),
    ('json', ARRAY['null', '{"b": 1,  "a": 1.0, "b": "é\u0000"}']),
    ('jsonb', ARRAY['null', 'true', 'false', '0', '-1.50', '1e40', '""', '"12"', '"é"', '[]', '{}', '[[1], [[]], null]',
                    '{"bb": {"": [1, {"x": null}]}, "a": 1.0}', repeat('[', 200) || repeat(']', 200)]),
    ('jsonpath', ARRAY['strict $.a[*] ? (@ > 1.0 && @.é like_regex "x")']),
    ('oid', '{0, 4294967295}'),
    ('tid', ARRAY['(1,2)']),
    ('xid8', '{18446744073709551615}'),
    ('pg_lsn', '{0/0, FFFFFFFF/FFFFFFFF}'),
    ('pg_snapshot', ARRAY['10:20:10,14']),
    ('int2vector', ARRAY['', '1 2']),
    ('oidvector', ARRAY['', '1 2']),
    ('regclass', '{pg_class, pg_am, samples}'),
    ('regtype', '{integer, mood, "pair[]"}'),
    ('regproc', '{now}'),
    ('regprocedure', ARRAY['abs(integer)']),
    ('regoperator', ARRAY['+(integer,integer)']),
    ('regconfig', '{english}'),
    ('regnamespace', '{cell_types}'),
    ('regrole', '{pg_monitor}'),
    ('aclitem', ARRAY['pg_monitor=r*w/pg_monitor', '=r/pg_monitor']),
    ('mood', '{sad, très bien}'),
    ('positive', '{1}'),
    ('moods', ARRAY['{}', '{ok,NULL,sad}']),
    ('integer[]', ARRAY['{}', '{NULL}', '{{1,2},{NULL,4}}', '[-2:-1]={1,2}']),
    ('text[]', ARRAY['{"",NULL,"NULL",é}']),
    ('numeric[]', ARRAY['{1.50,NaN,1e100}']),
    ('interval[]', ARRAY['{"1 mon -1 day"}']),
    ('regclass[]', ARRAY['{samples,pg_class}']),
    ('pair', ARRAY['(,,)', '(1,ok,"{a,NULL}")']),
    ('nest', ARRAY['("(1,sad,{})","{""(2,ok,)"",NULL}","{""a"": 1}")']),
    ('nothing', ARRAY['()']),
    ('int4range', ARRAY['empty', '(,)', '[1,5]']),
    ('numrange', ARRAY['(1.50,2.0]', '[-Infinity,)']),
    ('tstzrange', ARRAY['[2024-01-01 00:00+00,infinity]']),
    ('moodrange', ARRAY['[sad,ok)']),
    ('int8multirange', ARRAY['{}', '{(,0),[1,3),[5,)}']),
    ('moodmultirange[]', ARRAY['{"{[sad,ok]}",NULL}']);

-- One column for each type, in an ordinary table and in ours.
SELECT string_agg(format('c%s %s', n, type), ', ' ORDER BY n) AS columns,
       string_agg(format('(%L::text[])[i]::%s', literals, type), ', ' ORDER BY n) AS cells
FROM samples \gset
CREATE TABLE plain (k integer, :columns);
CREATE FOREIGN TABLE wide (k integer, :columns) SERVER widecol OPTIONS (rowkey 'k');
INSERT INTO plain SELECT i, :cells FROM generate_series(1, 20) i;

CREATE FUNCTION compare(OUT cells bigint, OUT wrong text[]) LANGUAGE plpgsql AS $$
DECLARE
    sample samples;
    same boolean;
    count bigint;
BEGIN
    cells := 0;
    FOR sample IN TABLE samples LOOP
        EXECUTE format('SELECT bool_and(w.c%1$s::text IS NOT DISTINCT FROM p.c%1$s::text), count(w.c%1$s::text) '
                       'FROM plain p FULL JOIN wide w USING (k)', sample.n) INTO same, count;
        cells := cells + count;
        wrong := CASE WHEN same THEN wrong ELSE wrong || sample.type END;
    END LOOP;
END
$$;
SELECT sum(cardinality(literals)) AS cells FROM samples;

-- What is stored depends on no setting.
SET datestyle = 'German, DMY';
SET intervalstyle = sql_standard;
SET extra_float_digits = -10;
SET client_encoding = 'LATIN1';
INSERT INTO wide TABLE plain;
RESET datestyle;
RESET intervalstyle;
RESET extra_float_digits;
RESET client_encoding;
SELECT * FROM compare();
SELECT widecol.flush('wide');
SELECT * FROM compare();
SET client_encoding = 'LATIN1';
SELECT * FROM compare();
RESET client_encoding;

-- A get decodes single values, where a scan decodes vectors.
SELECT count(*) FROM plain p, LATERAL (SELECT * FROM wide WHERE k = p.k LIMIT 1) w WHERE w::text = p::text;

-- Merged with newer cells, and compacted.
INSERT INTO wide SELECT * FROM plain WHERE k % 2 = 0;
SELECT * FROM compare();
SELECT widecol.compact('wide', major => true);
SELECT * FROM compare();
SELECT * FROM widecol.verify('wide');

-- Values that an ordinary table holds compressed or out of line, also inside others.
CREATE TABLE toasted AS
SELECT 1 AS k, t, t::bytea AS b, ARRAY[t] AS a, to_jsonb(t) AS j
FROM (SELECT string_agg(md5(i::text), '') || repeat('x', 100000) FROM generate_series(1, 1000) i) s (t);
CREATE FOREIGN TABLE big (k integer, t text, b bytea, a text[], j jsonb, n nest) SERVER widecol OPTIONS (rowkey 'k');
INSERT INTO big SELECT *, (NULL, NULL, j)::nest FROM toasted;
SELECT (b.t, b.b, b.a, b.j, (b.n).j) = (t.t, t.b, t.a, t.j, t.j) AS same FROM big b, toasted t;

-- A reference follows a rename, and an enum takes new labels.
ALTER TABLE samples RENAME TO examples;
SELECT format('SELECT c%s AS reference FROM wide WHERE k = 3', n) FROM examples WHERE type = 'regclass' \gexec
ALTER TYPE mood ADD VALUE 'awful' BEFORE 'sad';
SELECT format('SELECT c%s AS mood FROM wide WHERE k = 2', n) FROM examples WHERE type = 'mood' \gexec

-- The values of a '*' map.
CREATE FOREIGN TABLE maps (k integer, m jsonb OPTIONS (qualifier '*')) SERVER widecol OPTIONS (rowkey 'k');
CREATE TABLE objects AS
SELECT 1 AS k, jsonb_object_agg(repeat('é', i::integer % 3) || left(literal, 20), literal::jsonb) AS m
FROM examples, unnest(literals) WITH ORDINALITY l (literal, i) WHERE type = 'jsonb';
INSERT INTO maps TABLE objects;
SELECT widecol.flush('maps');
SELECT w.m::text = o.m::text AS same FROM maps w, objects o;
SELECT m ->> 'énull' AS "null", m -> 'énull' AS json_null, m ->> 'éétrue' AS "true", m ->> 'éé-1.50' AS number,
       m ->> 'éé"12"' AS string
FROM maps;
INSERT INTO maps VALUES (2, '[1]');

SET client_min_messages = warning;
DROP SCHEMA cell_types CASCADE;
