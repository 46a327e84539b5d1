//! The snapshot that comes before a delete.
