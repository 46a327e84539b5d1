//! Plans all the stacks of a project together.

use super::order;
use super::plan::{ProjectPlan, ProjectRequest};
use crate::engine::{Engine, Purpose, Result};
use crate::model::warning::Warning;

impl Engine {
    /// Plans without taking a lease or changing anything.
    pub async fn plan_project(
        &self,
        purpose: Purpose,
        project_request: &ProjectRequest,
    ) -> Result<ProjectPlan> {
        let (project, base) = (&project_request.project, self.base_context().await?);
        let (tasks, mut warnings) = self.stack_requests(project_request, &base).await?;
        let parts = order::arrange(self.draft_all(purpose, tasks, project).await?)?;
        for part in &parts {
            if let Some(other) =
                part.proposal.state.head.membership.as_ref().filter(|it| it.project != project.name)
            {
                warnings.push(Warning::new(
                    "other_project",
                    format!("stack {} is taken over from the project {}", part.stack(), other.project),
                ));
            }
        }
        warnings
            .extend(project.warnings.iter().map(|diagnostic| Warning::new("project", &diagnostic.message)));
        Ok(ProjectPlan { project: project.name.clone(), parts, warnings, base })
    }
}
