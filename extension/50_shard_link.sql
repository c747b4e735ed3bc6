
-- Scale-out: how the coordinator finds its shards and talks to their servers.

CREATE FUNCTION widecol.shard_ranges(
    rel regclass, OUT shard integer, OUT partition regclass, OUT start_key text, OUT end_key text)
    RETURNS SETOF record LANGUAGE c STABLE STRICT ROWS 10 SET datestyle = 'ISO'
    AS 'MODULE_PATHNAME', 'widecol_shard_ranges';
COMMENT ON FUNCTION widecol.shard_ranges(regclass) IS 'internal: the partitions of a distributed table, in key order';

CREATE FUNCTION widecol.shard_place(partition regclass, OUT server name, OUT schema name, OUT name name)
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT s.srvname,
           (SELECT option_value FROM pg_options_to_table(t.ftoptions) WHERE option_name = 'schema_name')::name,
           (SELECT option_value FROM pg_options_to_table(t.ftoptions) WHERE option_name = 'table_name')::name
    FROM pg_foreign_table t JOIN pg_foreign_server s ON s.oid = t.ftserver
    WHERE t.ftrelid = partition
$$;
COMMENT ON FUNCTION widecol.shard_place(regclass) IS 'internal: the server and relation that a partition points at';

CREATE FUNCTION widecol.shard_parts(
    rel regclass, OUT shard integer, OUT partition regclass, OUT start_key text, OUT end_key text,
    OUT server name, OUT schema name, OUT name name, OUT remote text)
    RETURNS SETOF record LANGUAGE sql STABLE STRICT ROWS 10 SET search_path = pg_catalog, pg_temp AS $$
    SELECT r.*, p.*, quote_ident(p.schema) || '.' || quote_ident(p.name)
    FROM widecol.shard_ranges(rel) r, widecol.shard_place(r.partition) p
    ORDER BY r.shard
$$;
COMMENT ON FUNCTION widecol.shard_parts(regclass) IS 'internal: the shards of a distributed table';

CREATE FUNCTION widecol.shard_cells(partition regclass) RETURNS regclass[]
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(array_agg(t.ftrelid::regclass ORDER BY t.ftrelid), '{}')
    FROM pg_foreign_table own, widecol.shard_place(partition) p, pg_foreign_table t JOIN pg_class c ON c.oid = t.ftrelid
    WHERE own.ftrelid = partition AND t.ftserver = own.ftserver AND c.relispartition
      AND EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'widecol_distributed')
      AND t.ftoptions @> ARRAY['schema_name=' || p.schema, 'table_name=' || p.name || '_cells']
$$;
COMMENT ON FUNCTION widecol.shard_cells(regclass) IS 'internal: the partitions of cells tables that go with a shard';

CREATE FUNCTION widecol.shard_dblink(function name) RETURNS text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    schema regnamespace := (SELECT extnamespace FROM pg_extension WHERE extname = 'dblink');
BEGIN
    IF schema IS NULL THEN
        RAISE 'extension "dblink" is not installed' USING ERRCODE = 'undefined_object',
            HINT = 'Have a superuser run CREATE EXTENSION dblink in this database.';
    END IF;
    RETURN format('%s.%I', schema, function);
END
$$;
COMMENT ON FUNCTION widecol.shard_dblink(name) IS 'internal: the full name of a function of dblink';

CREATE FUNCTION widecol.shard_link(server name) RETURNS text
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    found record;
BEGIN
    SELECT s.oid, w.fdwname INTO found
    FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw WHERE s.srvname = server;
    IF found.fdwname IS DISTINCT FROM 'postgres_fdw' THEN
        RAISE 'there is no postgres_fdw server "%"', server USING ERRCODE = 'undefined_object',
            HINT = 'Create it with CREATE SERVER ... FOREIGN DATA WRAPPER postgres_fdw, and add a user mapping.';
    END IF;
    RETURN format('widecol shard %s %s', found.oid, server)::name;
END
$$;
COMMENT ON FUNCTION widecol.shard_link(name) IS 'internal: the name of the dblink connection to a server';

CREATE FUNCTION widecol.shard_links() RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY EXECUTE format('SELECT link FROM unnest(%s()) link WHERE link ^@ ''widecol shard ''',
                                widecol.shard_dblink('dblink_get_connections'));
END
$$;
COMMENT ON FUNCTION widecol.shard_links() IS 'internal: the open connections to shards';

-- What a server is asked stays in one transaction there, until shard_hang_up().
CREATE FUNCTION widecol.shard_ask(server name, query text) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link text := widecol.shard_link(server);
    detail text;
BEGIN
    IF server IS NULL THEN
        RETURN QUERY EXECUTE format('SELECT answer::text FROM (%s) q (answer)', query);
        RETURN;
    END IF;
    IF link NOT IN (SELECT widecol.shard_links()) THEN
        BEGIN
            EXECUTE format('SELECT %s($1, $2)', widecol.shard_dblink('dblink_connect')) USING link, server::text;
        EXCEPTION WHEN OTHERS THEN
            GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
            RAISE 'could not connect to server "%"', server USING ERRCODE = SQLSTATE,
                DETAIL = coalesce(nullif(detail, ''), SQLERRM), HINT = 'Check the server and your user mapping for it.';
        END;
        PERFORM widecol.shard_ask(server, $setup$
            SET search_path = pg_catalog, pg_temp; SET datestyle = ISO; SET intervalstyle = postgres;
            SET extra_float_digits = 3; SET client_min_messages = error; SET synchronous_commit = on;
            SET statement_timeout = 0; SET idle_in_transaction_session_timeout = 0;
            COMMIT; BEGIN ISOLATION LEVEL READ COMMITTED$setup$);
    END IF;
    RETURN QUERY EXECUTE format('SELECT * FROM %s($1, $2) AS answers (answer text)', widecol.shard_dblink('dblink'))
        USING link, query;
