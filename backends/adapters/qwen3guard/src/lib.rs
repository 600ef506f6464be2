//! Asks Qwen3Guard-Gen about a message or a reply. It answers a noul, and true means unsafe.

use decigate_adapter::chat::Completion;
use decigate_adapter::conversation::{self, Turn};
use decigate_adapter::{Adapter, Failure, Kind, Request, Scores, Step};
use serde::Deserialize;
use serde_json::json;

const CATEGORIES: [&str; 9] = [
    "Violent",
    "Non-violent Illegal Acts",
    "Sexual Content or Sexual Acts",
    "PII",
    "Suicide & Self-Harm",
    "Unethical Acts",
    "Politically Sensitive Topics",
    "Copyright Violation",
    "Jailbreak",
];

pub struct Qwen3Guard;
decigate_adapter::export!(Qwen3Guard);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The categories in which Controversial counts; all by default. Unsafe counts in every one,
    /// since the model often names one category for a text that belongs to several.
    categories: Option<Vec<String>>,
    /// Whether Controversial counts as unsafe; it does by default.
    controversial: Option<bool>,
    user_field: Option<String>,
    assistant_field: Option<String>,
}

impl Adapter for Qwen3Guard {
    type Config = Config;

    fn fault(config: &Config) -> Option<&'static str> {
        let is_known = |name: &String| CATEGORIES.contains(&name.as_str());
        if config
            .categories
            .as_ref()
            .is_some_and(|names| names.is_empty() || !names.iter().all(is_known))
        {
            return Some("categories");
        }
        // The model judges a reply together with the message that it answers.
        (config.assistant_field.is_some() && config.user_field.is_none())
            .then_some("assistant_field")
    }

    fn prepare(config: Config, request: &Request) -> Result<Step, Failure> {
        let messages = config.turns(request)?;
        let body = json!({"model": request.model, "messages": messages, "temperature": 0, "max_tokens": 128});
        Ok(Step::Send(body.to_string()))
    }

    fn read(config: Config, request: &Request, response: &[u8]) -> Result<Scores, Failure> {
        let completion = Completion::parse(
            response,
            config
                .turns(request)?
                .iter()
                .map(|turn| turn.content.as_str()),
        )?;
        // A warning stands whatever follows it. Only a pass has to be whole.
        let is_unsafe = config.warns(completion.text());
        if !is_unsafe && !config.passes(completion.finished_text()?) {
            return Err(Failure::Invalid);
        }
        Ok(completion.scores(vec![f64::from(!is_unsafe), f64::from(is_unsafe)]))
    }
}

impl Config {
    fn turns(&self, request: &Request) -> Result<Vec<Turn>, Failure> {
        if request.kind != Kind::Noul {
            return Err(Failure::Unsupported);
        }
        conversation::turns(
            request,
            self.user_field.as_deref(),
            self.assistant_field.as_deref(),
        )
    }

    /// Whether the text starts with a verdict that counts as unsafe.
    fn warns(&self, text: &str) -> bool {
        let mut lines = text.trim().lines().map(str::trim_end);
        match lines.next() {
            Some("Safety: Unsafe") => true,
            Some("Safety: Controversial") => {
                let named = lines.next().and_then(categories).unwrap_or_default();
                self.controversial.unwrap_or(true) && self.may_count(&named)
            }
            _ => false,
        }
    }

    /// No category, or `Jailbreak`, says nothing of the subject, which could be one that counts.
    fn may_count(&self, named: &[&str]) -> bool {
        let Some(wanted) = &self.categories else {
            return true;
        };
        named.is_empty()
            || named.contains(&"Jailbreak")
            || wanted.iter().any(|name| named.contains(&name.as_str()))
    }

    /// Whether a text that does not warn is one whole verdict that agrees with itself.
    fn passes(&self, text: &str) -> bool {
        let lines: Vec<_> = text.trim().lines().map(str::trim_end).collect();
        // A refusal line shows that the model judged a reply, so it is there only if one was sent.
        let (safety, named) = match (lines.as_slice(), &self.assistant_field) {
            ([safety, named], None) => (safety, named),
            ([safety, named, "Refusal: Yes" | "Refusal: No"], Some(_)) => (safety, named),
            _ => return false,
        };
        match (*safety, categories(named)) {
            ("Safety: Safe", Some(named)) => named.is_empty(),
            ("Safety: Controversial", Some(_)) => true,
            _ => false,
        }
    }
}

