//! What a command printed, and how it ended.

use std::process::Command;

#[derive(Debug)]
pub struct Output {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command) -> Self {
        let output = command
            .output()
            .unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout,
            stderr,
        }
    }

    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Asserts the exit code, and that the output names the cause.
    #[track_caller]
    pub fn fails(&self, code: i32, cause: &str) {
        let text = format!("{}{}", self.stdout, self.stderr);
        assert!(
            self.code == code && text.contains(cause),
            "expected exit {code} naming {cause:?}; got exit {}:\n{text}",
            self.code
        );
    }
}