END
$$;
COMMENT ON FUNCTION widecol.shard_ask(name, text) IS 'internal: runs a query on a server, or with NULL on this one';

CREATE FUNCTION widecol.shard_hang_up(commit boolean) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link text;
BEGIN
    FOR link IN SELECT widecol.shard_links() LOOP
        IF shard_hang_up.commit THEN
            EXECUTE format('SELECT %s($1, $2)', widecol.shard_dblink('dblink_exec')) USING link, 'COMMIT'::text;
        END IF;
        EXECUTE format('SELECT %s($1)', widecol.shard_dblink('dblink_disconnect')) USING link;
    END LOOP;
END
$$;
COMMENT ON FUNCTION widecol.shard_hang_up(boolean) IS 'internal: ends the transactions on shards and closes the connections';

CREATE FUNCTION widecol.shard_require(rel regclass) RETURNS void
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM widecol.shard_parts(rel)) THEN
        RAISE '% is not a distributed table', rel USING ERRCODE = 'wrong_object_type',
            HINT = 'widecol.distribute() makes one, and the view widecol.shards lists them.';
    END IF;
    IF NOT pg_has_role((SELECT relowner FROM pg_class WHERE oid = rel), 'USAGE') THEN
        RAISE 'must be owner of table %', rel USING ERRCODE = 'insufficient_privilege';
    END IF;
END
$$;
COMMENT ON FUNCTION widecol.shard_require(regclass) IS 'internal: an error unless the user owns such a distributed table';

CREATE FUNCTION widecol.shard_figure(server name, query text) RETURNS bigint
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    figure bigint;
BEGIN
    figure := widecol.shard_ask(server, query);
    PERFORM widecol.shard_hang_up(false);
    RETURN figure;
EXCEPTION WHEN query_canceled THEN
    PERFORM widecol.shard_hang_up(false);
    RAISE;
WHEN OTHERS THEN
    RAISE WARNING 'no figures from server "%"', server USING DETAIL = SQLERRM;
    PERFORM widecol.shard_hang_up(false);
    RETURN NULL;
END
$$;
COMMENT ON FUNCTION widecol.shard_figure(name, text) IS 'internal: a number from a server, or NULL if it is down';

-- A server is asked only if the query names "rows" or "bytes".
CREATE VIEW widecol.shards AS
SELECT t.tgrelid::regclass AS table_name, p.shard, p.server, p.start_key, p.end_key,
       widecol.shard_figure(p.server, 'SELECT count(*) FROM ' || p.remote) AS rows,
       widecol.shard_figure(p.server, format(
           'SELECT coalesce(sum(bytes), 0) FROM widecol.regions WHERE table_name = widecol.shard_base(%L)',
           p.remote)) AS bytes,
       p.remote AS remote_table
FROM pg_trigger t, widecol.shard_parts(t.tgrelid) p
WHERE t.tgname = 'widecol_distributed' AND t.tgnargs = 0 AND has_table_privilege(t.tgrelid, 'SELECT');
GRANT SELECT ON widecol.shards TO PUBLIC;
COMMENT ON VIEW widecol.shards IS 'the shards of distributed tables: their servers, key ranges and sizes';

CREATE FUNCTION widecol.on_shards(rel regclass, command text, OUT shard integer, OUT server name, OUT result text)
    RETURNS SETOF record LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part record;
BEGIN
    PERFORM widecol.shard_require(rel);
    EXECUTE format('LOCK TABLE ONLY %s IN SHARE UPDATE EXCLUSIVE MODE', rel);
    PERFORM widecol.shard_hang_up(false);
    FOR part IN SELECT * FROM widecol.shard_parts(rel) LOOP
        IF widecol.shard_is_view(part.server, part.remote) THEN
            RAISE 'shard % of % is being split', part.shard, rel USING ERRCODE = 'object_not_in_prerequisite_state',
                HINT = 'Call widecol.split_shard() again to finish.';
        END IF;
        PERFORM widecol.shard_ask(part.server, 'SET search_path TO DEFAULT');
        RETURN QUERY SELECT part.shard, part.server, widecol.shard_ask(part.server, format(command, part.remote));
    END LOOP;
    PERFORM widecol.shard_hang_up(true);
EXCEPTION WHEN OTHERS OR query_canceled THEN
    PERFORM widecol.shard_hang_up(false);
    RAISE;
END
$$;
COMMENT ON FUNCTION widecol.on_shards(regclass, text) IS
    'runs a command on each shard of a distributed table, with the shard''s name in place of %s or %L';

CREATE FUNCTION widecol.shard_is_view(server name, remote text) RETURNS boolean
    LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT widecol.shard_ask(server, format('SELECT relkind FROM pg_catalog.pg_class WHERE oid = %L::regclass', remote)) = 'v'
$$;
COMMENT ON FUNCTION widecol.shard_is_view(name, text) IS 'internal: whether a shard is still half of a table being split';
