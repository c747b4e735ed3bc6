-- Runs first: the other tests create their tables on this server.
CREATE SERVER widecol FOREIGN DATA WRAPPER widecol_fdw;
