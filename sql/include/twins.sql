-- Lets a test ask one question of three tables: an ordinary one, a widecol table whose rows are all in the MemStore,
-- and one whose rows are all in StoreFiles. :DROP_TWINS drops them all.
SET client_min_messages = warning;
CREATE SCHEMA plain;
CREATE SCHEMA fresh;
CREATE SCHEMA flushed;
SET search_path = flushed, public;
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET max_parallel_workers_per_gather = 0;
SET enable_incremental_sort = off;
SET widecol.maintenance = off;
\set DROP_TWINS 'DROP SCHEMA plain, fresh, flushed CASCADE'
\pset format unaligned
\pset tuples_only on

CREATE PROCEDURE pg_temp.twins(name text, columns text, options text, source text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE plain.%I (%s)', name, regexp_replace(columns, 'OPTIONS \(.*?\)', '', 'g'));
    EXECUTE format('INSERT INTO plain.%I %s', name, source);
    EXECUTE format('ANALYZE plain.%I', name);
    EXECUTE format('CREATE FOREIGN TABLE fresh.%I (%s) SERVER widecol OPTIONS (%s)', name, columns, options);
    EXECUTE format('CREATE FOREIGN TABLE flushed.%I (%s) SERVER widecol OPTIONS (%s)', name, columns, options);
    EXECUTE format('INSERT INTO fresh.%I TABLE plain.%1$I', name);
    EXECUTE format('INSERT INTO flushed.%I TABLE plain.%1$I', name);
    COMMIT;
    PERFORM widecol.flush(format('flushed.%I', name)::regclass);
END $$;

CREATE FUNCTION pg_temp.answer(schema text, query text) RETURNS text[] LANGUAGE plpgsql SET search_path = '' AS $$
DECLARE
    result text[] := '{}';
    one record;
BEGIN
    PERFORM set_config('search_path', schema || ', public', true);
    FOR one IN EXECUTE query LOOP
        result := result || regexp_replace(one::text, '^\((.*)\)$', '\1');
    END LOOP;
    RETURN CASE WHEN query ~ 'ORDER BY' THEN result ELSE ARRAY(SELECT unnest(result) ORDER BY 1) END;
END $$;

-- The plan's nodes, with what EXPLAIN ANALYZE says of each scan, in a form that all server versions share.
CREATE FUNCTION pg_temp.outline(node jsonb, depth integer) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN NEXT repeat('  ', depth) || concat_ws('; ', node ->> 'Node Type', (
        SELECT string_agg(label || ': ' || (node ->> label), '; ')
        FROM unnest(string_to_array(coalesce(current_setting('twins.labels', true), ''), ', ')) label
        WHERE node ->> 'Node Type' = 'Foreign Scan'));
    RETURN QUERY SELECT pg_temp.outline(child, depth + 1) FROM jsonb_array_elements(node -> 'Plans') child;
END $$;

-- The answer, which has to be the same from all three, and the plan on StoreFiles.
CREATE FUNCTION pg_temp.ask(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    expected text[] := pg_temp.answer('plain', query);
    schema text;
    plan jsonb;
BEGIN
    FOREACH schema IN ARRAY '{fresh, flushed}'::text[] LOOP
        IF pg_temp.answer(schema, query) <> expected THEN
            RAISE 'the % table gives %, not %', schema, pg_temp.answer(schema, query), expected;
        END IF;
    END LOOP;
    RETURN NEXT '  => ' || CASE WHEN cardinality(expected) BETWEEN 1 AND 10 THEN array_to_string(expected, ' | ')
                                ELSE cardinality(expected) || ' rows' END;
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT JSON) ' || query INTO plan;
    RETURN QUERY SELECT pg_temp.outline(plan -> 0 -> 'Plan', 1);
END $$;
\set ask 'SELECT pg_temp.ask'
\set twins 'CALL pg_temp.twins'
