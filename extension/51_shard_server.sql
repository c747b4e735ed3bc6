
-- Scale-out: what runs on the server that holds a table's rows, or is about to.

CREATE FUNCTION widecol.shard_export(rel regclass, start_key text, end_key text, resume bytea) RETURNS bytea
    LANGUAGE c AS 'MODULE_PATHNAME', 'widecol_shard_export';
COMMENT ON FUNCTION widecol.shard_export(regclass, text, text, bytea) IS
    'internal: a page of rows, with all their versions';

CREATE FUNCTION widecol.shard_import(rel regclass, page bytea) RETURNS bytea
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'widecol_shard_import';
COMMENT ON FUNCTION widecol.shard_import(regclass, bytea) IS 'internal: writes a page of rows to a new table';

CREATE FUNCTION widecol.shard_seal(rel regclass) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'widecol_shard_seal';
COMMENT ON FUNCTION widecol.shard_seal(regclass) IS 'internal: shows the rows of a new table to every snapshot';

CREATE FUNCTION widecol.shard_base(rel regclass) RETURNS regclass
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce((SELECT min(d.refobjid)
                     FROM pg_rewrite r JOIN pg_depend d ON (d.classid, d.objid) = ('pg_rewrite'::regclass, r.oid)
                     WHERE r.ev_class = rel AND d.refclassid = 'pg_class'::regclass AND d.refobjid <> rel), rel)
$$;
COMMENT ON FUNCTION widecol.shard_base(regclass) IS 'internal: a shard''s table, which during a split is behind a view';

-- With room for a suffix, "_cells" and those of the shadow tables.
CREATE FUNCTION widecol.shard_free_name(schema name, wanted text) RETURNS name
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stem text := regexp_replace(wanted, '_x[0-9a-f]{6}$', '');
BEGIN
    WHILE octet_length(stem) > 40 LOOP
        stem := left(stem, -1);
    END LOOP;
    WHILE octet_length(wanted) > 48 OR to_regclass(format('%I.%I', schema, wanted)) IS NOT NULL
          OR to_regclass(format('%I.%I', schema, wanted || '_cells')) IS NOT NULL LOOP
        wanted := stem || '_x' || left(gen_random_uuid()::text, 6);
    END LOOP;
    RETURN wanted;
END
$$;
COMMENT ON FUNCTION widecol.shard_free_name(name, text) IS 'internal: the wanted name, or one like it that is free';

-- The options of a server are defaults for new tables, and a ttl among them would expire a shard's rows.
CREATE FUNCTION widecol.shard_plain_server() RETURNS name
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT s.srvname FROM pg_foreign_server s JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw
    WHERE w.fdwname = 'widecol_fdw' AND s.srvoptions IS NULL AND has_server_privilege(s.oid, 'USAGE')
    ORDER BY s.oid LIMIT 1
$$;
COMMENT ON FUNCTION widecol.shard_plain_server() IS 'internal: a widecol server that has no options';

CREATE FUNCTION widecol.shard_prepare(schema name) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF to_regnamespace(quote_ident(schema)) IS NULL THEN
        EXECUTE format('CREATE SCHEMA %I', schema);
    END IF;
    IF widecol.shard_plain_server() IS NULL THEN
        EXECUTE format('CREATE SERVER %I FOREIGN DATA WRAPPER widecol_fdw', 'widecol_shards_of_' || current_user);
    END IF;
END
$$;
COMMENT ON FUNCTION widecol.shard_prepare(name) IS 'internal: creates the schema and server that a shard needs';

CREATE FUNCTION widecol.shard_locale() RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT concat_ws(', ', pg_encoding_to_char(d.encoding), 'collate ' || d.datcollate, 'ctype ' || d.datctype,
                     'provider ' || nullif(d.datlocprovider::text, 'c'), to_jsonb(d) ->> 'daticulocale',
                     to_jsonb(d) ->> 'datlocale', to_jsonb(d) ->> 'daticurules')
    FROM pg_database d WHERE d.datname = current_database()
$$;
COMMENT ON FUNCTION widecol.shard_locale() IS 'internal: the encoding and locale of this database';

CREATE FUNCTION widecol.shard_options(options text[]) RETURNS text
    LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(' OPTIONS (' || string_agg(format('%I %L', option_name, option_value), ', ') || ')', '')
    FROM pg_options_to_table(options) WHERE option_name NOT IN ('store', 'layout')
