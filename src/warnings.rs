//! Gathers the warnings that come up anywhere in a plan or a deployment, so that they are part of its result.

use std::cell::RefCell;

use crate::model::warning::Warning;

tokio::task_local! {
    static GATHERED: RefCell<Vec<Warning>>;
}

/// Adds a warning to the result of the work under way. Outside any, it is logged.
pub fn warn(code: &str, message: impl Into<String>) {
    let warning = Warning::new(code, message);
    let added = GATHERED.try_with(|gathered| {
        if !gathered.borrow().contains(&warning) {
            gathered.borrow_mut().push(warning.clone());
        }
    });
    if added.is_err() {
        tracing::warn!("{}", warning.message);
    }
}

pub fn so_far() -> Vec<Warning> {
    GATHERED.try_with(|gathered| gathered.borrow().clone()).unwrap_or_default()
}

/// Returns a result with its warnings. After an error they pass to the work around this.
pub async fn gather<T, E>(work: impl Future<Output = Result<T, E>>) -> Result<(T, Vec<Warning>), E> {
    let work = Box::pin(work);
    match GATHERED.scope(RefCell::default(), async { (work.await, so_far()) }).await {
        (Ok(done), warnings) => Ok((done, warnings)),
        (Err(error), warnings) => {
            warnings.into_iter().for_each(|warning| warn(&warning.code, warning.message));
            Err(error)
        }
    }
}
