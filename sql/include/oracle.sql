-- Runs each statement on three copies of a schema: "ordinary" has ordinary tables, "fresh" has widecol tables, and
-- "flushed" has widecol tables that are flushed before each statement. A test drops all four at its end.
SET client_min_messages = warning;
CREATE SCHEMA oracle;
CREATE SCHEMA ordinary;
CREATE SCHEMA fresh;
CREATE SCHEMA flushed;
SET search_path = oracle;

CREATE PROCEDURE make(name text, columns text, rowkey text, options text DEFAULT '') LANGUAGE plpgsql AS $$
DECLARE
    copy text;
BEGIN
    EXECUTE format('CREATE TABLE ordinary.%I (%s, PRIMARY KEY (%s))', name, columns, rowkey);
    FOREACH copy IN ARRAY ARRAY['fresh', 'flushed'] LOOP
        EXECUTE format('CREATE FOREIGN TABLE %I.%I (%s) SERVER widecol OPTIONS (%s)',
                       copy, name, columns, concat_ws(', ', format('rowkey %L', rowkey), nullif(options, '')));
    END LOOP;
END $$;

CREATE PROCEDURE everywhere(statement text) LANGUAGE plpgsql SET search_path = oracle AS $$
DECLARE
    copy text;
BEGIN
    FOREACH copy IN ARRAY ARRAY['ordinary', 'fresh', 'flushed'] LOOP
        PERFORM set_config('search_path', copy || ', oracle', true);
        EXECUTE statement;
    END LOOP;
END $$;

-- The rows that a statement returns, the number that it touches, or its SQLSTATE.
CREATE FUNCTION outcome(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    found_row record;
    found_rows text[];
    touched bigint;
BEGIN
    IF statement !~ '^(SELECT|TABLE|WITH)|RETURNING' THEN
        EXECUTE statement;
        GET DIAGNOSTICS touched = ROW_COUNT;
        RETURN touched || ' touched';
    END IF;
    FOR found_row IN EXECUTE statement LOOP
        found_rows := found_rows || found_row::text;
    END LOOP;
    RETURN coalesce(string_agg(r, ' ' ORDER BY r), 'no rows') FROM unnest(found_rows) r;
EXCEPTION WHEN OTHERS THEN
    RETURN 'error ' || SQLSTATE;
END $$;

-- The outcome of the statement and then of the query, if all copies agree.
CREATE FUNCTION same(statement text, query text DEFAULT 'TABLE t') RETURNS text
LANGUAGE plpgsql SET search_path = oracle AS $$
DECLARE
    copy text;
    expected text;
    got text;
BEGIN
    PERFORM widecol.flush(oid) FROM pg_class WHERE relnamespace = 'flushed'::regnamespace AND relkind = 'f';
    FOREACH copy IN ARRAY ARRAY['ordinary', 'fresh', 'flushed'] LOOP
        PERFORM set_config('search_path', copy || ', oracle', true);
        got := outcome(statement);
        got := got || CASE WHEN query IS NULL THEN '' ELSE ' -> ' || outcome(query) END;
        expected := coalesce(expected, got);
        IF got <> expected THEN
            RAISE '% gives %, but ordinary gives %', copy, got, expected;
        END IF;
    END LOOP;
    RETURN expected;
END $$;
\pset format unaligned
\pset tuples_only on
