
CREATE FUNCTION widecol.create_index(rel regclass, name text, columns text[], include text[] DEFAULT NULL)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'widecol_create_index';
COMMENT ON FUNCTION widecol.create_index(regclass, text, text[], text[]) IS
    'builds a secondary index, which the planner uses by itself';

CREATE FUNCTION widecol.drop_index(rel regclass, name text)
    RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', 'widecol_drop_index';
COMMENT ON FUNCTION widecol.drop_index(regclass, text) IS 'drops a secondary index';

CREATE FUNCTION widecol.describe_index(
    index_table regclass,
    OUT table_name regclass, OUT name text, OUT columns text[], OUT include text[], OUT bytes bigint)
    LANGUAGE c STABLE STRICT AS 'MODULE_PATHNAME', 'widecol_describe_index';
COMMENT ON FUNCTION widecol.describe_index(regclass) IS 'internal: one row of widecol.indexes';

CREATE VIEW widecol.indexes AS
SELECT i.table_name, i.name, i.columns, i.include, t.ftrelid::regclass AS index_table, i.bytes
FROM pg_foreign_table t, widecol.describe_index(t.ftrelid) i
WHERE i.table_name IS NOT NULL;
GRANT SELECT ON widecol.indexes TO PUBLIC;
COMMENT ON VIEW widecol.indexes IS 'secondary indexes: their columns, index tables and sizes on disk';
