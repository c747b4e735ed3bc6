# Queries for Prometheus's postgres_exporter: pass this file as --extend.query-path.
# Connect it to a database that has the extension, as a member of pg_monitor.

widecol_table:
  query: |
    SELECT current_database() AS datname,
      (pg_identify_object('pg_class'::regclass, table_name, 0)).identity AS table_name,
      regions,
      store_files,
      overlapping_files,
      store_bytes,
      disk_bytes,
      memstore_bytes,
      backlog_bytes,
      flush_queue,
      compaction_queue,
      blocked_writers,
      reads AS reads_total,
      writes AS writes_total,
      block_cache_hits AS block_cache_hits_total,
      block_cache_misses AS block_cache_misses_total,
      bloom_skips AS bloom_skips_total,
      flushes AS flushes_total,
      failed_flushes AS failed_flushes_total,
      flush_time / 1000 AS flush_seconds_total,
      flushed_bytes AS flushed_bytes_total,
      compactions AS compactions_total,
      failed_compactions AS failed_compactions_total,
      compaction_time / 1000 AS compaction_seconds_total,
      compacted_bytes AS compacted_bytes_total,
      splits AS splits_total,
      failed_splits AS failed_splits_total,
      blocked_time / 1000 AS blocked_seconds_total
    FROM widecol.stat_tables
  metrics:
    - datname: {usage: LABEL, description: Database}
    - table_name: {usage: LABEL, description: Table}
    - regions: {usage: GAUGE, description: Regions}
    - store_files: {usage: GAUGE, description: StoreFiles}
    - overlapping_files: {usage: GAUGE, description: The most StoreFiles that a get may have to look at}
    - store_bytes: {usage: GAUGE, description: Size of the StoreFiles}
    - disk_bytes: {usage: GAUGE, description: Size of the shadow tables on disk}
    - memstore_bytes: {usage: GAUGE, description: Shared memory that the MemStore takes}
    - backlog_bytes: {usage: GAUGE, description: Writes that wait for a flush}
    - flush_queue: {usage: GAUGE, description: Whether a flush is due}
    - compaction_queue: {usage: GAUGE, description: Regions that are due for compaction}
    - blocked_writers: {usage: GAUGE, description: Commits that are waiting for maintenance}
    - reads_total: {usage: COUNTER, description: Gets and scans}
    - writes_total: {usage: COUNTER, description: Rows written}
    - block_cache_hits_total: {usage: COUNTER, description: Blocks found in a block cache}
    - block_cache_misses_total: {usage: COUNTER, description: Blocks read from the shadow tables}
    - bloom_skips_total: {usage: COUNTER, description: Blocks that a Bloom filter ruled out}
    - flushes_total: {usage: COUNTER, description: Flushes}
    - failed_flushes_total: {usage: COUNTER, description: Flushes that did not finish}
    - flush_seconds_total: {usage: COUNTER, description: Time spent flushing}
    - flushed_bytes_total: {usage: COUNTER, description: Bytes that flushes wrote}
    - compactions_total: {usage: COUNTER, description: Minor and major compactions}
    - failed_compactions_total: {usage: COUNTER, description: Compactions that did not finish}
    - compaction_seconds_total: {usage: COUNTER, description: Time spent compacting}
    - compacted_bytes_total: {usage: COUNTER, description: Bytes that compactions wrote}
    - splits_total: {usage: COUNTER, description: Regions split}
    - failed_splits_total: {usage: COUNTER, description: Splits that did not finish}
    - blocked_seconds_total: {usage: COUNTER, description: Time that commits waited for maintenance}

widecol_health:
  query: |
    SELECT current_database() AS datname,
      (pg_identify_object('pg_class'::regclass, table_name, 0)).identity AS table_name,
      problem, count(*) AS problems
    FROM widecol.health
    GROUP BY 1, 2, 3
  metrics:
    - datname: {usage: LABEL, description: Database}
    - table_name: {usage: LABEL, description: Table}
    - problem: {usage: LABEL, description: Kind of problem}
    - problems: {usage: GAUGE, description: Rows of widecol.health}
