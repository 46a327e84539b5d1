//! Route 53.

use super::Types;

pub const TYPES: Types = &[];
