//! A replacement that deletes first spares what is still in use.

use crate::support::Space;
use crate::support::cloud::things;

#[test]
fn an_object_that_an_excluded_resource_uses_is_not_deleted_first() {
    let space = &Space::sqlite();
    space.deploy(things(&["Db Zone=a Size=2", "App Uses=Db"]), "").exits(0);
    let flags = "--delete-before-replace Db --exclude App";
    // The user stays in the template or is dropped from it, and the replacement is certain or only possible.
    for next in [&["Db Zone=b", "App Uses=Db"][..], &["Db Zone=b"], &["Db Zone=a Size=1", "App Uses=Db"]] {
        space.deploy(things(next), flags).exits(2).says("App, which --exclude keeps").says("--exclude Db");
        space.deploy(things(next), &format!("{flags} --exclude Db")).exits(0);
    }
    assert_eq!(space.effects(), ["CREATE Db", "CREATE App"]);
}

#[test]
fn nor_is_one_that_a_call_in_doubt_uses() {
    let space = &Space::sqlite();
    space.script("CREATE-App", "crash*");
    space.deploy(things(&["Db Zone=a", "App Uses=Db"]), "--on-failure stop").exits(1);
    let next = things(&["Db Zone=b", "App Uses=Db", "Other"]);
    space.deploy(next, "--delete-before-replace Db").exits(1).says("in doubt");
    assert_eq!(space.effects(), ["CREATE Db", "CREATE Other"]);
}
