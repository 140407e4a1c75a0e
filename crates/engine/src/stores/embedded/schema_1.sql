-- Every kind of record in one shape. A new version of a record takes a new position, so that drains
-- send it again; a chat keeps its place. Times are milliseconds since 1970.
CREATE TABLE records (
  position INTEGER PRIMARY KEY AUTOINCREMENT,
  -- A source, or a kind of soft-deleted resource.
  kind TEXT NOT NULL,
  id TEXT NOT NULL,
  -- Empty for a record that belongs to none.
  workspace_id TEXT NOT NULL,
  -- The record's own time.
  at INTEGER,
  changed_at INTEGER,
  finished INTEGER NOT NULL,
  paused INTEGER NOT NULL,
  fingerprint BLOB NOT NULL,
  -- What logs and tasks expire by, and what soft deletions do.
  age INTEGER,
  deleted_at INTEGER,
  -- The chat and the workflow that the record goes with, or that an unfinished log keeps.
  chat_id TEXT,
  workflow_id TEXT,
  -- The files that it names, as JSON.
  files TEXT,
  line TEXT NOT NULL,
  UNIQUE (kind, id)
) STRICT;

-- Lets a drain list keys without reading the records.
CREATE INDEX finished_records ON records (kind, position, at, fingerprint, id, finished) WHERE finished;
CREATE INDEX records_by_age ON records (kind, age) WHERE age IS NOT NULL;
CREATE INDEX deleted_records ON records (kind, deleted_at) WHERE deleted_at IS NOT NULL;
CREATE INDEX records_by_chat ON records (chat_id) WHERE chat_id IS NOT NULL;
CREATE INDEX records_by_workflow ON records (workflow_id) WHERE workflow_id IS NOT NULL;
CREATE INDEX records_without_workspace ON records (workspace_id) WHERE workspace_id = '';
CREATE INDEX records_with_files ON records (kind, id, files) WHERE files IS NOT NULL;

-- Every workspace that a record has ever named.
CREATE TABLE workspaces (id TEXT PRIMARY KEY) STRICT, WITHOUT ROWID;

-- Has a row from a deletion until the file has been rewritten without its traces.
CREATE TABLE unerased (one INTEGER PRIMARY KEY) STRICT;
