//! What stands in ECR's place in a build without the `aws` feature.

use super::aws::Aws;
use super::{ErrorCode, HandlerError, ImageStatus, RegistryLogin};
use crate::model::state::StackRef;

type Result<T> = std::result::Result<T, HandlerError>;

fn left_out<T>() -> Result<T> {
    Err(HandlerError::new(ErrorCode::Unavailable, "this stackledger was built without the `aws` feature"))
}

impl Aws {
    pub async fn image_status(&self, _site: &StackRef, _repository: &str, _tag: &str) -> Result<ImageStatus> {
        left_out()
    }

    pub async fn create_repository(&self, _site: &StackRef, _repository: &str) -> Result<()> {
        left_out()
    }

    pub async fn registry_login(&self, _site: &StackRef) -> Result<RegistryLogin> {
        left_out()
    }
}
