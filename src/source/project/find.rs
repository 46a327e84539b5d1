//! Finds the project that lists a stack, for a command that names only that stack.

use std::path::{Path, PathBuf};

use super::assembly::{is_assembly, read_assembly};
use super::{PROJECT_FILES, Project, environment_of, read, read_file};
use crate::model::template::{Document, Node, Report};

/// A folder and those above it, as far as the top of its repository.
fn upwards(folder: &Path) -> impl Iterator<Item = &Path> {
    std::iter::successors(Some(folder), |folder| folder.parent().filter(|_| !folder.join(".git").exists()))
}

/// The path from the working directory, if it is inside that.
fn shortened(path: PathBuf, here: &Path) -> PathBuf {
    path.strip_prefix(here).map(Path::to_owned).unwrap_or(path)
}

/// `template` is canonical. A stage's assembly lies inside the app's, which is the project.
fn in_assembly(
    stack: &str,
    template: &Path,
    here: &Path,
    name: Option<&str>,
) -> Result<Option<Project>, Report> {
    let manifests = template.ancestors().skip(1).map(|folder| folder.join("manifest.json"));
    let Some(manifest) = manifests.take_while(|manifest| is_assembly(manifest)).last() else {
        return Ok(None);
    };
    let manifest = shortened(manifest, here);
    let mut project = read_assembly(&manifest, None, name)?;
    let environment = environment_of(stack);
    if !environment.is_empty() && project.stacks.iter().all(|it| it.name != stack) {
        project = read_assembly(&manifest, Some(environment), name)?;
    }
    // A template that was synthesised for one account is no more right for another under a new name.
    let by_template =
        || project.stacks.iter().find(|it| it.template.0.canonicalize().is_ok_and(|it| it == template));
    let found = project.stacks.iter().find(|it| it.name == stack).or_else(by_template).cloned();
    Ok(found.map(|found| Project { stacks: vec![found], ..project }))
}

/// A fault in a file that does not mention the stack is none of this command's business.
fn in_file(stack: &str, path: &Path, name: Option<&str>) -> Result<Option<Project>, Report> {
    let document = Document::parse(read(path)?)?;
    let names = [stack, stack.split_once(':').map_or(stack, |(_, name)| name)];
    let mentions = |stacks: &Node| names.iter().any(|name| stacks.get(name).is_some());
    if document.root.get("Resources").is_some() || document.root.get("stacks").is_some_and(|it| !mentions(it))
    {
        return Ok(None);
    }
    let mut project = read_file(&document)?;
    project.name = name.map_or(project.name, str::to_owned);
    project.stacks.retain(|it| it.name == stack);
    Ok(Some(project).filter(|project| !project.stacks.is_empty()))
}

impl Project {
    /// The project with that one stack alone: the nearest file that lists it, from the template's folder upwards
    /// and then from the working directory, or else the assembly that the template is in. `name` replaces the project's own.
    pub fn listing(stack: &str, template: Option<&Path>, name: Option<&str>) -> Result<Option<Self>, Report> {
        let here = std::env::current_dir().unwrap_or_default();
        let template = template.and_then(|path| path.canonicalize().ok());
        let starts = [template.as_deref().and_then(Path::parent), Some(&here)];
        let folders = starts.into_iter().flatten().flat_map(upwards);
        let files = folders
            .filter_map(|folder| PROJECT_FILES.iter().map(|it| folder.join(it)).find(|it| it.is_file()));
        let mut found = None;
        for file in files {
            found = in_file(stack, &shortened(file, &here), name)?;
            if found.is_some() {
                break;
            }
        }
        if let (None, Some(template)) = (&found, &template) {
            found = in_assembly(stack, template, &here, name)?;
        }
        // With an environment, a parameter that is meant for the other stacks is no fault.
        Ok(found.map(|project| Self { environment: Some(environment_of(stack).to_owned()), ..project }))
    }
}
