-- All that a copy of tables.sql must show as the original does.
SET timezone = 'UTC';
SELECT 'calls', count(*), md5(string_agg(c::text, '' ORDER BY phone, started)) FROM app.calls c;
SELECT 'cells', count(*), md5(string_agg(c::text, '' ORDER BY c::text COLLATE "C")) FROM app.all_cells c;
SELECT 'by peer', count(*), sum(duration) FROM app.calls WHERE peer = 'peer 3';
SELECT 'index', count(*) FROM app.calls_by_peer;
SELECT 'kinds', * FROM app.kinds ORDER BY n;
SELECT 'parted', * FROM app.parted ORDER BY k;
SELECT 'regions', string_agg(start_key, ' ' ORDER BY region) FROM widecol.regions WHERE table_name = 'app.calls'::regclass;
SELECT 'faults', count(*) FROM unnest('{app.calls, app.kinds, app.low}'::regclass[]) t, widecol.verify(t);
SET widecol.as_of = '2026-04-02 12:00+00';
SELECT 'past', count(*), sum(charge) FROM app.calls;
