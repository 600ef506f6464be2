//! A backend's `languages`.

use decigate_rulepacks::language::{Coverage, Language};
use serde::{Deserialize, Serialize};

const ANY_LANGUAGE: &str = "*";

/// The languages that a backend reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "Vec<String>", into = "Vec<String>")]
pub enum Languages {
    Any,
    Only(Coverage),
}

#[derive(Debug, thiserror::Error)]
#[error(r#"write `languages` as tags, such as ["en", "de"], or as ["*"] for any"#)]
pub struct NotLanguages;

impl Languages {
    pub fn covers(&self, language: Language) -> bool {
        match self {
            Self::Any => true,
            Self::Only(coverage) => coverage.covers(language),
        }
    }
}

impl TryFrom<Vec<String>> for Languages {
    type Error = NotLanguages;

    fn try_from(tags: Vec<String>) -> Result<Self, NotLanguages> {
        if tags == [ANY_LANGUAGE] {
            return Ok(Self::Any);
        }
        let languages: Option<Vec<_>> = tags
            .iter()
            .map(|tag| Language::from_tag(tag.trim()))
            .collect();
        match languages {
            Some(languages) if !languages.is_empty() => Ok(Self::Only(Coverage::of([languages]))),
            _ => Err(NotLanguages),
        }
    }
}

impl From<Languages> for Vec<String> {
    fn from(languages: Languages) -> Self {
        match languages {
            Languages::Any => vec![ANY_LANGUAGE.into()],
            Languages::Only(coverage) => coverage.languages().map(String::from).collect(),
        }
    }
}
