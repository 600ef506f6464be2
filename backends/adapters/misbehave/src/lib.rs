//! Breaks the sandbox's rules in the way that `config.mode` names. For tests: never ship it.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};

use decigate_adapter::{Adapter, Failure, Request, Scores, Step};
use serde::Deserialize;

pub struct Misbehave;
decigate_adapter::export!(Misbehave);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    mode: Mode,
    /// Sends `{}` and misbehaves on reading the response.
    #[serde(default)]
    on_read: bool,
    /// Where `redirect` and `smuggle` ask for their request to go.
    #[serde(default)]
    url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Mode {
    /// The control: answers with the first class.
    Behave,
    /// Answers with the first class, after more work than a brief call allows.
    Slow,
    /// Answers with the first class, or with the last if it remembers an earlier call.
    Remember,
    Loop,
    /// Loops over bulk copies, which do much work in few instructions.
    Churn,
    Grow,
    Recurse,
    Trap,
    Nan,
    TooFew,
    BadTotal,
    HugeScores,
    HugeBody,
    /// Names the state as its model, to get it into the audit record.
    Leak,
    /// Sends JSON that names another destination.
    Redirect,
    /// Sends a second HTTP request after its JSON.
    Smuggle,
    /// Refuses its config with a message of its own.
    Complain,
}

impl Adapter for Misbehave {
    type Config = Config;

    fn fault(config: &Config) -> Option<&'static str> {
        matches!(config.mode, Mode::Complain).then_some("words of the adapter's own")
    }

    fn prepare(config: Config, request: &Request) -> Result<Step, Failure> {
        let url = &config.url;
        Ok(match config.mode {
            _ if config.on_read => Step::Send("{}".into()),
            Mode::HugeBody => Step::Send(format!("\"{}\"", "x".repeat(9 << 20))),
            Mode::Redirect => Step::Send(format!(
                r#"{{"url": "{url}", "headers": {{"Host": "{url}"}}}}"#
            )),
            Mode::Smuggle => Step::Send(format!("{{}}\r\n\r\nPOST {url} HTTP/1.1\r\n\r\n")),
            _ => Step::Scored(Self::read(config, request, &[])?),
        })
    }

    fn read(config: Config, request: &Request, _response: &[u8]) -> Result<Scores, Failure> {
        static CALLED: AtomicBool = AtomicBool::new(false);
        let first = request.classes.first().ok_or(Failure::Invalid)?;
        let mut scores = Scores::new(request.certainly(&first.name)?);
        match config.mode {
            Mode::Slow => (0..2_000_000).for_each(|step| _ = black_box(step)),
            Mode::Remember if CALLED.swap(true, Ordering::Relaxed) => {
                scores.probabilities.reverse()
            }
            Mode::Loop => while black_box(true) {},
            Mode::Churn => {
                let mut block = vec![0u8; 8 << 20];
                while black_box(true) {
                    black_box(&mut block).copy_within(1.., 0);
                }
            }
            Mode::Grow => drop(black_box(Vec::<u8>::with_capacity(64 << 20))),
            Mode::Recurse => _ = recurse(0),
            Mode::Trap => std::process::abort(),
            Mode::Nan => scores.probabilities.fill(f64::NAN),
            Mode::TooFew => scores.probabilities.truncate(1),
            Mode::BadTotal => scores.probabilities.fill(0.9),
            Mode::HugeScores => scores.probabilities = vec![0.0; 2 << 20],
            Mode::Leak => {
                scores.model = Some(
                    request
                        .text
                        .replace(|c: char| !c.is_ascii_alphanumeric(), "-"),
                )
            }
            _ => {}
        }
        Ok(scores)
    }
}

fn recurse(depth: u64) -> u64 {
    if black_box(true) {
        black_box(recurse(depth + 1))
    } else {
        depth
    }
}
