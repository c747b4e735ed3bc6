
-- Scale-out: moves and splits.  Each step below is one transaction of a worker, and leaves the table whole.

-- A token is listed before its relation exists, and taken out by the transaction that starts to use it.  That
-- transaction also lists the relation that it stops using.  So what is listed can be dropped at any time.
CREATE TABLE widecol.shard_leftovers (
    token text PRIMARY KEY,
    table_name regclass NOT NULL,
    server name NOT NULL
);
ALTER TABLE widecol.shard_leftovers ENABLE ROW LEVEL SECURITY;
CREATE POLICY owners ON widecol.shard_leftovers
    USING (pg_has_role((SELECT relowner FROM pg_class WHERE oid = table_name), 'USAGE'));
GRANT SELECT, INSERT, DELETE ON widecol.shard_leftovers TO PUBLIC;
COMMENT ON TABLE widecol.shard_leftovers IS 'internal: copies of shards that are not in use, and wait to be dropped';

CREATE FUNCTION widecol.shard_run(rel regclass, shard integer, key text, server name) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'widecol_shard_run';
COMMENT ON FUNCTION widecol.shard_run(regclass, integer, text, name) IS 'internal: has a worker move or split a shard';

CREATE FUNCTION widecol.shard_await(partition regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'widecol_shard_await';
COMMENT ON FUNCTION widecol.shard_await(regclass) IS 'internal: waits for the transactions that use a partition';

CREATE FUNCTION widecol.shard_reserve(rel regclass, server name, token text) RETURNS void
    LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO widecol.shard_leftovers VALUES (token, rel, server)
$$;
COMMENT ON FUNCTION widecol.shard_reserve(regclass, name, text) IS 'internal: lists a token as left over';

CREATE FUNCTION widecol.shard_retire(rel regclass, server name, remote text, cells text) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    token text := gen_random_uuid();
BEGIN
    PERFORM widecol.shard_ask(server, format('SELECT widecol.shard_mark(%L, %L)', remote, token));
    IF widecol.shard_is_view(server, remote) THEN
        PERFORM widecol.shard_ask(server, format('SELECT widecol.shard_mark(to_regclass(%L), %L)', cells, token));
    END IF;
    PERFORM widecol.shard_reserve(rel, server, token);
END
$$;
COMMENT ON FUNCTION widecol.shard_retire(regclass, name, text, text) IS 'internal: lists a shard''s old place as left over';

-- A table can go only after the views on it, hence the second pass.
CREATE FUNCTION widecol.shard_sweep(rel regclass, complain boolean) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    leftover record;
    dropped boolean;
BEGIN
    FOR pass IN 1 .. 2 LOOP
        FOR leftover IN SELECT * FROM widecol.shard_leftovers WHERE table_name = rel LOOP
            BEGIN
                dropped := true;
                IF EXISTS (SELECT FROM pg_foreign_server WHERE srvname = leftover.server) THEN
                    dropped := widecol.shard_ask(leftover.server, format('SELECT widecol.shard_drop(%L)', leftover.token));
                    PERFORM widecol.shard_hang_up(true);
                END IF;
                IF dropped THEN
                    DELETE FROM widecol.shard_leftovers WHERE token = leftover.token;
                ELSIF pass = 2 AND complain THEN
                    RAISE 'A view on that server depends on it.';
                END IF;
            EXCEPTION WHEN OTHERS THEN
                PERFORM widecol.shard_hang_up(false);
                IF pass = 2 AND complain THEN
                    RAISE WARNING 'an unused copy of a shard of % is left on server "%"', rel, leftover.server
                        USING DETAIL = SQLERRM, HINT = 'Call the function again to drop it.';
                END IF;
            END;
        END LOOP;
    END LOOP;
END
$$;
COMMENT ON FUNCTION widecol.shard_sweep(regclass, boolean) IS 'internal: drops what is left over';

CREATE FUNCTION widecol.shard_switch(rel regclass, number integer, server name, token text) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part record;
    cells regclass[];
    name name;
    rows bigint;
BEGIN
    SELECT * INTO STRICT part FROM widecol.shard_parts(rel) WHERE shard = number;
    cells := widecol.shard_cells(part.partition);
    PERFORM widecol.shard_lock(t, false) FROM unnest(part.partition || cells) t;
    name := widecol.shard_build(
        rel, cells, part.server, widecol.shard_ask(part.server, format('SELECT widecol.shard_base(%L)', part.remote)),
        part.start_key, part.end_key, server, part.schema, part.name, token);
    rows := widecol.shard_ask(server, format('SELECT count(*) FROM %I.%I', part.schema, name));
    PERFORM widecol.shard_retire(rel, part.server, part.remote, format('%I.%I', part.schema, part.name || '_cells'));
    PERFORM widecol.shard_hang_up(true);

    PERFORM widecol.shard_point(part.partition, server, name, rows);
    PERFORM widecol.shard_point(t, server, (name || '_cells')::name, rows) FROM unnest(cells) t;
    DELETE FROM widecol.shard_leftovers l WHERE l.token = shard_switch.token;
END
$$;
COMMENT ON FUNCTION widecol.shard_switch(regclass, integer, name, text) IS
    'internal: copies a shard while its writers wait, and points its partition at the copy';

-- Returns the name of a view of part of a shard's table.
CREATE FUNCTION widecol.shard_view(
    rel regclass, number integer, start_key text, end_key text, wanted text, token text) RETURNS name
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part record;
    name name;
    suffix text;
    view text;
BEGIN
    SELECT * INTO STRICT part FROM widecol.shard_parts(rel) WHERE shard = number;
    name := widecol.shard_ask(part.server, format('SELECT widecol.shard_free_name(%L, %L)', part.schema, wanted));
    FOREACH suffix IN ARRAY ARRAY['', '_cells'] LOOP
        EXIT WHEN suffix <> '' AND widecol.shard_cells(part.partition) = '{}';
        view := format('%I.%I', part.schema, name || suffix);
        PERFORM widecol.shard_ask(part.server, format(
            'CREATE VIEW %s AS SELECT * FROM %s WHERE %s WITH CHECK OPTION; SELECT widecol.shard_mark(%1$L, %4$L)', view,
            widecol.shard_ask(part.server, format('SELECT widecol.shard_base(%L)',
                                                  format('%I.%I', part.schema, part.name || suffix))),
            widecol.shard_range_sql(rel, start_key, end_key), token));
    END LOOP;
    PERFORM widecol.shard_share(rel, part.server, part.remote, part.server, part.schema, name);
    RETURN name;
END
$$;
COMMENT ON FUNCTION widecol.shard_view(regclass, integer, text, text, text, text) IS 'internal: a view of half a shard';

-- Whoever queues behind the request waits only for a moment.
CREATE FUNCTION widecol.shard_lock_gently(tables regclass[]) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp SET lock_timeout = '100ms' AS $$
BEGIN
    LOOP
        BEGIN
            PERFORM widecol.shard_lock(t, true) FROM unnest(tables) t;
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.5);
        END;
    END LOOP;
