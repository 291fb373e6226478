//! `fanview completions`

use std::process::ExitCode;

use clap_complete::Shell;

use super::failure::{Outcome, print};

pub(super) const EXAMPLES: &str = "\
Examples:
  source <(fanview completions bash)    # in ~/.bashrc
  source <(fanview completions zsh)     # in ~/.zshrc, after compinit
  fanview completions fish > ~/.config/fish/completions/fanview.fish";

/// clap's script offers the options for an empty word, which keeps bash from offering files.
const FILES_FIRST: &str = r#"
_fanview_files_first() {
    _fanview "$@"
    [[ -n $2 ]] || COMPREPLY=($(compgen -W "${COMPREPLY[*]}" -X '[-[<]*'))
}
complete -F _fanview_files_first -o bashdefault -o default fanview
"#;

pub(super) fn run(shell: Shell, mut command: clap::Command) -> Outcome {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command, "fanview", &mut script);
    let rest = if shell == Shell::Bash { FILES_FIRST } else { "" };
    print(&(String::from_utf8_lossy(&script) + rest)).map(|()| ExitCode::SUCCESS)
}
