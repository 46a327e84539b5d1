//! S3.

use super::Types;

pub const TYPES: Types = &[];
