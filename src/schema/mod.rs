//! Resource schemas.

pub struct Schema;
