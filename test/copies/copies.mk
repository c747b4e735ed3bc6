# OLD_PG_CONFIG and NEW_PG_CONFIG name the two installations.
.PHONY: test-upgrade
test-upgrade:
	scripts/test-upgrade $(OLD_PG_CONFIG) $(NEW_PG_CONFIG)
