
CREATE FUNCTION widecol.verify(rel regclass)
    RETURNS TABLE (relation regclass, id bigint, fault text, rows_lost bigint, from_key text, to_key text)
    LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'widecol_verify';
COMMENT ON FUNCTION widecol.verify(regclass) IS 'reads all of a table and its indexes, and returns one row for each fault';

CREATE FUNCTION widecol.salvage(rel regclass)
    RETURNS TABLE (relation regclass, id bigint, fault text, rows_lost bigint, from_key text, to_key text)
    LANGUAGE c STRICT ROWS 1 AS 'MODULE_PATHNAME', 'widecol_salvage';
COMMENT ON FUNCTION widecol.salvage(regclass) IS
    'discards the damaged parts of a table, keeps the rest, and builds its indexes again';
