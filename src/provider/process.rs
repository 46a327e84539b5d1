//! Runs a program once, with a time limit and a bound on its output.

use std::fs::File;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

const MAX_OUTPUT_BYTES: u64 = 16 << 20;
/// How long output is awaited once the program has ended: a server that it started may keep the pipes open.
const LINGER: Duration = Duration::from_secs(1);
const STDERR_LINES_SHOWN: usize = 20;
const STDERR_LINE_BYTES: usize = 16 << 10;

/// What opens the ledger and its secrets. No child inherits these.
pub const LEDGER_VARIABLES: [&str; 4] =
    ["STACKLEDGER_KEY", "STACKLEDGER_KEY_FILE", "STACKLEDGER_LEDGER", "PGPASSWORD"];
const STDERR_MASK: &str = "**** (masked, as the program handles a secret)";

pub struct ProcessOutput {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

pub enum ProcessError {
    NotStarted(String),
    NoAnswer(String),
}

/// Keeps the start of a stream, and drains the rest so that the program is never blocked on it.
async fn capture(stream: Option<impl AsyncRead + Unpin>, into: &mut Vec<u8>) {
    if let Some(mut stream) = stream {
        let _ = (&mut stream).take(MAX_OUTPUT_BYTES).read_to_end(into).await;
        let _ = tokio::io::copy(&mut stream, &mut tokio::io::sink()).await;
    }
}

/// Runs a program that is given no secret. `name` is what a message calls it.
pub async fn run(
    command: Command,
    name: &str,
    input: &[u8],
    timeout: Duration,
) -> Result<ProcessOutput, ProcessError> {
    finish(start(command, None)?, name, input, timeout, false).await
}

/// Without a file for its standard input, the program reads what `finish` sends.
pub fn start(mut command: Command, stdin: Option<File>) -> Result<Child, ProcessError> {
    let program = command.as_std().get_program().to_owned();
    for name in LEDGER_VARIABLES {
        // A template may set one on purpose.
        if command.as_std().get_envs().all(|(set, _)| set != name) {
            command.env_remove(name);
        }
    }
    // In a group of its own, it is spared the terminal's Ctrl-C, and a time-out ends its children too.
    command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::piped());
    let started = command.stdin(stdin.map_or_else(Stdio::piped, Stdio::from)).spawn();
    started.map_err(|error| ProcessError::NotStarted(format!("cannot start {}: {error}", program.display())))
}

/// A program that `knows_secret` may print any part of it, so all of its standard error is masked.
pub async fn finish(
    mut child: Child,
    name: &str,
    input: &[u8],
    timeout: Duration,
    knows_secret: bool,
) -> Result<ProcessOutput, ProcessError> {
    let group = child.id().and_then(|id| Pid::from_raw(i32::try_from(id).ok()?));
    let (stdin, from_stdout, from_stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let send = async {
        // A program that exits without reading is judged by what it printed.
        if let Some(mut stdin) = stdin {
            let _ = stdin.write_all(input).await;
        }
    };
    let talk = async {
        let streams = async {
            tokio::join!(send, capture(from_stdout, &mut stdout), capture(from_stderr, &mut stderr))
        };
        let ended = async {
            let _ = child.wait().await;
            tokio::time::sleep(LINGER).await;
        };
        tokio::select! {
            biased;
            _ = streams => {}
            () = ended => {}
        }
        child.wait().await
    };
    let ended = tokio::time::timeout(timeout, talk).await;
    if knows_secret && !stderr.is_empty() {
        stderr = STDERR_MASK.into();
    }
    match ended {
        Ok(Ok(status)) => Ok(ProcessOutput { status, stdout, stderr }),
        Ok(Err(error)) => Err(ProcessError::NoAnswer(format!("lost {name}: {error}"))),
        Err(_) => {
            let _ = group.map(|group| kill_process_group(group, Signal::KILL));
            let _ = child.wait().await;
            let what = format!("{name} gave no answer within {} s", timeout.as_secs_f64());
            Err(ProcessError::NoAnswer(with_stderr(what, &stderr)))
        }
    }
}

/// Adds the end of a program's standard error to a message. Lines are kept whole or left out, because a
/// secret that is cut in two would no longer be recognised and masked.
pub fn with_stderr(message: String, stderr: &[u8]) -> String {
    let text = String::from_utf8_lossy(stderr);
    let lines: Vec<&str> =
        text.lines().filter(|line| !line.trim().is_empty() && line.len() <= STDERR_LINE_BYTES).collect();
    match &lines[lines.len().saturating_sub(STDERR_LINES_SHOWN)..] {
        [] => message,
        tail => format!("{message}; its standard error:\n{}", tail.join("\n")),
    }
}
