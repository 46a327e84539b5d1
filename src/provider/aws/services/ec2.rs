//! EC2.

use super::Types;

pub const TYPES: Types = &[];
