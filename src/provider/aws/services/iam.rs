//! IAM.

use super::Types;

pub const TYPES: Types = &[];
