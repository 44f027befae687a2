sql_functions += files(
  'capture_code.sql',
  'image_code.sql',
  'new_partitions.sql',
  'problems.sql',
  'row_filters.sql',
  'subscribable.sql',
  'table_changes.sql',
  'triggers.sql',
  'write_path.sql',
)
