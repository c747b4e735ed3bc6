\echo Use "CREATE EXTENSION widecol_fdw" to load this file. \quit

CREATE SCHEMA widecol;
GRANT USAGE ON SCHEMA widecol TO PUBLIC;
COMMENT ON SCHEMA widecol IS 'functions and views of widecol_fdw';

CREATE FUNCTION widecol.handler() RETURNS fdw_handler
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'widecol_fdw_handler';
COMMENT ON FUNCTION widecol.handler() IS 'the callbacks of widecol_fdw';

CREATE FUNCTION widecol.validator(text[], oid) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'widecol_fdw_validator';
COMMENT ON FUNCTION widecol.validator(text[], oid) IS 'checks the options of widecol servers, tables and columns';

CREATE FOREIGN DATA WRAPPER widecol_fdw HANDLER widecol.handler VALIDATOR widecol.validator;
COMMENT ON FOREIGN DATA WRAPPER widecol_fdw IS 'a wide-column store with HBase''s data model';