$$;
COMMENT ON FUNCTION widecol.shard_options(text[]) IS 'internal: an OPTIONS clause';

CREATE FUNCTION widecol.shard_columns(
    rel regclass, OUT number smallint, OUT name name, OUT type text, OUT options text, OUT collated text,
    OUT required boolean)
    RETURNS SETOF record LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT attnum, attname, format_type(atttypid, atttypmod), widecol.shard_options(attfdwoptions),
           coalesce(' COLLATE ' || nullif(attcollation, 0)::regcollation, ''), attnotnull
    FROM pg_attribute WHERE attrelid = rel AND attnum > 0 AND NOT attisdropped
$$;
COMMENT ON FUNCTION widecol.shard_columns(regclass) IS 'internal: the columns of a table, as SQL';

CREATE FUNCTION widecol.shard_column_list(rel regclass) RETURNS text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT string_agg(format('%I %s%s%s%s', name, type, options, collated, CASE WHEN required THEN ' NOT NULL' END),
                      ', ' ORDER BY number)
    FROM widecol.shard_columns(rel)
$$;
COMMENT ON FUNCTION widecol.shard_column_list(regclass) IS 'internal: the column list of a CREATE FOREIGN TABLE';

-- All that the coordinator takes on trust from a foreign table.
CREATE FUNCTION widecol.shard_promises(rel regclass) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp SET datestyle = ISO SET timezone = 'UTC' AS $$
    SELECT format('column %I %s%s', name, type, collated) FROM widecol.shard_columns(rel)
    UNION ALL
    SELECT format('NOT NULL on column %I', name) FROM widecol.shard_columns(rel) WHERE required
    UNION ALL
    SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = rel AND contype = 'c'
$$;
COMMENT ON FUNCTION widecol.shard_promises(regclass) IS 'internal: the columns and constraints of a table';

CREATE FUNCTION widecol.shard_stand_ins(rel regclass, OUT ttl bigint, OUT min_versions integer) RETURNS SETOF record
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'widecol_shard_stand_ins';
COMMENT ON FUNCTION widecol.shard_stand_ins(regclass) IS 'internal: the dropped columns that have lifetimes of their own';

CREATE FUNCTION widecol.shard_stand_in_sql(rel regclass, copy text, adding boolean) RETURNS text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(string_agg(format(
        CASE WHEN adding THEN 'ALTER FOREIGN TABLE %s ADD %I integer OPTIONS (family ''%2$s''), OPTIONS (ADD "%2$s.ttl" %3$L, '
                              'ADD "%2$s.min_versions" %4$L, ADD "%2$s.versions" %5$L);'
             ELSE 'ALTER FOREIGN TABLE %s DROP %I;' END,
        copy, 'widecol_dropped_' || number, coalesce(ttl || ' microseconds', 'forever'), min_versions,
        greatest(min_versions, 1)), '' ORDER BY number), '')
    FROM widecol.shard_stand_ins(rel) WITH ORDINALITY s (ttl, min_versions, number)
$$;
COMMENT ON FUNCTION widecol.shard_stand_in_sql(regclass, text, boolean) IS
    'internal: SQL that adds to a copy, or drops, the columns that stand in for those';

CREATE FUNCTION widecol.shard_table_sql(rel regclass, copy text, server name) RETURNS text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp
    SET datestyle = ISO SET intervalstyle = postgres SET extra_float_digits = 3 AS $$
    SELECT format('CREATE FOREIGN TABLE %s (%s) SERVER %I%s;', copy, widecol.shard_column_list(rel), server,
                  widecol.shard_options(ftoptions))
           || (SELECT coalesce(string_agg(format('ALTER FOREIGN TABLE %s ADD CONSTRAINT %I %s;', copy, conname,
                                                 pg_get_constraintdef(oid)), ''), '')
               FROM pg_constraint WHERE conrelid = rel AND contype = 'c' AND conname <> 'widecol_shard_range')
           || widecol.shard_stand_in_sql(rel, copy, true)
    FROM pg_foreign_table WHERE ftrelid = rel
$$;
COMMENT ON FUNCTION widecol.shard_table_sql(regclass, text, name) IS 'internal: SQL that creates an empty copy of a table';

CREATE FUNCTION widecol.shard_index_sql(rel regclass, copy text) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT widecol.create_index(%L, %L, %L, %L)', copy, name, columns, include)
    FROM widecol.indexes WHERE table_name = rel
