//! Running the manual's commands as they are printed.

use std::process::Command;

use crate::{Output, Site, tools};

/// The code blocks in one language under a `##` heading of a page, in order.
pub fn blocks(page: &str, heading: &str, language: &str) -> Vec<String> {
    let text = std::fs::read_to_string(tools::repository().join(page)).unwrap();
    let section = text
        .split("\n## ")
        .find(|section| section.lines().next() == Some(heading))
        .unwrap();
    section
        .split("```")
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .map(Into::into)
        .collect()
}

impl Site {
    /// Runs shell commands in this folder, up to the first that fails, with the binary on the PATH.
    pub fn shell(&self, script: &str, variables: &[(&str, &str)]) -> Output {
        let path = format!(
            "{}:{}",
            tools::binary().parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let mut shell = Command::new("sh");
        shell
            .args(["-exc", script])
            .current_dir(self.dir())
            .env("PATH", path)
            .env("DECIGATE_DIR", self.dir());
        shell
            .env_remove("DECIGATE_KEY")
            .env_remove("DECIGATE_AUDIT_URL");
        Output::of(shell.envs(self.env.clone()).envs(variables.iter().copied()))
    }
}
