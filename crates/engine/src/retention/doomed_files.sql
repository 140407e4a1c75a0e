-- Part of the home's first migration, so it never changes; a preview makes a scratch copy from it.
-- Files whose rows are about to go, or have gone. Each is removed once no row uses it.
CREATE TABLE doomed_files (
  key TEXT PRIMARY KEY,
  context TEXT NOT NULL,
  size INTEGER NOT NULL,
  -- Studio's own note of the file is to be retired with it.
  retire INTEGER NOT NULL,
  workspace TEXT NOT NULL,
  kind TEXT NOT NULL
) STRICT, WITHOUT ROWID;
