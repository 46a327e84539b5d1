//! `completions`

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::cli::{Cli, Exit, terminal};

/// Print the script that completes commands and flags in a shell
#[derive(Args)]
#[command(after_help = "Examples:\n  \
    stackledger completions bash > ~/.local/share/bash-completion/completions/stackledger\n  \
    stackledger completions fish > ~/.config/fish/completions/stackledger.fish")]
pub struct CompletionsArgs {
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

impl CompletionsArgs {
    pub fn run(self) -> Exit {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "stackledger", &mut script);
        terminal::print(&String::from_utf8_lossy(&script));
        Exit::Done
    }
}
