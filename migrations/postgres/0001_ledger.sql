-- Text is collated as "C", so that queries sort and compare as they do on SQLite.

-- The format and identity of this ledger. One row.
CREATE TABLE ledger (
    id TEXT COLLATE "C" NOT NULL,
    format BIGINT NOT NULL,
    -- Set by `copy`: this ledger no longer manages its objects.
    copied_to TEXT COLLATE "C",
    -- Set on a copy that takes no changes: 'incomplete' or 'backup'.
    dormant TEXT COLLATE "C",
    -- A random token by which a ledger knows the copy that it handed over to.
    handover TEXT COLLATE "C"
);

-- The log. Each stack's events form a hash chain over all the other columns.
CREATE TABLE events (
    stack_id TEXT COLLATE "C" NOT NULL,
    seq BIGINT NOT NULL CHECK (seq > 0),
    stack TEXT COLLATE "C" NOT NULL,
    deployment BIGINT,
    kind TEXT COLLATE "C" NOT NULL,
    version BIGINT NOT NULL,
    if_unknown TEXT COLLATE "C" NOT NULL,
    logical_id TEXT COLLATE "C",
    resource_type TEXT COLLATE "C",
    physical_id TEXT COLLATE "C",
    actor TEXT COLLATE "C" NOT NULL,
    recorded_at TEXT COLLATE "C" NOT NULL,
    payload TEXT COLLATE "C" NOT NULL,
    hash TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (stack_id, seq)
);
CREATE UNIQUE INDEX events_first ON events (stack) WHERE seq = 1;

-- Templates, stored once under their SHA-256, which events refer to.
CREATE TABLE blobs (
    hash TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    body TEXT COLLATE "C" NOT NULL
);

-- The ids of the keys that may seal values here. Never the keys.
CREATE TABLE sealing_keys (
    id TEXT COLLATE "C" NOT NULL PRIMARY KEY
);

-- One writer a stack. Times are milliseconds on the database's clock.
CREATE TABLE leases (
    stack TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    epoch BIGINT NOT NULL,
    token TEXT COLLATE "C" NOT NULL,
    holder TEXT COLLATE "C" NOT NULL,
    expires_at BIGINT NOT NULL,
    cancelled_by TEXT COLLATE "C"
);

-- Projections of the log, written in each append's transaction. `rebuild` recreates them.

CREATE TABLE stacks (
    stack_id TEXT COLLATE "C" NOT NULL PRIMARY KEY,
    stack TEXT COLLATE "C" NOT NULL,
    environment TEXT COLLATE "C" NOT NULL,
    target TEXT COLLATE "C" NOT NULL,
    account TEXT COLLATE "C",
    region TEXT COLLATE "C" NOT NULL,
    protected BIGINT NOT NULL,
    frozen BIGINT NOT NULL,
    project TEXT COLLATE "C",
    head TEXT COLLATE "C" NOT NULL
);
CREATE INDEX stacks_by_name ON stacks (stack);

CREATE TABLE deployments (
    stack_id TEXT COLLATE "C" NOT NULL,
    number BIGINT NOT NULL,
    operation TEXT COLLATE "C" NOT NULL,
    status TEXT COLLATE "C" NOT NULL,
    actor TEXT COLLATE "C" NOT NULL,
    message TEXT COLLATE "C",
    approver TEXT COLLATE "C",
    ticket TEXT COLLATE "C",
    git_commit TEXT COLLATE "C",
    git_dirty BIGINT,
    pull_request TEXT COLLATE "C",
    run_url TEXT COLLATE "C",
    aws_caller TEXT COLLATE "C",
    plan_digest TEXT COLLATE "C",
    overrides TEXT COLLATE "C",
    restores BIGINT,
    error TEXT COLLATE "C",
    started_seq BIGINT NOT NULL,
    finished_seq BIGINT,
    inputs_seq BIGINT,
    started_at TEXT COLLATE "C" NOT NULL,
    finished_at TEXT COLLATE "C",
    duration_ms BIGINT,
    started_ms BIGINT,
    PRIMARY KEY (stack_id, number)
);
CREATE INDEX deployments_by_actor ON deployments (actor, started_at);
CREATE INDEX deployments_by_time ON deployments (started_at);
CREATE INDEX deployments_by_end ON deployments (stack_id, finished_at, number);

CREATE TABLE changes (
    stack_id TEXT COLLATE "C" NOT NULL,
    seq BIGINT NOT NULL,
    deployment BIGINT,
    kind TEXT COLLATE "C" NOT NULL,
    object_id TEXT COLLATE "C" NOT NULL,
    lineage TEXT COLLATE "C" NOT NULL,
    logical_id TEXT COLLATE "C" NOT NULL,
    resource_type TEXT COLLATE "C" NOT NULL,
    physical_id TEXT COLLATE "C",
    reason TEXT COLLATE "C",
    moved_from TEXT COLLATE "C",
    moved_to TEXT COLLATE "C",
    other_stack TEXT COLLATE "C",
    actor TEXT COLLATE "C" NOT NULL,
    recorded_at TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (stack_id, seq)
);
CREATE INDEX changes_by_deployment ON changes (stack_id, deployment, kind);
CREATE INDEX changes_by_resource ON changes (logical_id, stack_id);
CREATE INDEX changes_by_lineage ON changes (lineage);
CREATE INDEX changes_by_actor ON changes (actor, recorded_at);
CREATE INDEX changes_by_time ON changes (recorded_at);
CREATE INDEX changes_moves ON changes (stack_id, seq) WHERE kind = 'moved';

