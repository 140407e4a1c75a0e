-- Times are milliseconds since 1970, in UTC.

CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) STRICT;
INSERT INTO facts VALUES ('home_id', lower(hex(randomblob(16))));

-- The settings of the store, the network and each destination, less their secrets.
-- A destination's owner is its drain's id.
CREATE TABLE sections (owner TEXT PRIMARY KEY, section TEXT NOT NULL) STRICT;

-- While the master key is being rotated, each secret stands here once for each key.
CREATE TABLE secrets (
  owner TEXT NOT NULL,
  name TEXT NOT NULL,
  key_id TEXT NOT NULL,
  sealed BLOB NOT NULL,
  PRIMARY KEY (owner, name, key_id)
) STRICT;

CREATE TABLE keys (id TEXT PRIMARY KEY) STRICT;

CREATE TABLE drains (
  id TEXT PRIMARY KEY,
  options TEXT NOT NULL,
  cursor TEXT NOT NULL,
  -- Rises when a run in progress would be working from outdated settings.
  revision INTEGER NOT NULL DEFAULT 1,
  -- Rises when the drain starts afresh.
  ledger INTEGER NOT NULL DEFAULT 1,
  next_due INTEGER NOT NULL,
  failures INTEGER NOT NULL DEFAULT 0
) STRICT;

-- Runs and chunks outlive their drain.
CREATE TABLE runs (
  number INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  drain_id TEXT NOT NULL,
  drain_name TEXT NOT NULL,
  trigger TEXT NOT NULL,
  status TEXT NOT NULL,
  rows INTEGER NOT NULL DEFAULT 0,
  bytes INTEGER NOT NULL DEFAULT 0,
  chunks INTEGER NOT NULL DEFAULT 0,
  set_aside INTEGER NOT NULL DEFAULT 0,
  started_at INTEGER NOT NULL,
  finished_at INTEGER,
  first_row_at INTEGER,
  last_row_at INTEGER,
  covered REAL,
  waiting TEXT,
  error TEXT,
  remedy TEXT,
  cancel_asked INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX runs_by_drain ON runs (drain_id, number);
CREATE INDEX runs_in_progress ON runs (drain_id) WHERE status = 'running';
CREATE INDEX runs_by_time ON runs (started_at);

-- The times in a drain's schedule that came and went without a run.
CREATE TABLE missed (at INTEGER NOT NULL, drain_id TEXT NOT NULL, PRIMARY KEY (at, drain_id)) STRICT, WITHOUT ROWID;

CREATE TABLE chunks (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  run INTEGER NOT NULL REFERENCES runs,
  ledger INTEGER NOT NULL,
  sequence INTEGER NOT NULL,
  locator TEXT NOT NULL,
  sha256 BLOB NOT NULL,
  rows INTEGER NOT NULL,
  bytes INTEGER NOT NULL,
  attempts INTEGER NOT NULL,
  first_row_at INTEGER NOT NULL,
  last_row_at INTEGER NOT NULL,
  delivered_at INTEGER NOT NULL,
  -- It was found missing or changed, and its rows have been counted as undelivered again.
  is_lost INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX chunks_by_run ON chunks (run, sequence);

-- Rows that a drain need not send again, 16 bytes to a row. Without a chunk, they were given up.
-- They outlive their drain for as long as any of the rules below name it.
CREATE TABLE fingerprints (
  id INTEGER PRIMARY KEY AUTOINCREMENT,
  drain_id TEXT NOT NULL,
  chunk INTEGER REFERENCES chunks,
  first_position INTEGER NOT NULL,
  last_position INTEGER NOT NULL,
  -- A sweep lists only finished rows, and would take abandoned ones for gone.
  pinned_until INTEGER,
  packed BLOB NOT NULL
) STRICT;
CREATE INDEX fingerprints_by_position ON fingerprints (drain_id, last_position, first_position);

CREATE TABLE set_aside (
  drain_id TEXT NOT NULL REFERENCES drains ON DELETE CASCADE,
  row_id TEXT NOT NULL,
  position INTEGER NOT NULL,
  row_at INTEGER NOT NULL,
  fingerprint BLOB NOT NULL,
  reason TEXT NOT NULL,
  since INTEGER NOT NULL,
  last_run INTEGER NOT NULL,
  -- The admin has agreed to this version being sent without its payload.
  released INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (drain_id, row_id)
) STRICT, WITHOUT ROWID;

CREATE TABLE holds (workspace TEXT PRIMARY KEY, reason TEXT NOT NULL, since INTEGER NOT NULL) STRICT;

-- All that decided what a purge deletes, before each recent change.
CREATE TABLE rules (number INTEGER PRIMARY KEY AUTOINCREMENT, rules TEXT NOT NULL, replaced_at INTEGER NOT NULL) STRICT;

CREATE TABLE purges (
  number INTEGER PRIMARY KEY,
  id TEXT NOT NULL UNIQUE,
  trigger TEXT NOT NULL,
  status TEXT NOT NULL,
  started_at INTEGER NOT NULL,
  finished_at INTEGER,
  error TEXT,
  cancel_asked INTEGER NOT NULL DEFAULT 0,
  report TEXT NOT NULL
) STRICT;

-- The policies after each change, as the config file spells them.
CREATE TABLE policy_history (since INTEGER NOT NULL, policies TEXT NOT NULL) STRICT;

-- Each problem, from when it is seen until the channel has been told that it is over.
CREATE TABLE alerts (
  channel TEXT NOT NULL,
  key TEXT NOT NULL,
  message TEXT NOT NULL,
  remedy TEXT,
  is_told INTEGER NOT NULL DEFAULT 0,
  is_over INTEGER NOT NULL DEFAULT 0,
  PRIMARY KEY (channel, key)
) STRICT;

CREATE TABLE tokens (name TEXT PRIMARY KEY COLLATE NOCASE, hash BLOB NOT NULL UNIQUE, scopes TEXT NOT NULL, created_at INTEGER NOT NULL) STRICT;

CREATE TABLE audit (
  number INTEGER PRIMARY KEY AUTOINCREMENT,
  entry TEXT NOT NULL,
  hash TEXT NOT NULL
) STRICT;
