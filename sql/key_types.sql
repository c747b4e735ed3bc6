-- Each key type reads back as written, sorts as it does in an ordinary table, and finds its rows.
CREATE SCHEMA key_types;
SET search_path = key_types;
SET widecol.maintenance = off;

CREATE DOMAIN code AS varchar(5) COLLATE "C";
CREATE TABLE samples (n serial, type text, rowkey boolean, literals text[]);
INSERT INTO samples (type, rowkey, literals) VALUES
    ('boolean', true, '{t, f}'),
    ('smallint', true, '{-32768, -1, 0, 255, 256, 32767}'),
    ('integer', true, '{-2147483648, -1, 0, 255, 256, 2147483647}'),
    ('bigint', true, '{-9223372036854775808, -1, 0, 4294967296, 9223372036854775807}'),
    ('numeric', true, '{-Infinity, -1e100, -10000, -9999.5, -1.50, -1.05, -1, -1e-40, 0, 0.00, 1e-16383, 0.0001, 0.1,
                        1, 1.0, 1.00001, 9999, 10000, 10001, 100000000, 1e131071, Infinity, NaN}'),
    ('numeric(7, 2)', true, '{-99999.99, -0.01, 0, 0.1, 100, NaN}'),
    ('numeric(3, -2)', true, '{-100, 0, 99900}'),
    ('text COLLATE "C"', true, ARRAY['', E'\x01', ' ', 'Z', 'a', E'a\x01', 'a ', 'ab', 'b', 'é', '😀']),
    ('code', true, '{"", a, ab, é}'),
    ('bytea', true, ARRAY['', '\x00', '\x0000', '\x0001', '\x00ff', '\x01', '\xfe', '\xff', '\xff00', '\xffff']),
    ('uuid', true, '{00000000-0000-0000-0000-000000000000, 00000000-0000-0000-0000-000000000001,
                     80000000-0000-0000-0000-000000000000, ffffffff-ffff-ffff-ffff-ffffffffffff}'),
    ('date', true, '{-infinity, 4714-11-24 BC, 1999-12-31, 2000-01-01, 5874897-12-31, infinity}'),
    ('timestamp', true, '{-infinity, 1999-12-31 23:59:59.999999, 2000-01-01, infinity}'),
    ('timestamptz', true, '{-infinity, 2000-01-01 00:00+01, 2000-01-01 00:00+00, infinity}'),
    ('inet', true, '{0.0.0.0/0, 255.0.0.0/0, 0.0.0.0/1, 128.0.0.0/1, 0.0.0.0, 10.0.0.0/7, 11.0.0.0/7, 10.0.0.0/8, 10.0.0.1/8,
                     10.200.0.0/8, 10.0.0.0/9, 10.0.0.0, 10.0.0.1, 255.255.255.255, ::/0, ::, ::1, 2001:db8::/32,
                     2001:db8::1/32, 2001:db8::1}'),
    ('real', false, '{-Infinity, -1, -0, 0, 1e-45, Infinity, NaN}'),
    ('double precision', false, '{-Infinity, -1, -0, 0, 5e-324, Infinity, NaN, -NaN}'),
    ('time', false, '{00:00, 12:00, 24:00}'),
    ('money', false, '{-1, 0, 0.01}'),
    ('character(3) COLLATE "C"', false, ARRAY['', 'a', E'a\x01', 'a b', 'é']),
    ('cidr', false, '{10.0.0.0/8, 10.0.0.0/16, 10.1.0.0/16, 2001:db8::/32}');

CREATE FUNCTION answers(rel text, type text, literals text[]) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
    answers text[];
    answer text;
    clause text;
BEGIN
    FOR clause IN
        VALUES ('ORDER BY k, id'), ('ORDER BY k DESC, id'), ('ORDER BY k DESC, id DESC'), ('WHERE k IS NULL ORDER BY id')
        UNION ALL
        SELECT format('WHERE k %s %L::%s ORDER BY id', operator, literal, type)
        FROM unnest(literals) literal, unnest('{<, =, >}'::text[]) operator
        ORDER BY 1
    LOOP
        EXECUTE format('SELECT string_agg(q::text, '' '') FROM (SELECT * FROM %s %s) q', rel, clause) INTO answer;
        answers := answers || answer;
    END LOOP;
    RETURN answers;
END
$$;

-- With "indexed", k is a cell, with NULLs, and is read through an index.
CREATE FUNCTION agrees(sample samples, key text, indexed boolean) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    expected text[];
    same boolean;
BEGIN
    EXECUTE format('CREATE TABLE plain (k %s, id integer); '
                   'CREATE FOREIGN TABLE wide (k %1$s, id integer) SERVER widecol OPTIONS (rowkey %L); '
                   'INSERT INTO plain SELECT literal::%1$s, id FROM unnest(%3$L::text[]) WITH ORDINALITY l (literal, id)',
                   sample.type, CASE WHEN indexed THEN 'id' ELSE key || ', id' END, sample.literals);
    IF indexed THEN
        PERFORM widecol.create_index('wide', 'by_k', ARRAY[key]);
        INSERT INTO plain VALUES (NULL, 0);
    END IF;
    INSERT INTO wide TABLE plain;
    expected := answers('plain', sample.type, sample.literals);
    same := answers('wide', sample.type, sample.literals) = expected;
    PERFORM widecol.flush('wide');
    same := same AND answers('wide', sample.type, sample.literals) = expected
            AND NOT EXISTS (SELECT FROM widecol.verify('wide'));
    DROP TABLE plain;
    DROP FOREIGN TABLE wide;
    RETURN same;
END
$$;

SET enable_sort = off;
SET jit = off;
SELECT type,
       CASE WHEN rowkey THEN agrees(s, 'k', false) END AS rising,
       CASE WHEN rowkey THEN agrees(s, 'k DESC', false) END AS falling,
       CASE WHEN type IN ('text COLLATE "C"', 'code') THEN agrees(s, 'reverse(k)', false) END AS reversed,
       agrees(s, CASE WHEN n % 2 = 0 THEN 'k' ELSE 'k DESC' END, true) AS indexed
FROM samples s ORDER BY n;
RESET enable_sort;

-- Numbers that are equal are one key, which shows as it was last written.
CREATE FOREIGN TABLE numbers (k numeric, v integer) SERVER widecol OPTIONS (rowkey 'k');
INSERT INTO numbers VALUES (1.0, 1);
INSERT INTO numbers VALUES (1.000, 2);
TABLE numbers;

SET client_min_messages = warning;
DROP SCHEMA key_types CASCADE;
