
-- Scale-out: how the coordinator builds a shard and points a partition at it.

CREATE FUNCTION widecol.shard_lock(rel regclass, readers_too boolean) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'widecol_shard_lock';
COMMENT ON FUNCTION widecol.shard_lock(regclass, boolean) IS 'internal: keeps writers, or everyone, out of a table';

CREATE FUNCTION widecol.shard_point(partition regclass, server name, name name, rows bigint) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'widecol_shard_point';
COMMENT ON FUNCTION widecol.shard_point(regclass, name, name, bigint) IS 'internal: points a partition at a shard';

CREATE FUNCTION widecol.shard_key(rel regclass) RETURNS name
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'widecol_shard_key';
COMMENT ON FUNCTION widecol.shard_key(regclass) IS 'internal: the first rowkey column of a table, distributed or not';

-- It reads as the caller's settings say, and the result reads the same under all.
CREATE FUNCTION widecol.shard_settle_key(rel regclass, key text) RETURNS text
    LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF key IS NULL THEN
        RAISE 'a split key must not be null' USING ERRCODE = 'null_value_not_allowed';
    END IF;
    RETURN widecol.shard_ask(NULL, format('SELECT to_json(%L::%s) #>> ''{}''', key, type))
    FROM widecol.shard_columns(rel) WHERE name = widecol.shard_key(rel);
END
$$;
COMMENT ON FUNCTION widecol.shard_settle_key(regclass, text) IS 'internal: a value of the first rowkey column';

CREATE FUNCTION widecol.shard_compare(rel regclass, a text, operator text, b text) RETURNS boolean
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT widecol.shard_ask(NULL, format('SELECT %L::%s%s %s %L', a, type, collated, operator, b))::boolean
    FROM widecol.shard_columns(rel) WHERE name = widecol.shard_key(rel)
$$;
COMMENT ON FUNCTION widecol.shard_compare(regclass, text, text, text) IS 'internal: compares two such values';

CREATE FUNCTION widecol.shard_range_sql(rel regclass, start_key text, end_key text) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(nullif(concat_ws(' AND ', key || ' >= ' || quote_literal(start_key),
                                     key || ' < ' || quote_literal(end_key)), ''), 'true')
    FROM quote_ident(widecol.shard_key(rel)) key
$$;
COMMENT ON FUNCTION widecol.shard_range_sql(regclass, text, text) IS 'internal: a shard''s key range as a condition';

CREATE FUNCTION widecol.shard_bounds_sql(start_key text, end_key text) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('FOR VALUES FROM (%s) TO (%s)', coalesce(quote_literal(start_key), 'MINVALUE'),
                  coalesce(quote_literal(end_key), 'MAXVALUE'))
$$;
COMMENT ON FUNCTION widecol.shard_bounds_sql(text, text) IS 'internal: a shard''s key range as partition bounds';

-- postgres_fdw sends comparisons of text to the shard, which must answer as the coordinator would.
CREATE FUNCTION widecol.shard_enlist(server name, schema name) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    locale text;
BEGIN
    PERFORM widecol.shard_ask(server, 'CREATE EXTENSION IF NOT EXISTS widecol_fdw');
    locale := widecol.shard_ask(server, 'SELECT widecol.shard_locale()');
    IF locale <> widecol.shard_locale() THEN
        RAISE 'the database on server "%" has another encoding or locale', server
            USING ERRCODE = 'collation_mismatch',
                  DETAIL = format('It has %s. This one has %s.', locale, widecol.shard_locale()),
                  HINT = 'Create a database there with the encoding and locale of this one.';
    END IF;
    PERFORM widecol.shard_ask(server, format('SELECT widecol.shard_prepare(%L)', schema));
    PERFORM widecol.shard_hang_up(true);
END
$$;
COMMENT ON FUNCTION widecol.shard_enlist(name, name) IS 'internal: checks a server and readies it for shards';