$$;
COMMENT ON FUNCTION widecol.shard_index_sql(regclass, text) IS 'internal: SQL that gives a copy the indexes of a table';

-- A token in its comment is all that lets a relation be dropped as left over, so no name can be mistaken.
CREATE FUNCTION widecol.shard_mark(rel regclass, token text) RETURNS void
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended(token, 0));
    EXECUTE format('COMMENT ON %s %s IS %L',
                   (SELECT CASE relkind WHEN 'v' THEN 'VIEW' ELSE 'FOREIGN TABLE' END FROM pg_class WHERE oid = rel),
                   rel, 'widecol shard ' || token);
END
$$;
COMMENT ON FUNCTION widecol.shard_mark(regclass, text) IS 'internal: puts a token in the comment of a shard';

-- The lock waits for a COMMIT that a killed coordinator had already sent.
CREATE FUNCTION widecol.shard_drop(token text) RETURNS boolean
    LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    marked record;
BEGIN
    PERFORM pg_advisory_xact_lock(hashtextextended(token, 0));
    FOR marked IN
        SELECT c.oid::regclass AS rel, c.relkind
        FROM pg_description d JOIN pg_class c ON (d.classoid, d.objoid, d.objsubid) = ('pg_class'::regclass, c.oid, 0)
        WHERE d.description = 'widecol shard ' || token AND pg_has_role(c.relowner, 'USAGE')
    LOOP
        IF EXISTS (SELECT FROM pg_depend d JOIN pg_rewrite r ON (d.classid, d.objid) = ('pg_rewrite'::regclass, r.oid)
                   WHERE (d.refclassid, d.refobjid) = ('pg_class'::regclass, marked.rel) AND r.ev_class <> marked.rel) THEN
            RETURN false;
        END IF;
        EXECUTE format('DROP %s %s CASCADE', CASE marked.relkind WHEN 'v' THEN 'VIEW' ELSE 'FOREIGN TABLE' END,
                       marked.rel);
    END LOOP;
    RETURN true;
END
$$;
COMMENT ON FUNCTION widecol.shard_drop(text) IS 'internal: drops what has a token; false while a view needs it';

CREATE FUNCTION widecol.shard_grant(schema name, name name, grantee name, privilege text, "column" name) RETURNS void
    LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    cells regclass := to_regclass(format('%I.%I', schema, name || '_cells'));
BEGIN
    IF grantee = current_user OR (grantee <> 'public' AND NOT EXISTS (SELECT FROM pg_roles WHERE rolname = grantee)) THEN
        RETURN;
    END IF;
    EXECUTE format('GRANT %s %s ON %I.%I TO %I', privilege, '(' || quote_ident("column") || ')', schema, name, grantee);
    IF cells IS NOT NULL AND "column" IS NULL THEN
        EXECUTE format('GRANT %s ON %s TO %I', privilege, cells, grantee);
    END IF;
    IF NOT has_schema_privilege(grantee, schema, 'USAGE') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %I TO %I', schema, grantee);
    END IF;
END
$$;
COMMENT ON FUNCTION widecol.shard_grant(name, name, name, text, name) IS 'internal: lets a role use a shard and its cells';

CREATE FUNCTION widecol.shard_acl(
    rel regclass, OUT grantee name, OUT privilege text, OUT "column" name, OUT grantable boolean)
    RETURNS SETOF record LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT coalesce(r.rolname, 'public'), a.privilege_type, lists.attname, a.is_grantable
    FROM (SELECT relacl, NULL FROM pg_class WHERE oid = rel
          UNION ALL SELECT attacl, attname FROM pg_attribute WHERE attrelid = rel AND NOT attisdropped) lists (acl, attname)
         CROSS JOIN aclexplode(acl) a LEFT JOIN pg_roles r ON r.oid = a.grantee
$$;
COMMENT ON FUNCTION widecol.shard_acl(regclass) IS 'internal: the grants on a table and its columns';

CREATE FUNCTION widecol.shard_grant_sql(rel regclass, schema name, name name) RETURNS SETOF text
    LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT widecol.shard_grant(%L, %L, %L, %L, %L)', schema, name, grantee, privilege, "column")
    FROM widecol.shard_acl(rel) WHERE privilege IN ('SELECT', 'INSERT', 'UPDATE', 'DELETE', 'TRUNCATE')
$$;
COMMENT ON FUNCTION widecol.shard_grant_sql(regclass, name, name) IS 'internal: SQL that gives a copy the grants of a shard';
