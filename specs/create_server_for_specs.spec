# Runs first: the other specs create their tables on this server.

session s
step create_server { CREATE SERVER widecol FOREIGN DATA WRAPPER widecol_fdw; }

permutation create_server
