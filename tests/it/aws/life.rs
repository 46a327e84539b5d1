//! What every type that is served through its service's API has to go through.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicIsize, Ordering::SeqCst};

use rustix::process::Signal;

use super::emulator::{Emulator, space_at};
use super::http;
use crate::support::{Json, Space, wait_until};

/// The resource under test is called `It`.
pub struct Life<'a> {
    /// Its `Resources` as created, as updated in place and as replaced, each with what `observe` must give.
    /// A type with no update, or no replacement, has None there.
    pub created: (Json, Json),
    pub updated: Option<(Json, Json)>,
    pub replaced: Option<(Json, Json)>,
    /// What the independent client sees of the object, given what `show` says of it. Null if it is gone.
    pub observe: &'a dyn Fn(&Json) -> Json,
    /// Changes or deletes the object behind stackledger's back.
    pub tamper: &'a dyn Fn(&Json),
}

pub fn template(resources: &Json) -> Json {
    serde_json::json!({"Resources": resources})
}

pub fn shown(space: &Space) -> Json {
    space.json("show app")["resources"]["It"].take()
}

impl Life<'_> {
    /// Create, update, drift, replace, rollback and delete.
    #[track_caller]
    pub fn run(&self, space: &Space) {
        let reach = |(resources, expected): &(Json, Json), flags: &str| {
            space.deploy(template(resources), &format!("--allow-data-loss {flags}")).exits(0);
            let it = shown(space);
            assert_eq!((self.observe)(&it), *expected, "{it}");
            space.run("plan app app.yaml --refresh --exit-code").exits(0);
            it
        };
        let mut it = reach(&self.created, "");
        let provider = space.rows("SELECT payload FROM events WHERE kind = 'added'").join("\n");
        assert!(!provider.contains("cloud control"), "{provider}");
        if let Some(updated) = &self.updated {
            let before = std::mem::replace(&mut it, reach(updated, ""));
            assert_eq!(before["physical_id"], it["physical_id"]);
        }
        (self.tamper)(&it);
        space.run("drift app --exit-code").exits(3).says("It");
        it = reach(self.updated.as_ref().unwrap_or(&self.created), "--refresh");
        if let Some(replaced) = &self.replaced {
            let before = std::mem::replace(&mut it, reach(replaced, ""));
            assert_ne!(before["physical_id"], it["physical_id"]);
            assert_eq!((self.observe)(&before), Json::Null, "the replaced object is still there");
        }
        space.run("rollback app --to 1 --yes --allow-data-loss").exits(0);
        it = shown(space);
        assert_eq!((self.observe)(&it), self.created.1, "after the rollback");
        space.run("destroy app --yes").exits(0);
        assert_eq!((self.observe)(&it), Json::Null, "after the destroy");
        space.run("verify").exits(0);
    }
}

/// Deploys and destroys again and again, with a kill after each changing request in turn, before its answer.
/// `resources` gives those of a round, and `check` runs after each `resume`, with whether they should exist.
pub fn survive_kills(emulator: &Emulator, resources: impl Fn() -> Json, check: impl Fn(&Space, bool)) {
    let (countdown, held) = (Arc::new(AtomicIsize::new(0)), Arc::new(AtomicBool::new(false)));
    let (left, hold, port) = (countdown.clone(), held.clone(), emulator.port);
    let proxy = http::serve(move |request| {
        let answer = request.forward(port);
        if !request.is_read() && left.fetch_sub(1, SeqCst) == 1 {
            hold.store(true, SeqCst);
            wait_until("the kill", || !hold.load(SeqCst));
        }
        answer
    });
    for request in 1.. {
        let space = space_at(proxy);
        space.write("app.yaml", template(&resources()).to_string());
        let mut kills = 0;
        for (command, should_exist) in [("deploy app app.yaml", true), ("destroy app", false)] {
            countdown.store(request, SeqCst);
            let mut running = space.start(&format!("{command} --yes --concurrency 1"));
            wait_until("the request or the end", || held.load(SeqCst) || running.has_ended());
            if held.load(SeqCst) {
                running.signal(Signal::KILL);
                running.wait();
                held.store(false, SeqCst);
                kills += 1;
                space.run("resume app --yes").exits(0);
            } else {
                running.wait().exits(0);
            }
            check(&space, should_exist);
        }
        if kills == 0 {
            return assert!(request > 1, "no request changed anything");
        }
    }
}

/// A resource called `It`, beside some others.
pub fn it_with(kind: &str, properties: Json, mut others: Json) -> Json {
    others["It"] = serde_json::json!({"Type": kind, "Properties": properties});
    others
}

/// `survive_kills` for resources that are made from a name, which is new in each round.
pub fn survive_kills_named(
    emulator: &Emulator,
    resources: impl Fn(&str) -> Json,
    check: impl Fn(&str, bool),
) {
    let name = std::cell::RefCell::new(String::new());
    let round = || {
        name.replace(super::emulator::unique("killed"));
        resources(&name.borrow())
    };
    survive_kills(emulator, round, |_, exists| check(&name.borrow(), exists));
}

/// Deploys `app.yaml`, and kills the deployment at the first request for an action. The request reaches
/// the emulator only if `arrives`. The space that is returned can be resumed.
pub fn killed_at(
    emulator: &Emulator,
    action: &'static str,
    arrives: bool,
    prepare: impl Fn(&Space),
) -> Space {
    let (armed, held) = (Arc::new(AtomicBool::new(false)), Arc::new(AtomicBool::new(false)));
    let (arm, hold, port) = (armed.clone(), held.clone(), emulator.port);
    let space = space_at(http::serve(move |request| {
        if request.action() != action || !arm.swap(false, SeqCst) {
            return request.forward(port);
        }
        if arrives {
            request.forward(port);
        }
        hold.store(true, SeqCst);
        wait_until("the kill", || !hold.load(SeqCst));
        Vec::new()
    }));
    prepare(&space);
    armed.store(true, SeqCst);
    let mut running = space.start("deploy app app.yaml --yes");
    wait_until(action, || held.load(SeqCst) || running.has_ended());
    assert!(held.load(SeqCst), "{:?}", running.wait());
    running.signal(Signal::KILL);
    running.wait();
    held.store(false, SeqCst);
    space
}
