//! The companion stack: on a scripted CloudFormation, on ministack, and under apps from the real CDK.

mod apps;
mod emulated;
mod macros;
mod scripted;
