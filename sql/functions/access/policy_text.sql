-- The functions of a policy's description raise this to refuse a subscription. `describe_table`
-- turns it into {"denied": reason}.
CREATE OR REPLACE FUNCTION postg_realtime.deny_access(p_reason text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
  RAISE '%', p_reason USING ERRCODE = 'RTDEN';
END
$$;

-- Rewrites an expression as Postgres prints it, so that it depends less on the search_path.
--   p_builtins  the functions and operators that get the schema pg_catalog wherever they have none
--   p_equals    for 'IS DISTINCT FROM', 'NULLIF' and 'CASE', the operator to spell them out with
CREATE OR REPLACE FUNCTION postg_realtime.spell_out(p_sql text, p_builtins text[], p_equals jsonb)
RETURNS text LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
  -- For each bracket or CASE that is open: what opened it, the text in it so far, and its first
  -- operand once that is complete.
  openers text[] := '{""}';
  texts text[] := '{""}';
  firsts text[] := '{NULL}';
  depth integer := 1;
  token text;
  following text;
BEGIN
  FOR token, following IN
    SELECT part[1], lead(part[1]) OVER (ORDER BY n) FROM regexp_matches(p_sql,
      $tokens$E?'(?:[^']|'')*'|"(?:[^"]|"")*"| IS DISTINCT FROM |OPERATOR[(](?:"(?:[^"]|"")*"|[^)"])*[)]|NULLIF[(]|\w+|[-+*/<>=~!@#%^&|`?]+|\s+|.$tokens$,
      'g') WITH ORDINALITY tokens(part, n)
  LOOP
    IF token IN ('(', '[', 'NULLIF(', 'CASE') THEN
      depth := depth + 1;
      openers[depth] := token;
      texts[depth] := '';
      firsts[depth] := NULL;
      CONTINUE;
    ELSIF token IN (')', ']', 'END') THEN
      token := CASE
        WHEN firsts[depth] IS NULL OR token = 'END' THEN openers[depth] || texts[depth] || token
        WHEN openers[depth] = '(' THEN format(
          '(CASE pg_catalog.num_nulls(%1$s, %2$s) WHEN 0 THEN NOT (%1$s %3$s %2$s) WHEN 1 THEN true ELSE false END)',
          firsts[depth], texts[depth], p_equals->>'IS DISTINCT FROM')
        ELSE format('(CASE WHEN %1$s %3$s %2$s THEN NULL ELSE %1$s END)',
                    firsts[depth], texts[depth], p_equals->>'NULLIF') END;
      depth := depth - 1;
    ELSIF token = ' IS DISTINCT FROM ' AND p_equals ? 'IS DISTINCT FROM'
        OR token = ',' AND openers[depth] = 'NULLIF(' AND p_equals ? 'NULLIF' THEN
      firsts[depth] := texts[depth];
      texts[depth] := '';
      CONTINUE;
    ELSIF token = 'WHEN' AND p_equals ? 'CASE' THEN
      IF firsts[depth] IS NULL THEN
        firsts[depth] := btrim(texts[depth], E' \n');
        texts[depth] := ' ';
      END IF;
      IF firsts[depth] <> '' THEN
        token := format('WHEN %s %s', firsts[depth], p_equals->>'CASE');
      END IF;
    ELSIF token = 'IN' AND '=' = ANY (p_builtins) AND texts[depth - 1] NOT LIKE '%POSITION' THEN
      token := 'OPERATOR(pg_catalog.=) ANY';
    ELSIF token = ANY (p_builtins) AND token !~ '^["\w]' THEN
      IF following ~ '^\s' AND right(texts[depth], 1) <> '.' THEN
        token := format('OPERATOR(pg_catalog.%s)', token);
      END IF;
    -- A name after a closing bracket is an alias, with its columns.
    ELSIF token = ANY (p_builtins) AND following = '('
        AND texts[depth] !~ '(?:[.:]|[)] |ORDINALITY )$' THEN
      token := 'pg_catalog.' || token;
    END IF;
    texts[depth] := texts[depth] || token;
  END LOOP;
  RETURN texts[1];
END
$$;

-- A policy's condition as text that means what its stored tree means, with `p_schemas` as the
-- search_path. That is Postgres's own text wherever it will do. Denies access if there is none.
-- The caller fixes how dates, intervals and floats print.
CREATE OR REPLACE FUNCTION postg_realtime.policy_text(p_policy pg_policy, p_schemas oid[])
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp SET lc_monetary = 'C'
AS $$
DECLARE
  sql text := pg_get_expr(p_policy.polqual, p_policy.polrelid);
  subject text := format('policy %I of %s', p_policy.polname, p_policy.polrelid::regclass);
  builtins text[];
  equals jsonb;
  trouble text;
BEGIN
  PERFORM postg_realtime.deny_access(format(
    '%s uses the built-in %I, which the device''s search_path hides; put pg_catalog first in it',
    subject, name))
  FROM unnest(postg_realtime.hidden_builtins(p_schemas)) name
  WHERE name::text = ANY (regexp_split_to_array(sql, '\W+'));

  PERFORM postg_realtime.deny_access(format(
    '%s makes %s that has changed since; drop the policy and create it again', subject, changed))
  FROM postg_realtime.changed_cast(p_policy.polqual::text) changed WHERE changed IS NOT NULL;

  WITH lookups AS MATERIALIZED (
    SELECT *, format('OPERATOR(%s.%s)', home::regnamespace, name) AS spelled
    FROM postg_realtime.policy_lookups(p_policy.oid, p_schemas)
  ), judged AS (
    SELECT *, CASE
      WHEN misread AND written_in IS NOT NULL AND rival IS NOT NULL THEN format(
        'could be taken to mean %s; drop that, or drop the policy and create it again', rival)
      WHEN CASE
        -- Whatever the syntax, an operator from another schema must show in the text.
        WHEN syntax = 'operator' THEN written_in IS NOT NULL
          AND count(*) OVER (PARTITION BY syntax, spelled)
            > cardinality(string_to_array(sql, spelled)) - 1
        WHEN syntax = 'JOIN USING' THEN misread
        -- Giving the first column's operator a schema would give it to all the columns.
        WHEN syntax = 'a comparison of rows' THEN CASE WHEN written_in IS NOT NULL THEN misread
          ELSE home <> 'pg_catalog'::regnamespace AND bool_or(misread) OVER (PARTITION BY name) END
        -- The text does not show which of several is which.
        WHEN syntax <> 'call' THEN misread AND min(home) OVER kind <> max(home) OVER kind END
      THEN format(
        'uses %s through %s, which a device cannot repeat; write that comparison as "a %1$s b", or move the policy''s condition into a function',
        spelled, CASE syntax WHEN 'operator' THEN 'syntax that does not name it' ELSE syntax END)
      END AS obstacle
    FROM lookups WINDOW kind AS (PARTITION BY syntax))
  SELECT min(obstacle),
    array_agg(CASE syntax WHEN 'call' THEN quote_ident(name) ELSE name END)
      FILTER (WHERE misread AND syntax IN ('call', 'operator', 'a comparison of rows')),
    jsonb_object_agg(syntax, spelled)
      FILTER (WHERE misread AND syntax IN ('IS DISTINCT FROM', 'NULLIF', 'CASE'))
  INTO trouble, builtins, equals FROM judged;

  IF trouble IS NOT NULL THEN
    PERFORM postg_realtime.deny_access(subject || ' ' || trouble);
  ELSIF builtins IS NOT NULL OR equals IS NOT NULL THEN
    RETURN postg_realtime.spell_out(sql, builtins, equals);
  END IF;
  RETURN sql;
END
$$;