END
$$;
COMMENT ON FUNCTION widecol.shard_lock_gently(regclass[]) IS 'internal: keeps everyone out of some tables';

-- New bounds need the whole table locked, which writers that wait for a copy would never allow.  So a split
-- changes them first, over two views of the old table, and then moves each half as a shard of its own.
CREATE FUNCTION widecol.shard_divide(rel regclass, number integer, key text, lower_token text, upper_token text)
    RETURNS void LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part record;
    partitions regclass[];
    parents regclass[];
    lower name;
    upper name;
    suffix text;
BEGIN
    SELECT * INTO STRICT part FROM widecol.shard_parts(rel) WHERE shard = number;
    partitions := part.partition || widecol.shard_cells(part.partition);
    parents := ARRAY(SELECT inhparent FROM unnest(partitions) WITH ORDINALITY p (oid, i)
                     JOIN pg_inherits ON inhrelid = p.oid ORDER BY i);
    lower := widecol.shard_view(rel, number, part.start_key, key, part.name, lower_token);
    upper := widecol.shard_view(rel, number, key, part.end_key, part.name, upper_token);
    PERFORM widecol.shard_retire(rel, part.server, part.remote, format('%I.%I', part.schema, part.name || '_cells'));
    PERFORM widecol.shard_hang_up(true);

    PERFORM widecol.shard_lock_gently(parents || partitions);
    FOR i IN 1 .. cardinality(partitions) LOOP
        suffix := CASE WHEN i > 1 THEN '_cells' ELSE '' END;
        EXECUTE format('ALTER TABLE %s DETACH PARTITION %s; ALTER TABLE %1$s ATTACH PARTITION %2$s %3$s',
                       parents[i], partitions[i], widecol.shard_bounds_sql(part.start_key, key));
        PERFORM widecol.shard_point(partitions[i], part.server, (lower || suffix)::name, 0);
        PERFORM widecol.shard_attach(parents[i], key, part.end_key, part.server, part.schema, (upper || suffix)::name, 0);
    END LOOP;
    DELETE FROM widecol.shard_leftovers WHERE token IN (lower_token, upper_token);
