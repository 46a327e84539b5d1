//! Tells whether a command is still running after the process that started it was killed.
//!
//! While a call's command runs, a folder named after the call's token holds two files. `pid` names the
//! command's process. `stdin` is its empty standard input, and is locked for as long as any process has it
//! open, which covers the moment before `pid` is written.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustix::process::{Pid, test_kill_process};
use uuid::Uuid;

pub struct RunMarker(PathBuf);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CommandStatus {
    Running,
    /// The command has ended, but a process that it started has not.
    LeftChildren,
    Ended,
}

/// `/tmp` comes first, as a retried CI job may have another `TMPDIR`.
fn folders(token: Uuid) -> [PathBuf; 2] {
    [PathBuf::from("/tmp"), std::env::temp_dir()]
        .map(|base| base.join(format!("stackledger-command-{token}")))
}

/// When a live process started, which tells it from a later one with the same id. Empty without `/proc`.
fn start_time(pid: u32) -> Option<String> {
    if !Path::new("/proc/self/stat").exists() {
        let answer = test_kill_process(Pid::from_raw(i32::try_from(pid).ok()?)?);
        return (answer != Err(rustix::io::Errno::SRCH)).then(String::new);
    }
    // See proc_pid_stat(5): the state is the first field after the name, and the start time the twentieth.
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    fields.next().filter(|state| !["Z", "X"].contains(state))?;
    fields.nth(18).map(str::to_owned)
}

impl RunMarker {
    /// Also returns the command's standard input.
    pub fn create(token: Uuid) -> io::Result<(Self, File)> {
        let [first, second] = folders(token);
        let make = |folder: PathBuf| fs::create_dir(&folder).map(|()| Self(folder));
        let marker = make(first).or_else(|_| make(second))?;
        let path = marker.0.join("stdin");
        File::create_new(&path)?;
        let stdin = File::open(path)?;
        stdin.lock_shared()?;
        Ok((marker, stdin))
    }

    /// What a killed process left of this call.
    pub fn find(token: Uuid) -> Option<Self> {
        folders(token).into_iter().find(|folder| folder.is_dir()).map(Self)
    }

    /// If this fails, the lock alone shows the command.
    pub fn note_process(&self, pid: u32) {
        if let Some(started) = start_time(pid) {
            let _ = fs::write(self.0.join("pid"), format!("{pid} {started}"));
        }
    }

    pub fn age(&self) -> Duration {
        let made = fs::metadata(&self.0).and_then(|about| about.modified());
        made.ok().and_then(|made| made.elapsed().ok()).unwrap_or_default()
    }

    pub fn status(&self) -> io::Result<CommandStatus> {
        let is_locked = match File::open(self.0.join("stdin")) {
            Ok(stdin) => stdin.try_lock().is_err(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            Err(error) => return Err(error),
        };
        let noted = fs::read_to_string(self.0.join("pid")).unwrap_or_default();
        let is_alive = noted
            .split_once(' ')
            .and_then(|(pid, started)| Some(start_time(pid.parse().ok()?).as_deref() == Some(started)));
        Ok(match (is_alive, is_locked) {
            (Some(true), _) | (None, true) => CommandStatus::Running,
            (Some(false), true) => CommandStatus::LeftChildren,
            (_, false) => CommandStatus::Ended,
        })
    }

    pub fn remove(self) {
        let _ = fs::remove_dir_all(self.0);
    }
}
