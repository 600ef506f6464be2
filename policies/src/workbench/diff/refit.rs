//! How a calibration differs from the one that it replaces.

use std::fmt;

use jiff::Timestamp;
use serde::Serialize;

use super::{Calibration, Edition, QuestionFit};
use crate::workbench::list;

/// A calibration that takes the place of another.
#[derive(Clone, Debug, Serialize)]
pub struct Refit {
    pub spec: String,
    pub file: String,
    pub expired_before: Timestamp,
    pub expires: Timestamp,
    pub questions: Vec<QuestionChange>,
}

#[derive(Clone, Debug, Serialize)]
pub struct QuestionChange {
    /// `None` if the question had no calibration.
    pub before: Option<QuestionFit>,
    pub after: QuestionFit,
    pub new_classifier: bool,
    /// Each answer whose old examples are now nearest to another answer, and that answer.
    pub moved: Vec<(String, String)>,
}

pub(super) fn changes(before: &Edition<'_>, after: &Edition<'_>) -> Vec<Refit> {
    let mut refits = Vec::new();
    for new in after.calibrations.iter().filter(|new| new.void.is_none()) {
        let same_spec = || {
            before
                .calibrations
                .iter()
                .filter(|old| old.spec == new.spec)
        };
        if same_spec().any(|old| old.id == new.id) {
            continue;
        }
        // A file under a new name can take over from the old one just as well.
        let same_file = same_spec().find(|old| old.file == new.file);
        if let Some(old) = same_file.or_else(|| same_spec().next()) {
            refits.push(Refit::new(old, new));
        }
    }
    refits
}

impl Refit {
    fn new(old: &Calibration, new: &Calibration) -> Self {
        let change = |after: &QuestionFit| {
            let mut earlier = old.questions.iter();
            let before = earlier.find(|before| before.question == after.question);
            QuestionChange {
                new_classifier: before.is_none_or(|before| before.classifier != after.classifier),
                moved: before.map_or_else(Vec::new, |before| moved(before, after)),
                before: before.cloned(),
                after: after.clone(),
            }
        };
        Self {
            spec: new.spec.clone(),
            file: new.file.clone(),
            expired_before: old.expires,
            expires: new.expires,
            questions: new.questions.iter().map(change).collect(),
        }
    }
}

/// Two labels that were swapped leave every figure as it was, and show only here.
fn moved(before: &QuestionFit, after: &QuestionFit) -> Vec<(String, String)> {
    let mut moves = Vec::new();
    for (answer, old) in &before.centroids {
        let mut comparable: Vec<_> = after.centroids.iter().collect();
        comparable.retain(|(_, new)| new.len() == old.len());
        // Of two that are equally near, the answer itself comes first.
        comparable.sort_by_key(|(other, _)| other != answer);
        let nearest = comparable
            .into_iter()
            .min_by(|(_, a), (_, b)| distance(old, a).total_cmp(&distance(old, b)));
        if let Some((other, _)) = nearest
            && other != answer
        {
            moves.push((answer.clone(), other.clone()));
        }
    }
    moves
}

/// Squared, which ranks alike.
fn distance(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

impl fmt::Display for Refit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let day = |time: Timestamp| time.strftime("%F").to_string();
        write!(
            f,
            "{} in {}, until {} (was {})",
            self.spec,
            self.file,
            day(self.expires),
            day(self.expired_before)
        )?;
        for question in &self.questions {
            write!(f, "\n    {question}")?;
        }
        Ok(())
    }
}

impl fmt::Display for QuestionChange {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.new_classifier {
            "a new classifier, which may give other answers"
        } else {
            "the same classifier, with new thresholds"
        };
        write!(f, "{}: {what}", self.after.question)?;
        if !self.moved.is_empty() {
            let moves = self.moved.iter();
            let moves = moves.map(|(old, new)| format!("`{old}` now looks like `{new}`"));
            write!(f, "\n      check the labels: what was {}", list(moves))?;
        }
        write!(f, "\n      now: {}", self.after)?;
        match &self.before {
            Some(before) => write!(f, "\n      was: {before}"),
            None => Ok(()),
        }
    }
}

impl fmt::Display for QuestionFit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let automation = self.automation * 100.0;
        write!(f, "acts on {automation:.1}% of {} rows", self.rows)?;
        match self.error_bound {
            Some(bound) => write!(f, ", with at most {:.1}% of acts wrong", bound * 100.0),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::STARTER;
    use crate::tests::{TENANTS, load};
    use crate::workbench::Diff;

    fn calibration(id: &str, classifier: &str, centres: [f32; 3]) -> Calibration {
        let answers = ["billing", "tech", "fraud"].map(String::from);
        let centroids = answers.into_iter().zip(centres.map(|centre| vec![centre]));
        Calibration {
            id: id.into(),
            file: "calibration/s0.json".into(),
            spec: "s0".into(),
            questions: vec![QuestionFit {
                question: "q".into(),
                classifier: classifier.into(),
                rows: 400,
                automation: 0.5,
                error_bound: Some(0.02),
                centroids: centroids.collect(),
            }],
            ..Calibration::default()
        }
    }

    /// What a signer sees when `new` replaces a calibration of the classifier `first`.
    fn openings(new: Calibration) -> String {
        let (book, _) = load(TENANTS, STARTER);
        let files = BTreeMap::new();
        let edition = |calibration| Edition {
            book: &book,
            files: &files,
            calibrations: vec![calibration],
        };
        let old = calibration("old", "first", [0.0, 1.0, 2.0]);
        Diff::new(&edition(old), &edition(new)).openings(10)
    }

    #[test]
    fn the_same_calibration_or_a_void_one_opens_nothing() {
        let same = calibration("old", "first", [0.0, 1.0, 2.0]);
        assert_eq!(openings(same), "Opens nothing.\n");
        let mut void = calibration("new", "second", [0.0, 1.0, 2.0]);
        void.void = Some("it has expired".into());
        assert_eq!(openings(void), "Opens nothing.\n");
    }

    #[test]
    fn a_renewal_shows_its_figures_beside_the_old_ones() {
        let mut renewed = calibration("new", "first", [0.0, 1.0, 2.0]);
        renewed.expires = "2030-01-31T12:00:00Z".parse().unwrap();
        renewed.questions[0].automation = 0.75;
        renewed.questions[0].rows = 900;
        let expected = "\
Recalibrates:
  s0 in calibration/s0.json, until 2030-01-31 (was 1970-01-01)
    q: the same classifier, with new thresholds
      now: acts on 75.0% of 900 rows, with at most 2.0% of acts wrong
      was: acts on 50.0% of 400 rows, with at most 2.0% of acts wrong
";
        assert_eq!(openings(renewed), expected);
    }

    #[test]
    fn swapped_labels_are_named_and_a_small_shift_is_not() {
        let shifted = openings(calibration("new", "second", [0.2, 1.1, 1.9]));
        assert!(shifted.contains("a new classifier") && !shifted.contains("check the labels"));
        let mut swapped = calibration("new", "second", [1.0, 0.0, 2.0]);
        swapped.file = "calibration/renamed.json".into();
        let moves = "`billing` now looks like `tech` and `tech` now looks like `billing`\n";
        assert!(openings(swapped).contains(moves));
    }
}
