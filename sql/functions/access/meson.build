sql_functions += files(
  'access.sql',
  'current_row.sql',
  'digests.sql',
  'node_trees.sql',
  'policy.sql',
  'policy_names.sql',
  'policy_reach.sql',
  'policy_rights.sql',
  'policy_text.sql',
  'search_paths.sql',
)
