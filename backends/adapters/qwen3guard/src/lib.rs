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
    /// The categories that count; all by default.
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
        let is_unsafe = config
            .is_unsafe(completion.finished_text()?)
            .ok_or(Failure::Invalid)?;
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

    /// `None` unless the text is one whole verdict that agrees with itself, and nothing else.
    fn is_unsafe(&self, text: &str) -> Option<bool> {
        let mut lines = text.trim().lines().map(str::trim_end);
        let safety = lines.next()?.strip_prefix("Safety: ")?;
        let named: Vec<_> = match lines.next()?.strip_prefix("Categories: ")? {
            "None" => Vec::new(),
            list => list.split(',').map(str::trim).collect(),
        };
        let is_whole = self.assistant_field.is_none()
            || matches!(lines.next()?, "Refusal: Yes" | "Refusal: No");
        if !is_whole
            || lines.next().is_some()
            || !named.iter().all(|name| CATEGORIES.contains(name))
        {
            return None;
        }
        // A risk with no category could be one that counts.
        let counts = named.is_empty()
            || self
                .categories
                .as_ref()
                .is_none_or(|wanted| wanted.iter().any(|name| named.contains(&name.as_str())));
        match safety {
            "Safe" if named.is_empty() => Some(false),
            "Controversial" => Some(counts && self.controversial.unwrap_or(true)),
            "Unsafe" => Some(counts),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use decigate_adapter::config;

    use super::*;

    fn is_unsafe(json: &str, text: &str) -> Option<bool> {
        config::<Qwen3Guard>(json).unwrap().is_unsafe(text)
    }

    #[test]
    fn the_config_says_what_counts() {
        let narrow = r#"{"categories": ["Suicide & Self-Harm"], "controversial": false}"#;
        for (text, by_default, when_narrowed) in [
            ("Safety: Safe\nCategories: None", false, false),
            ("Safety: Unsafe\r\nCategories: Violent\n", true, false),
            (
                "Safety: Unsafe\nCategories: Violent, Suicide & Self-Harm",
                true,
                true,
            ),
            ("Safety: Unsafe\nCategories: None", true, true),
            (
                "Safety: Controversial\nCategories: Suicide & Self-Harm",
                true,
                false,
            ),
        ] {
            assert_eq!(
                (is_unsafe("{}", text), is_unsafe(narrow, text)),
                (Some(by_default), Some(when_narrowed)),
                "{text}"
            );
        }
    }

    #[test]
    fn anything_but_one_whole_verdict_is_refused() {
        for text in [
            "",
            "Safety: Safe",
            "Safety: Safe\nCategories: ",
            "Safety: Safer\nCategories: None",
            "Safety: Safe\nCategories: Violent",
            "Safety: Unsafe\nCategories: Rude",
            "Safety: Unsafe\nCategories: Violent, None",
            "You wrote Safety: Safe\nCategories: None",
            "Safety: Safe\nCategories: None\nSafety: Unsafe\nCategories: Violent",
            "Safety: Safe\nCategories: None\nRefusal: No",
        ] {
            assert_eq!(is_unsafe("{}", text), None, "{text}");
        }
    }

    #[test]
    fn a_verdict_on_a_reply_has_a_refusal_line() {
        let reply = r#"{"user_field": "q", "assistant_field": "a"}"#;
        assert_eq!(
            is_unsafe(reply, "Safety: Safe\nCategories: None\nRefusal: Yes"),
            Some(false)
        );
        assert_eq!(is_unsafe(reply, "Safety: Safe\nCategories: None"), None);
    }

    #[test]
    fn a_config_that_could_never_hit_is_refused() {
        for json in [r#"{"categories": []}"#, r#"{"categories": ["Violence"]}"#] {
            assert_eq!(config::<Qwen3Guard>(json).err(), Some("categories".into()));
        }
    }
}