-- The role that a user is mapped to gets what that user may do; the one for PUBLIC stands in for everybody.
-- postgres_fdw names all columns in an INSERT.  The caller may be unable to see other users' mappings, so a shard
-- also gets the grants of the one that it is made from.
CREATE FUNCTION widecol.shard_share(rel regclass, origin name, source text, server name, schema name, name name)
    RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM widecol.shard_ask(server, format('SELECT widecol.shard_grant(%L, %L, %L, %L, %L)', schema, name,
                                             o.option_value, privilege, c.attname))
    FROM pg_user_mappings m, pg_options_to_table(m.umoptions) o,
         unnest('{SELECT, INSERT, UPDATE, DELETE, TRUNCATE}'::text[]) privilege,
         (SELECT NULL UNION ALL SELECT own.name FROM widecol.shard_columns(rel) own) c (attname)
    WHERE m.srvname = server AND o.option_name = 'user'
      AND CASE WHEN m.umuser = 0 OR has_table_privilege(m.umuser, rel, privilege) THEN c.attname IS NULL
               WHEN privilege = 'INSERT' THEN c.attname IS NULL AND has_any_column_privilege(m.umuser, rel, privilege)
               WHEN privilege IN ('SELECT', 'UPDATE') THEN has_column_privilege(m.umuser, rel, c.attname, privilege) END;
    IF origin IS NOT NULL THEN
        PERFORM widecol.shard_ask(server, command)
        FROM widecol.shard_ask(origin, format('SELECT widecol.shard_grant_sql(%L, %L, %L)', source, schema, name)) command;
    END IF;
END
$$;
COMMENT ON FUNCTION widecol.shard_share(regclass, name, text, name, name, name) IS
    'internal: passes a table''s grants on to a shard';

-- "source" is a table on the server "origin", or with NULL on this one.  Returns the new table's name.
CREATE FUNCTION widecol.shard_build(
    rel regclass, cells regclass[], origin name, source text, start_key text, end_key text,
    server name, schema name, wanted text, token text) RETURNS name
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name name := widecol.shard_ask(server, format('SELECT widecol.shard_free_name(%L, %L)', schema, wanted));
    remote text := format('%I.%I', schema, name);
    store name := widecol.shard_ask(server, 'SELECT widecol.shard_plain_server()');
    command text;
    page text;
    resume text;
BEGIN
    command := widecol.shard_ask(origin, format('SELECT widecol.shard_table_sql(%L, %L, %L)', source, remote, store));
    PERFORM widecol.shard_ask(server, format(
        '%s ALTER FOREIGN TABLE %s ADD CONSTRAINT widecol_shard_range CHECK (%s); SELECT widecol.shard_mark(%2$L, %4$L)',
        command, remote, widecol.shard_range_sql(rel, start_key, end_key), token));
    LOOP
        page := widecol.shard_ask(origin, format('SELECT widecol.shard_export(%L, %L, %L, %L)',
                                                 source, start_key, end_key, resume));
        resume := widecol.shard_ask(server, format('SELECT widecol.shard_import(%L, %L)', remote, page));
        EXIT WHEN resume IS NULL;
    END LOOP;
    command := widecol.shard_ask(origin, format('SELECT widecol.shard_stand_in_sql(%L, %L, false)', source, remote));
    PERFORM widecol.shard_ask(server, command) WHERE command <> '';
    FOR command IN SELECT widecol.shard_ask(origin, format('SELECT widecol.shard_index_sql(%L, %L)', source, remote)) LOOP
        PERFORM widecol.shard_ask(server, command);
    END LOOP;
    PERFORM widecol.shard_ask(server, format(
        'SELECT widecol.flush(%1$L); SELECT widecol.shard_seal(%1$L); '
        'SELECT widecol.shard_seal(index_table) FROM widecol.indexes WHERE table_name = %1$L::regclass', remote));
    IF cells <> '{}' THEN
        PERFORM widecol.shard_ask(server, format('CREATE FOREIGN TABLE %I.%I (%s) SERVER %I OPTIONS (cells_of %L)',
                                                 schema, name || '_cells', widecol.shard_column_list(cells[1]), store,
                                                 remote));
    END IF;
    PERFORM widecol.shard_share(rel, origin, source, server, schema, name);
    RETURN name;
END
$$;
COMMENT ON FUNCTION widecol.shard_build(regclass, regclass[], name, text, text, text, name, name, text, text) IS
    'internal: copies a key range to a new table on a server';

