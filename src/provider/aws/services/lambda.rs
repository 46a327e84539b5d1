//! Lambda.

use super::Types;

pub const TYPES: Types = &[];