CREATE TABLE property_changes (
    stack_id TEXT COLLATE "C" NOT NULL,
    seq BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    path TEXT COLLATE "C" NOT NULL,
    old_value TEXT COLLATE "C",
    new_value TEXT COLLATE "C",
    PRIMARY KEY (stack_id, seq, ordinal)
);

CREATE TABLE failures (
    stack_id TEXT COLLATE "C" NOT NULL,
    seq BIGINT NOT NULL,
    deployment BIGINT,
    object_id TEXT COLLATE "C",
    logical_id TEXT COLLATE "C" NOT NULL,
    resource_type TEXT COLLATE "C" NOT NULL,
    error_code TEXT COLLATE "C" NOT NULL,
    message TEXT COLLATE "C" NOT NULL,
    in_doubt BIGINT NOT NULL,
    actor TEXT COLLATE "C" NOT NULL,
    recorded_at TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (stack_id, seq)
);

CREATE TABLE drift (
    stack_id TEXT COLLATE "C" NOT NULL,
    seq BIGINT NOT NULL,
    ordinal BIGINT NOT NULL,
    deployment BIGINT,
    object_id TEXT COLLATE "C" NOT NULL,
    logical_id TEXT COLLATE "C" NOT NULL,
    resource_type TEXT COLLATE "C" NOT NULL,
    physical_id TEXT COLLATE "C",
    status TEXT COLLATE "C" NOT NULL,
    path TEXT COLLATE "C",
    expected TEXT COLLATE "C",
    actual TEXT COLLATE "C",
    actor TEXT COLLATE "C" NOT NULL,
    recorded_at TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (stack_id, seq, ordinal)
);

-- A row with no to_seq is current. Its record is the payload of the event at record_seq.
CREATE TABLE versions (
    stack_id TEXT COLLATE "C" NOT NULL,
    from_seq BIGINT NOT NULL,
    object_id TEXT COLLATE "C" NOT NULL,
    to_seq BIGINT,
    record_seq BIGINT NOT NULL,
    logical_id TEXT COLLATE "C" NOT NULL,
    resource_type TEXT COLLATE "C" NOT NULL,
    physical_id TEXT COLLATE "C",
    identity_key TEXT COLLATE "C",
    properties TEXT COLLATE "C" NOT NULL,
    attributes TEXT COLLATE "C" NOT NULL,
    deposed BIGINT NOT NULL,
    standing TEXT COLLATE "C" NOT NULL,
    valid_from TEXT COLLATE "C" NOT NULL,
    valid_to TEXT COLLATE "C",
    PRIMARY KEY (stack_id, from_seq, object_id)
);
CREATE INDEX versions_by_end ON versions (stack_id, to_seq);
CREATE INDEX versions_by_identity ON versions (identity_key) WHERE to_seq IS NULL;

CREATE TABLE actions (
    stack_id TEXT COLLATE "C" NOT NULL,
    seq BIGINT NOT NULL,
    kind TEXT COLLATE "C" NOT NULL,
    detail TEXT COLLATE "C",
    message TEXT COLLATE "C",
    actor TEXT COLLATE "C" NOT NULL,
    recorded_at TEXT COLLATE "C" NOT NULL,
    PRIMARY KEY (stack_id, seq, kind)
);

CREATE TABLE intents (
    stack_id TEXT COLLATE "C" NOT NULL,
    seq BIGINT NOT NULL,
    progress_seq BIGINT,
    doubt TEXT COLLATE "C",
    PRIMARY KEY (stack_id, seq)
);

CREATE TABLE outputs (
    stack_id TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    value TEXT COLLATE "C" NOT NULL,
    export_name TEXT COLLATE "C",
    PRIMARY KEY (stack_id, name)
);
CREATE INDEX outputs_by_export ON outputs (export_name) WHERE export_name IS NOT NULL;

-- With an empty source_stack the name is an export's; otherwise it is that of the stack's output.
CREATE TABLE imports (
    stack_id TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    source_stack TEXT COLLATE "C" NOT NULL,
    leaving BIGINT NOT NULL,
    PRIMARY KEY (stack_id, name, source_stack)
);
CREATE INDEX imports_by_name ON imports (name, source_stack);

-- The exports that a stack is about to add, change or drop.
CREATE TABLE export_claims (
    stack_id TEXT COLLATE "C" NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    seq BIGINT NOT NULL,
    PRIMARY KEY (stack_id, name)
);
CREATE INDEX export_claims_by_name ON export_claims (name);

-- The views are the stable surface for SQL clients.