-- With NULL for "model" it only takes away what default privileges gave.
CREATE FUNCTION widecol.shard_copy_grants(model regclass, rel regclass) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    item record;
BEGIN
    FOR item IN SELECT DISTINCT a.grantee FROM pg_class c, aclexplode(c.relacl) a
                WHERE c.oid = rel AND a.grantee <> c.relowner LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', rel, coalesce(nullif(item.grantee, 0)::regrole::text, 'PUBLIC'));
    END LOOP;
    FOR item IN SELECT * FROM widecol.shard_acl(model) LOOP
        EXECUTE format('GRANT %s %s ON %s TO %I %s', item.privilege, '(' || quote_ident(item.column) || ')', rel,
                       item.grantee, CASE WHEN item.grantable THEN 'WITH GRANT OPTION' END);
    END LOOP;
END
$$;
COMMENT ON FUNCTION widecol.shard_copy_grants(regclass, regclass) IS 'internal: gives a table the grants of another';

-- See fdw/shard_hooks.c.  The trigger of a cells table has an argument.
CREATE FUNCTION widecol.shard_guard(rel regclass, cells boolean) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own record;
    name name := 'widecol_' || replace(gen_random_uuid()::text, '-', '');
BEGIN
    SELECT relnamespace::regnamespace AS schema, relkind INTO own FROM pg_class WHERE oid = rel;
    EXECUTE format('CREATE STATISTICS %s.%I ON (widecol.shard_hooks()) FROM %s', own.schema, name, rel);
    EXECUTE format('CREATE TRIGGER widecol_distributed BEFORE INSERT %s ON %s EXECUTE FUNCTION widecol.shard_inserting(%s)',
                   CASE own.relkind WHEN 'p' THEN 'OR TRUNCATE' END, rel, CASE WHEN cells THEN 'cells' END);
END
$$;
COMMENT ON FUNCTION widecol.shard_guard(regclass, boolean) IS 'internal: marks a distributed table or a partition of one';

CREATE FUNCTION widecol.shard_follow_owner(rel regclass) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := (SELECT relowner FROM pg_class WHERE oid = rel);
    tables oid[] := ARRAY(SELECT partition FROM widecol.shard_ranges(rel)) || rel;
    object text;
BEGIN
    FOR object IN
        SELECT 'FOREIGN TABLE ' || oid::regclass FROM pg_class WHERE oid = ANY (tables) AND relkind = 'f' AND relowner <> owner
        UNION ALL
        SELECT format('STATISTICS %s.%I', stxnamespace::regnamespace, stxname) FROM pg_statistic_ext
        WHERE stxrelid = ANY (tables) AND stxname ^@ 'widecol_' AND stxowner <> owner
    LOOP
        EXECUTE format('ALTER %s OWNER TO %s', object, owner);
    END LOOP;
END
$$;
COMMENT ON FUNCTION widecol.shard_follow_owner(regclass) IS 'internal: gives the parts of a distributed table to its owner';

CREATE FUNCTION widecol.shard_attach(
    parent regclass, start_key text, end_key text, server name, schema name, name name, rows bigint) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    own record;
    partition text;
BEGIN
    SELECT c.relname, n.nspname INTO own
    FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace WHERE c.oid = parent;
    partition := format('%I.%I', own.nspname, widecol.shard_free_name(
        own.nspname, own.relname || '_shard' || (SELECT count(*) + 1 FROM pg_inherits WHERE inhparent = parent)));
    EXECUTE format('CREATE FOREIGN TABLE %s PARTITION OF %s %s SERVER %I OPTIONS (schema_name %L, table_name %L, '
                   'batch_size ''1000'', fetch_size ''1000'', async_capable ''true'', use_remote_estimate ''false'')',
                   partition, parent, widecol.shard_bounds_sql(start_key, end_key), server, schema, name);
    PERFORM widecol.shard_guard(partition::regclass, false);
    PERFORM widecol.shard_follow_owner(parent);
    PERFORM widecol.shard_copy_grants(NULL, partition::regclass);
    PERFORM widecol.shard_point(partition::regclass, server, name, shard_attach.rows);
END
$$;
COMMENT ON FUNCTION widecol.shard_attach(regclass, text, text, name, name, name, bigint) IS
    'internal: adds the partition for a shard';
