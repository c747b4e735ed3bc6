
CREATE FUNCTION widecol.ddl_from_hbase(shell_text text, server name DEFAULT 'widecol') RETURNS text
    LANGUAGE c STRICT STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'widecol_ddl_from_hbase';
COMMENT ON FUNCTION widecol.ddl_from_hbase(text, name) IS
    'turns an HBase shell''s create command or the output of describe into DDL, for \gexec';
