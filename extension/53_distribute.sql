
-- Scale-out: widecol.distribute(), and what guards the table that it makes.

CREATE FUNCTION widecol.shard_hooks() RETURNS boolean
    LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'widecol_shard_hooks';
COMMENT ON FUNCTION widecol.shard_hooks() IS 'internal: loads the library when a distributed table is planned';

CREATE FUNCTION widecol.shard_inserting() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'widecol_shard_inserting';
COMMENT ON FUNCTION widecol.shard_inserting() IS 'internal: marks a distributed table, and batches COPY into it';

CREATE FUNCTION widecol.shard_altered() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'widecol_shard_altered';
COMMENT ON FUNCTION widecol.shard_altered() IS 'internal: follows an ALTER of a distributed table';

CREATE EVENT TRIGGER widecol_shard_altered ON ddl_command_end WHEN TAG IN ('ALTER TABLE')
    EXECUTE FUNCTION widecol.shard_altered();
ALTER EVENT TRIGGER widecol_shard_altered ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER widecol_shard_altered IS 'keeps the columns of a distributed table those of its shards';

CREATE FUNCTION widecol.shard_check_columns(rel regclass) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    part record;
    missing text;
BEGIN
    FOR part IN SELECT * FROM widecol.shard_parts(rel) LOOP
        SELECT widecol.shard_promises(rel) INTO missing
        EXCEPT SELECT widecol.shard_ask(part.server,
                                        format('SELECT widecol.shard_promises(widecol.shard_base(%L))', part.remote));
        IF FOUND THEN
            RAISE 'shard % of % on server "%" has no %', part.shard, rel, part.server, missing
                USING ERRCODE = 'invalid_table_definition',
                      HINT = 'Make the change on the shards first, with widecol.on_shards().';
        END IF;
    END LOOP;
    PERFORM widecol.shard_hang_up(false);
EXCEPTION WHEN OTHERS OR query_canceled THEN
    PERFORM widecol.shard_hang_up(false);
    RAISE;
END
$$;
COMMENT ON FUNCTION widecol.shard_check_columns(regclass) IS 'internal: an error unless the shards have the table''s columns';

CREATE FUNCTION widecol.shard_check_table(rel regclass) RETURNS void
    LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fault record;
BEGIN
    FOR fault IN
        SELECT 'It is a partition, a child or a parent.' AS detail, 'Detach it first.' AS hint
        FROM pg_inherits WHERE rel IN (inhrelid, inhparent)
        UNION ALL
        SELECT 'It is an index table.', 'Distribute the table that it indexes.'
        FROM widecol.indexes WHERE index_table = rel
        UNION ALL
        SELECT format('With generated column "%s", postgres_fdw could send no UPDATE or DELETE.', attname),
               'Drop the column, or use ALTER COLUMN ... DROP EXPRESSION.'
        FROM pg_attribute WHERE attrelid = rel AND attgenerated <> '' AND NOT attisdropped
        UNION ALL
        SELECT format('With row trigger "%s", postgres_fdw could send no UPDATE or DELETE.', tgname),
               'Drop the trigger, or make it a statement trigger.'
        FROM pg_trigger WHERE tgrelid = rel AND tgtype & 1 <> 0 AND tgtype & 24 <> 0
        UNION ALL
        SELECT format('It is needed by %s.', pg_describe_object(d.classid, d.objid, d.objsubid)),
               'Drop that first, and create it again afterwards.'
        FROM pg_class c JOIN pg_depend d
             ON (d.refclassid, d.refobjid) IN (('pg_class'::regclass, c.oid), ('pg_type'::regclass, c.reltype))
        WHERE c.oid = rel AND d.deptype = 'n'
          AND NOT (d.classid = 'pg_class'::regclass AND d.objsubid = 0)
          AND NOT EXISTS (SELECT FROM pg_depend own
                          WHERE (own.classid, own.objid, own.refclassid) = (d.classid, d.objid, 'pg_class'::regclass)
                            AND own.deptype <> 'n'
                            AND (own.refobjid = rel OR own.refobjid IN (SELECT oid FROM pg_class WHERE relkind = 'v')))
    LOOP
        RAISE 'cannot distribute %', rel
            USING ERRCODE = 'feature_not_supported', DETAIL = fault.detail, HINT = fault.hint;
    END LOOP;
