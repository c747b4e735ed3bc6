
CREATE FUNCTION widecol.ddl_event() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'widecol_ddl_event';
COMMENT ON FUNCTION widecol.ddl_event() IS 'keeps the stores of widecol tables in line with DDL';

CREATE FUNCTION widecol.shadow_written() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'widecol_shadow_written';
COMMENT ON FUNCTION widecol.shadow_written() IS 'tells a store that SQL has written one of its shadow tables';

-- ALWAYS, or session_replication_role = replica would create tables that have no store.
CREATE EVENT TRIGGER widecol_ddl_start ON ddl_command_start EXECUTE FUNCTION widecol.ddl_event();
ALTER EVENT TRIGGER widecol_ddl_start ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER widecol_ddl_start IS 'collates new rowkeys and guards shadow tables';

CREATE EVENT TRIGGER widecol_ddl_end ON ddl_command_end EXECUTE FUNCTION widecol.ddl_event();
ALTER EVENT TRIGGER widecol_ddl_end ENABLE ALWAYS;
COMMENT ON EVENT TRIGGER widecol_ddl_end IS 'creates, moves and converts the stores of widecol tables';
