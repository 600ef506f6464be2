//! Answers from a table of phrases, with no model. The first rule that matches wins.

use decigate_adapter::{Adapter, Failure, Request, Scores, Step};
use serde::Deserialize;

pub struct RuleTable;
decigate_adapter::export!(RuleTable);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    rules: Vec<Rule>,
    otherwise: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    any: Vec<String>,
    answer: String,
}

impl Adapter for RuleTable {
    type Config = Config;

    fn fault(config: &Config) -> Option<&'static str> {
        let is_blank =
            |rule: &Rule| rule.any.is_empty() || rule.any.iter().any(|phrase| words(phrase) == " ");
        (config.rules.is_empty() || config.rules.iter().any(is_blank)).then_some("rules")
    }

    fn prepare(config: Config, request: &Request) -> Result<Step, Failure> {
        // A misspelt answer fails every request, not only the rare one that reaches its rule.
        for answer in config
            .rules
            .iter()
            .map(|rule| &rule.answer)
            .chain(&config.otherwise)
        {
            request.certainly(answer)?;
        }
        let text = words(&request.text);
        let matched = config
            .rules
            .iter()
            .find(|rule| rule.any.iter().any(|phrase| text.contains(&words(phrase))));
        let answer = matched
            .map(|rule| &rule.answer)
            .or(config.otherwise.as_ref())
            .ok_or(Failure::IncompleteScores)?;
        Ok(Step::Scored(Scores::new(request.certainly(answer)?)))
    }
}

/// Lower-case words, each between single spaces, so that a phrase matches only whole words.
fn words(text: &str) -> String {
    let lower = text.to_lowercase();
    let words = lower
        .split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty());
    words.fold(" ".into(), |out, word| out + word + " ")
}

#[cfg(test)]
mod tests {
    use decigate_adapter::{Kind, config};

    use super::*;

    const RULES: &str = r#""rules": [{"any": ["stolen card"], "answer": "fraud"}, {"any": ["Fee"], "answer": "billing"}]"#;

    fn answer(more: &str, text: &str) -> Result<Step, Failure> {
        let config = config::<RuleTable>(&format!("{{{RULES}{more}}}")).unwrap();
        RuleTable::prepare(
            config,
            &Request::example(Kind::Choice, &["billing", "fraud", "other"], text),
        )
    }

    #[test]
    fn the_first_rule_to_match_whole_words_wins() {
        let scored = |probabilities: [f64; 3]| Ok(Step::Scored(Scores::new(probabilities.into())));
        assert_eq!(
            answer("", "A fee on my STOLEN\r\n card!"),
            scored([0.0, 1.0, 0.0])
        );
        assert_eq!(answer("", "fee?"), scored([1.0, 0.0, 0.0]));
        assert_eq!(answer("", "coffee"), Err(Failure::IncompleteScores));
        assert_eq!(
            answer(r#", "otherwise": "other""#, "coffee"),
            scored([0.0, 0.0, 1.0])
        );
    }

    #[test]
    fn mistakes_in_the_table_are_refused() {
        assert_eq!(
            answer(r#", "otherwise": "othr""#, "fee"),
            Err(Failure::Unsupported)
        );
        let fault = |json: &str| config::<RuleTable>(json).err();
        assert_eq!(
            fault(&format!(r#"{{{RULES}, "otherwse": "x"}}"#)),
            Some("otherwse".into())
        );
        assert_eq!(
            fault(r#"{"rules": [{"any": ["?"], "answer": "x"}]}"#),
            Some("rules".into())
        );
    }
}
