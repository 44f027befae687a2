sql_functions += files(
  'questions.sql',
)