CREATE VIEW audit_deployments AS
SELECT s.stack, d.number, d.operation, d.status, d.actor, d.message, d.git_commit,
       d.started_at, d.finished_at, d.duration_ms,
       (SELECT count(*) FROM changes c
        WHERE c.stack_id = d.stack_id AND c.deployment = d.number AND c.kind = 'added') AS added,
       (SELECT count(*) FROM changes c
        WHERE c.stack_id = d.stack_id AND c.deployment = d.number AND c.kind = 'modified') AS modified,
       (SELECT count(*) FROM changes c
        WHERE c.stack_id = d.stack_id AND c.deployment = d.number AND c.kind = 'removed') AS removed,
       (SELECT count(*) FROM changes c
        WHERE c.stack_id = d.stack_id AND c.deployment = d.number AND c.kind = 'moved') AS moved,
       (SELECT count(*) FROM changes c
        WHERE c.stack_id = d.stack_id AND c.deployment = d.number AND c.kind = 'discarded') AS discarded,
       d.approver, d.ticket, d.git_dirty, d.pull_request, d.run_url, d.plan_digest, d.aws_caller,
       d.overrides, d.restores, d.error, d.started_ms, s.stack_id, s.target, s.account, s.region
FROM deployments d JOIN stacks s ON s.stack_id = d.stack_id;

CREATE VIEW audit_changes AS
SELECT s.stack, c.deployment, c.seq, c.kind, c.logical_id, c.resource_type, c.physical_id, c.reason,
       c.moved_from, c.moved_to, c.other_stack, c.actor, c.recorded_at, c.object_id,
       s.stack_id, s.target, s.account, s.region
FROM changes c JOIN stacks s ON s.stack_id = c.stack_id;

CREATE VIEW audit_property_changes AS
SELECT s.stack, c.deployment, c.seq, c.logical_id, c.resource_type, p.path,
       p.old_value AS "before", p.new_value AS "after", c.actor, c.recorded_at,
       c.object_id, s.stack_id, s.target, s.account, s.region
FROM property_changes p
JOIN changes c ON c.stack_id = p.stack_id AND c.seq = p.seq
JOIN stacks s ON s.stack_id = c.stack_id;

CREATE VIEW audit_failures AS
SELECT s.stack, f.deployment, f.seq, f.logical_id, f.resource_type, f.error_code, f.message, f.in_doubt,
       f.actor, f.recorded_at, f.object_id, s.stack_id, s.target, s.account, s.region
FROM failures f JOIN stacks s ON s.stack_id = f.stack_id;

CREATE VIEW audit_drift AS
SELECT s.stack, d.deployment, d.seq, d.logical_id, d.resource_type, d.physical_id, d.status, d.path,
       d.expected, d.actual, d.actor, d.recorded_at, d.object_id, s.stack_id, s.target, s.account, s.region
FROM drift d JOIN stacks s ON s.stack_id = d.stack_id;

CREATE VIEW current_resources AS
SELECT s.stack, v.logical_id, v.resource_type, v.physical_id, v.properties, v.attributes, v.deposed,
       v.object_id, s.stack_id, s.target, s.account, s.region
FROM versions v JOIN stacks s ON s.stack_id = v.stack_id
WHERE v.to_seq IS NULL;

CREATE VIEW resource_versions AS
SELECT s.stack, v.logical_id, v.resource_type, v.physical_id, v.properties, v.attributes, v.deposed,
       v.valid_from, v.valid_to, v.object_id, s.stack_id, s.target, s.account, s.region
FROM versions v JOIN stacks s ON s.stack_id = v.stack_id;

CREATE VIEW audit_actions AS
SELECT s.stack, a.seq, a.kind, a.detail, a.message, a.actor, a.recorded_at,
       s.stack_id, s.target, s.account, s.region
FROM actions a JOIN stacks s ON s.stack_id = a.stack_id;

CREATE VIEW current_outputs AS
SELECT s.stack, o.name, o.value, o.export_name, s.stack_id, s.target, s.account, s.region
FROM outputs o JOIN stacks s ON s.stack_id = o.stack_id;

CREATE VIEW current_imports AS
SELECT s.stack, CASE WHEN i.source_stack = '' THEN i.name END AS export_name,
       CASE WHEN i.source_stack = '' THEN x.stack ELSE i.source_stack END AS source_stack,
       CASE WHEN i.source_stack = '' THEN o.name ELSE i.name END AS source_output,
       i.leaving, s.stack_id, s.target, s.account, s.region
FROM imports i JOIN stacks s ON s.stack_id = i.stack_id
LEFT JOIN (outputs o JOIN stacks x ON x.stack_id = o.stack_id)
ON i.source_stack = '' AND o.export_name = i.name AND x.target = s.target AND x.region = s.region
   AND coalesce(x.account, '') = coalesce(s.account, '') AND (s.target = 'live' OR x.environment = s.environment);

-- Append-only. Statement triggers also catch TRUNCATE, which fires no row trigger.

CREATE FUNCTION refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION '% is append-only', TG_TABLE_NAME;
END
$$;

CREATE TRIGGER events_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON events
FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
CREATE TRIGGER blobs_append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON blobs
FOR EACH STATEMENT EXECUTE FUNCTION refuse_change();
