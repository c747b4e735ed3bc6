-- Every object of the extension explains itself in \dx+, \df+ and \dv+.
SELECT count(*) > 10 AS has_members,
       string_agg(pg_describe_object(classid, objid, 0), ', ')
           FILTER (WHERE obj_description(objid, classid::regclass::name) IS NULL) AS without_a_comment
FROM pg_depend
WHERE deptype = 'e'
  AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'widecol_fdw')
  AND classid <> 'pg_type'::regclass;