END
$$;
COMMENT ON FUNCTION widecol.shard_check_table(regclass) IS 'internal: an error if distributing would change a table''s meaning';

-- Statements that hand what hangs on a table to the next one of its name.
CREATE FUNCTION widecol.shard_handover_sql(rel regclass) RETURNS text[]
    LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp
    SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3 AS $$
    SELECT ARRAY(
        SELECT format('ALTER TABLE %s OWNER TO %s; COMMENT ON TABLE %1$s IS %3$L', rel, relowner::regrole,
                      obj_description(rel, 'pg_class'))
        FROM pg_class WHERE oid = rel
        UNION ALL
        SELECT format('%s; ALTER TABLE %s %s TRIGGER %I', pg_get_triggerdef(oid), rel,
                      CASE tgenabled WHEN 'D' THEN 'DISABLE' WHEN 'R' THEN 'ENABLE REPLICA'
                                     WHEN 'A' THEN 'ENABLE ALWAYS' ELSE 'ENABLE' END, tgname)
        FROM pg_trigger WHERE tgrelid = rel AND NOT tgisinternal
        UNION ALL
        SELECT CASE WHEN attidentity = '' THEN format('ALTER SEQUENCE %s OWNED BY %s.%I', sequence, rel, attname)
                    ELSE format('SELECT setval(pg_get_serial_sequence(%L, %L), last_value, is_called) FROM %s',
                                rel, attname, sequence) END
        FROM pg_attribute, pg_get_serial_sequence(rel::text, CASE WHEN NOT attisdropped THEN attname END) sequence
        WHERE attrelid = rel AND attnum > 0 AND sequence IS NOT NULL
        UNION ALL
        SELECT format('CREATE OR REPLACE VIEW %s %s AS %s', oid::regclass,
                      'WITH (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(oid))
        FROM pg_class
        WHERE relkind = 'v' AND oid IN (
            SELECT r.ev_class FROM pg_depend d JOIN pg_rewrite r ON (d.classid, d.objid) = ('pg_rewrite'::regclass, r.oid)
            WHERE (d.refclassid, d.refobjid) = ('pg_class'::regclass, rel)))
$$;
COMMENT ON FUNCTION widecol.shard_handover_sql(regclass) IS 'internal: SQL for the owner, triggers, sequences and views';

-- Renames "old", and returns a partitioned table in its place.
CREATE FUNCTION widecol.shard_replace(old regclass, main regclass) RETURNS regclass
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text := old::text;
    key text := (SELECT quote_ident(c.name) || c.collated FROM widecol.shard_columns(main) c
                 WHERE c.name = widecol.shard_key(main));
    spare name := 'widecol_' || replace(gen_random_uuid()::text, '-', '');
    handover text[] := widecol.shard_handover_sql(old);
    command text;
BEGIN
    EXECUTE format('ALTER FOREIGN TABLE %s RENAME TO %I', old, spare);
    EXECUTE format('CREATE TABLE %s (LIKE %s INCLUDING DEFAULTS INCLUDING IDENTITY INCLUDING COMMENTS) '
                   'PARTITION BY RANGE (%s)', name, old, key);
    PERFORM widecol.shard_guard(name::regclass, old <> main);
    FOREACH command IN ARRAY handover LOOP
        EXECUTE command;
    END LOOP;
    PERFORM widecol.shard_copy_grants(old, name::regclass);
    RETURN name::regclass;
END
$$;
COMMENT ON FUNCTION widecol.shard_replace(regclass, regclass) IS 'internal: puts a partitioned table in place of another';

-- A cells_of table asks for privileges on the table beneath too, which its replacement cannot do.
CREATE FUNCTION widecol.shard_trim_grants(cells regclass, main regclass) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item record;
BEGIN
    FOR item IN SELECT * FROM widecol.shard_acl(cells) LOOP
        IF NOT has_table_privilege(item.grantee, main, item.privilege) THEN
            EXECUTE format('REVOKE %s ON %s FROM %I', item.privilege, cells, item.grantee);
        END IF;
    END LOOP;
END
$$;
COMMENT ON FUNCTION widecol.shard_trim_grants(regclass, regclass) IS 'internal: limits a cells table''s grants to its table''s';

-- Without this setting no aggregate reaches a shard.
CREATE FUNCTION widecol.shard_tune() RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    SET enable_partitionwise_aggregate = on;
    IF NOT EXISTS (SELECT FROM pg_db_role_setting JOIN pg_database d ON d.oid = setdatabase
                   WHERE datname = current_database() AND setrole = 0
                     AND 'enable_partitionwise_aggregate=on' = ANY (setconfig)) THEN
        EXECUTE format('ALTER DATABASE %I SET enable_partitionwise_aggregate = on', current_database());
    END IF;
EXCEPTION WHEN insufficient_privilege THEN
    SET enable_partitionwise_aggregate = on;
    EXECUTE format('ALTER ROLE CURRENT_USER IN DATABASE %I SET enable_partitionwise_aggregate = on', current_database());
    RAISE NOTICE 'aggregates run on the shards for your role only'
        USING HINT = 'The owner of the database can use ALTER DATABASE ... SET enable_partitionwise_aggregate = on.';
END
$$;
COMMENT ON FUNCTION widecol.shard_tune() IS 'internal: turns on the settings that a distributed table needs';

CREATE FUNCTION widecol.shard_settle_splits(rel regclass, servers name[], splits text[]) RETURNS text[]
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    keys text[] := ARRAY(SELECT widecol.shard_settle_key(rel, key) FROM unnest(splits) key);
BEGIN
    IF coalesce(cardinality(servers), 0) <> cardinality(keys) + 1 OR array_position(servers, NULL) IS NOT NULL THEN
        RAISE 'wrong number of servers' USING ERRCODE = 'invalid_parameter_value',
            HINT = 'Give one server more than split keys. A server may be named more than once.';
    END IF;
    FOR i IN 2 .. cardinality(keys) LOOP
        IF NOT widecol.shard_compare(rel, keys[i - 1], '<', keys[i]) THEN
            RAISE 'split key "%" does not come after "%"', keys[i], keys[i - 1]
                USING ERRCODE = 'invalid_parameter_value', HINT = 'Give the keys in rising order, each once.';
        END IF;
    END LOOP;
    PERFORM widecol.shard_link(server) FROM unnest(servers) server;
    RETURN keys;
END
$$;
COMMENT ON FUNCTION widecol.shard_settle_splits(regclass, name[], text[]) IS 'internal: checks the arguments of distribute';

-- The shards commit just before the caller can.  If it does not, the next try finds them by their tokens.
CREATE FUNCTION widecol.shard_spread(rel regclass, servers name[], keys text[]) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own record;
    cells regclass[];
    tokens text[] := ARRAY(
        SELECT md5(concat_ws(' ', system_identifier, current_database(), rel::oid)) || '-' || i
        FROM pg_control_system(), generate_series(1, cardinality(servers)) i ORDER BY i);
    names name[];
    old regclass;
    parent regclass;
BEGIN
    SELECT c.relname, n.nspname INTO own FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = rel;
    cells := ARRAY(SELECT ftrelid FROM pg_foreign_table JOIN pg_depend ON (classid, objid) = ('pg_class'::regclass, ftrelid)
                   WHERE (refclassid, refobjid, deptype) = ('pg_class'::regclass, rel, 'n') ORDER BY 1);
    PERFORM widecol.shard_check_table(t) FROM unnest(rel || cells) t;
    PERFORM widecol.shard_hang_up(false);
    FOR i IN 1 .. cardinality(servers) LOOP
        PERFORM widecol.shard_ask(servers[i], 'SELECT 1');
    END LOOP;
    FOR i IN 1 .. cardinality(servers) LOOP
        CONTINUE WHEN array_position(servers, servers[i]) < i;
        PERFORM widecol.shard_enlist(servers[i], own.nspname);
        PERFORM widecol.shard_ask(servers[i], format('SELECT widecol.shard_drop(unnest(%L::text[]))', tokens));
        PERFORM widecol.shard_hang_up(true);
    END LOOP;
    FOR i IN 1 .. cardinality(servers) LOOP
        names[i] := widecol.shard_build(rel, cells, NULL, rel::text, keys[i - 1], keys[i], servers[i], own.nspname,
                                        own.relname || '_' || i, tokens[i]);
    END LOOP;

    PERFORM widecol.shard_trim_grants(t, rel) FROM unnest(cells) t;
    FOREACH old IN ARRAY rel || cells LOOP
        parent := widecol.shard_replace(old, rel);
        FOR i IN 1 .. cardinality(servers) LOOP
            PERFORM widecol.shard_attach(
                parent, keys[i - 1], keys[i], servers[i], own.nspname,
                (names[i] || CASE WHEN old = rel THEN '' ELSE '_cells' END)::name,
                widecol.shard_ask(servers[i], format('SELECT count(*) FROM %I.%I', own.nspname, names[i]))::bigint);
        END LOOP;
    END LOOP;
    EXECUTE 'DROP FOREIGN TABLE ' || array_to_string(cells || rel, ', ');
    PERFORM widecol.shard_hang_up(true);
EXCEPTION WHEN OTHERS OR query_canceled THEN
    PERFORM widecol.shard_hang_up(false);
    RAISE;
END
$$;
COMMENT ON FUNCTION widecol.shard_spread(regclass, name[], text[]) IS 'internal: the work of distribute';

CREATE FUNCTION widecol.distribute(rel regclass, servers name[], splits text[]) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF rel IS NULL THEN
        RAISE 'table must not be null' USING ERRCODE = 'null_value_not_allowed';
    END IF;
    -- An older snapshot would miss the latest grants, indexes and constraints.
    IF current_setting('transaction_isolation') IN ('repeatable read', 'serializable') THEN
        RAISE 'cannot distribute % at this isolation level', rel USING ERRCODE = 'invalid_transaction_state',
            HINT = 'Call it after BEGIN ISOLATION LEVEL READ COMMITTED.';
    END IF;
    PERFORM widecol.shard_lock(rel, false);
    IF EXISTS (SELECT FROM widecol.shard_ranges(rel)) THEN
        RAISE '% is distributed already', rel USING ERRCODE = 'wrong_object_type',
            HINT = 'Use widecol.move_shard() and widecol.split_shard().';
    END IF;
    splits := widecol.shard_settle_splits(rel, servers, splits);
    IF current_setting('is_superuser')::boolean AND NOT EXISTS (SELECT FROM pg_extension WHERE extname = 'dblink') THEN
        EXECUTE format('CREATE EXTENSION dblink SCHEMA %s',
                       (SELECT extnamespace::regnamespace FROM pg_extension WHERE extname = 'postgres_fdw'));
    END IF;
    PERFORM widecol.shard_tune();
    PERFORM widecol.shard_spread(rel, ARRAY(SELECT unnest(servers)), splits);
END
$$;
COMMENT ON FUNCTION widecol.distribute(regclass, name[], text[]) IS
    'spreads a table over postgres_fdw servers, by ranges of its first rowkey column';