END
$$;
COMMENT ON FUNCTION widecol.shard_divide(regclass, integer, text, text, text) IS 'internal: makes two shards of one';

CREATE FUNCTION widecol.shard_move_steps(rel regclass, number integer, server name) RETURNS SETOF text
    LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT unnest(ARRAY[
        format('SELECT widecol.shard_reserve(%L, %L, %L)', rel::oid, server, token),
        format('SELECT widecol.shard_switch(%L, %s, %L, %L)', rel::oid, number, server, token),
        format('SELECT widecol.shard_await(unnest(partition || widecol.shard_cells(partition))) '
               'FROM widecol.shard_parts(%L) WHERE shard = %s', rel::oid, number)])
    FROM gen_random_uuid() token
$$;
COMMENT ON FUNCTION widecol.shard_move_steps(regclass, integer, name) IS 'internal: the steps of one move';

CREATE FUNCTION widecol.shard_split_steps(rel regclass, key text, server name) RETURNS SETOF text
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part record;
    tokens text[] := ARRAY[gen_random_uuid(), gen_random_uuid()];
BEGIN
    SELECT * INTO STRICT part FROM widecol.shard_parts(rel)
    WHERE start_key IS NULL OR widecol.shard_compare(rel, start_key, '<', key) ORDER BY shard DESC LIMIT 1;
    IF widecol.shard_compare(rel, part.end_key, '=', key) THEN
        RETURN QUERY SELECT widecol.shard_plan(rel, part.shard + 1, NULL, server);
        RETURN QUERY SELECT widecol.shard_plan(rel, part.shard, NULL, part.server);
        RETURN;
    END IF;
    PERFORM widecol.shard_enlist(server, part.schema);
    RETURN QUERY SELECT format('SELECT widecol.shard_reserve(%L, %L, unnest(%L::text[]))', rel::oid, part.server, tokens);
    RETURN NEXT format('SELECT widecol.shard_divide(%L, %s, %L, %L, %L)', rel::oid, part.shard, key, tokens[1], tokens[2]);
    RETURN QUERY SELECT widecol.shard_move_steps(rel, part.shard + 1, server);
    RETURN QUERY SELECT widecol.shard_move_steps(rel, part.shard, part.server);
END
$$;
COMMENT ON FUNCTION widecol.shard_split_steps(regclass, text, name) IS 'internal: the steps that a split still needs';

CREATE FUNCTION widecol.shard_plan(rel regclass, number integer, key text, server name) RETURNS SETOF text
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part record;
BEGIN
    PERFORM widecol.shard_require(rel);
    IF EXISTS (SELECT FROM pg_trigger WHERE tgrelid = rel AND tgname = 'widecol_distributed' AND tgnargs > 0) THEN
        RAISE '% shows the cells of another table', rel USING ERRCODE = 'wrong_object_type',
            HINT = 'Move the shards of that table; these follow.';
    END IF;
    IF key IS NOT NULL THEN
        RETURN QUERY SELECT widecol.shard_split_steps(rel, key, server);
        RETURN;
    END IF;
    SELECT * INTO part FROM widecol.shard_parts(rel) WHERE shard = number;
    IF NOT FOUND THEN
        RAISE '% has no shard %', rel, number USING ERRCODE = 'undefined_object',
            HINT = 'The view widecol.shards lists them.';
    END IF;
    IF part.server <> server OR widecol.shard_is_view(part.server, part.remote) THEN
        PERFORM widecol.shard_enlist(server, part.schema);
        RETURN QUERY SELECT widecol.shard_move_steps(rel, number, server);
    END IF;
    PERFORM widecol.shard_hang_up(false);
END
$$;
COMMENT ON FUNCTION widecol.shard_plan(regclass, integer, text, name) IS 'internal: the steps that a move or split still needs';

CREATE FUNCTION widecol.move_shard(rel regclass, shard integer, server name) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM widecol.shard_run(rel, shard, NULL, server);
END
$$;
COMMENT ON FUNCTION widecol.move_shard(regclass, integer, name) IS 'moves a shard to another server';

CREATE FUNCTION widecol.split_shard(rel regclass, key text, server name) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM widecol.shard_require(rel);
    PERFORM widecol.shard_run(rel, 0, widecol.shard_settle_key(rel, key), server);
END
$$;
COMMENT ON FUNCTION widecol.split_shard(regclass, text, name) IS
    'splits a shard at a value of the first rowkey column, and moves the upper part to a server';
