-- Format 1's binary checks the format only when it opens the ledger. It names no writer_format when it takes
-- a lease, so this stops one that was already running.
ALTER TABLE leases ADD COLUMN writer_format BIGINT;
CREATE TRIGGER leases_no_old_writer BEFORE INSERT ON leases WHEN NEW.writer_format IS NULL
BEGIN SELECT RAISE(ABORT, 'the ledger has been migrated to a newer format; upgrade stackledger'); END;

-- The oldest format whose binary may still read this ledger, and write to it. Null means its own format.
ALTER TABLE ledger ADD COLUMN least_reader BIGINT;
ALTER TABLE ledger ADD COLUMN least_writer BIGINT;
-- The version of the code that wrote the projections.
ALTER TABLE ledger ADD COLUMN projection_version BIGINT NOT NULL DEFAULT 1;
