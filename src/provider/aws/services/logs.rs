//! CloudWatch Logs.

use super::Types;

pub const TYPES: Types = &[];
