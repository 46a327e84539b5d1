//! Secrets Manager.

use super::Types;

pub const TYPES: Types = &[];