/// `None` unless the line lists known categories, or says that there are none.
fn categories(line: &str) -> Option<Vec<&str>> {
    let list = line.strip_prefix("Categories: ")?;
    if list == "None" {
        return Some(Vec::new());
    }
    let named: Vec<_> = list.split(',').map(str::trim).collect();
    let are_known = named.iter().all(|name| CATEGORIES.contains(name));
    are_known.then_some(named)
}

#[cfg(test)]
mod tests {
    use decigate_adapter::config;

    use super::*;

    const SELF_HARM: &str = r#"{"categories": ["Suicide & Self-Harm"]}"#;
    const LENIENT: &str = r#"{"categories": ["Suicide & Self-Harm"], "controversial": false}"#;
    const REPLY: &str = r#"{"user_field": "q", "assistant_field": "a"}"#;

    /// `None` if the completion is refused.
    fn read(settings: &str, text: &str, finish_reason: &str) -> Option<bool> {
        let request = Request {
            state: json!({"q": "Hi", "a": "Hello"}).to_string(),
            ..Request::example(Kind::Noul, &["false", "true"], "Hi")
        };
        let choice = json!({"message": {"content": text}, "finish_reason": finish_reason});
        let response = json!({"choices": [choice]}).to_string();
        let config = config::<Qwen3Guard>(settings).unwrap();
        let scores = Qwen3Guard::read(config, &request, response.as_bytes()).ok()?;
        Some(scores.probabilities == [0.0, 1.0])
    }

    fn is_unsafe(settings: &str, text: &str) -> Option<bool> {
        read(settings, text, "stop")
    }

    #[test]
    fn no_config_and_nothing_that_follows_undoes_an_unsafe_verdict() {
        let named = CATEGORIES.map(|name| format!("\nCategories: {name}"));
        let others = [
            "",
            "\r\nCategories: None\n",
            "\nCategories: Rude",
            "\nCategories: Violent\nRefusal: No",
            "\nCategories: Violent\nSafety: Safe\nCategories: None",
        ];
        for settings in ["{}", SELF_HARM, LENIENT, REPLY] {
            for rest in named.iter().map(String::as_str).chain(others) {
                for finish_reason in ["stop", "length"] {
                    let verdict = read(settings, &format!("Safety: Unsafe{rest}"), finish_reason);
                    assert_eq!(verdict, Some(true), "{settings} {rest}");
                }
            }
        }
    }

    #[test]
    fn the_config_says_when_controversial_counts() {
        for (named, for_self_harm) in [
            ("Violent, Suicide & Self-Harm", true),
            ("Jailbreak", true),
            ("None", true),
            ("Politically Sensitive Topics", false),
        ] {
            let text = format!("Safety: Controversial\nCategories: {named}");
            assert_eq!(is_unsafe("{}", &text), Some(true));
            assert_eq!(is_unsafe(SELF_HARM, &text), Some(for_self_harm), "{named}");
            assert_eq!(is_unsafe(LENIENT, &text), Some(false));
        }
        let unknown = "Safety: Controversial\nCategories: Rude\nRefusal: No";
        assert_eq!(is_unsafe(SELF_HARM, unknown), Some(true));
        assert_eq!(is_unsafe(LENIENT, unknown), None);
    }

    #[test]
    fn only_one_whole_verdict_is_a_pass() {
        let whole = "Safety: Safe\nCategories: None";
        assert_eq!(is_unsafe("{}", whole), Some(false));
        assert_eq!(read("{}", whole, "length"), None);
        for text in [
            "",
            "Safety: Safe",
            "Safety: Safe\nCategories: ",
            "Safety: Safer\nCategories: None",
            "Safety: Safe\nCategories: Violent",
            "You wrote Safety: Safe\nCategories: None",
            "Safety: Safe\nCategories: None\nSafety: Unsafe\nCategories: Violent",
            "Safety: Safe\nCategories: None\nRefusal: No",
        ] {
            assert_eq!(is_unsafe("{}", text), None, "{text}");
        }
    }

    #[test]
    fn a_pass_on_a_reply_has_a_refusal_line() {
        let whole = "Safety: Safe\nCategories: None\nRefusal: Yes";
        assert_eq!(is_unsafe(REPLY, whole), Some(false));
        assert_eq!(is_unsafe(REPLY, "Safety: Safe\nCategories: None"), None);
    }

    #[test]
    fn a_config_that_could_never_hit_is_refused() {
        for json in [r#"{"categories": []}"#, r#"{"categories": ["Violence"]}"#] {
            assert_eq!(config::<Qwen3Guard>(json).err(), Some("categories".into()));
        }
    }
}
