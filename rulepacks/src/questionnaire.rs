//! Reads a questionnaire's answer together with its question.
//!
//! An answer counts only if nothing but filler parts it from its question, or from a label such as
//! `valueCoding`. A question with no such answer is left for the other rules to see.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::letters::Letters;
use crate::pattern::Pattern;
use crate::search::Search;
use crate::spans::merge;

/// The most words between a question and the label of its answer, or the end of its filler.
const MAX_WORDS: usize = 100;

/// `docs/rulepacks.md` describes each key.
pub(crate) struct Questionnaire {
    pub rule: usize,
    pub question: Vec<Pattern>,
    pub alarming: Vec<Pattern>,
    pub reassuring: Vec<Pattern>,
    pub filler: Vec<Pattern>,
    pub label: Vec<Pattern>,
    pub next_item: Vec<Pattern>,
}

/// Each span holds a question and its answer.
#[derive(Default)]
pub(crate) struct Answered {
    pub alarming: Vec<Range<usize>>,
    pub reassuring: Vec<Range<usize>>,
}

#[derive(Clone, Copy)]
struct Answer {
    end: usize,
    alarming: bool,
}

/// On which side of its question a labelled answer stands. JSON with sorted keys puts it first.
#[derive(Clone, Copy, PartialEq)]
enum Side {
    After,
    Before,
    Unknown,
}

impl Questionnaire {
    pub fn read(&self, search: Search) -> Answered {
        let mut answered = Answered::default();
        let questions = merge(search.all(&self.question));
        if questions.is_empty() {
            return answered;
        }
        let form = Form {
            text: search.text,
            alarming: sorted(search.all(&self.alarming)),
            reassuring: sorted(search.all(&self.reassuring)),
            filler: sorted(search.all(&self.filler)),
            labels: sorted(search.all(&self.label)),
            items: sorted([search.all(&self.next_item), questions.clone()].concat()),
        };
        let side = form.side();
        for question in &questions {
            let Some(answer) = form.answer_to(question, side) else {
                continue;
            };
            let span = question.start..answer.end.max(question.end);
            if answer.alarming {
                answered.alarming.push(span);
            } else {
                answered.reassuring.push(span);
            }
        }
        answered
    }
}

/// The parts of a questionnaire in one text. Each list is sorted.
struct Form<'a> {
    text: &'a Letters,
    alarming: Vec<Range<usize>>,
    reassuring: Vec<Range<usize>>,
    filler: Vec<Range<usize>>,
    labels: Vec<Range<usize>>,
    items: Vec<Range<usize>>,
}

impl Form<'_> {
    fn side(&self) -> Side {
        let start = |span: Option<&Range<usize>>| span.map(|span| span.start);
        if self.labels.is_empty() || start(self.items.first()) < start(self.labels.first()) {
            Side::After
        } else if start(self.labels.last()) < start(self.items.last()) {
            Side::Before
        } else {
            Side::Unknown
        }
    }

    fn answer_to(&self, question: &Range<usize>, side: Side) -> Option<Answer> {
        if side == Side::After {
            return self.answer_after(question);
        }
        let before = self.answer_before(question);
        if before.is_some_and(|answer| answer.alarming || side == Side::Before) {
            return before;
        }
        // What follows may belong to the next item, so it cannot reassure.
        let after = self.answer_after(question);
        after.filter(|answer| answer.alarming || side == Side::Unknown)
    }

    fn answer_after(&self, question: &Range<usize>) -> Option<Answer> {
        if let Some(answer) = self.answer_at(question.end) {
            return Some(answer);
        }
        let mut limit = self.text.past_words(question.end, MAX_WORDS);
        if let Some(item) = starting_from(&self.items, question.end).first() {
            limit = limit.min(item.start);
        }
        let label = starting_from(&self.labels, question.end).first()?;
        if label.start >= limit {
            return None;
        }
        self.answer_at(label.end)
    }

    fn answer_before(&self, question: &Range<usize>) -> Option<Answer> {
        let later = starting_from(&self.labels, question.start).len();
        let label = self.labels.iter().nth_back(later)?;
        if self.text.past_words(label.end, MAX_WORDS) < question.start {
            return None;
        }
        let answer = self.answer_at(label.end)?;
        (answer.end <= question.start).then_some(answer)
    }

    /// The first answer that only filler parts from `start`.
    fn answer_at(&self, start: usize) -> Option<Answer> {
        let limit = self.text.past_words(start, MAX_WORDS);
        let mut places = BTreeSet::from([start]);
        while let Some(at) = places.pop_first().filter(|&at| at < limit) {
            let alarming = ends_from(&self.alarming, at).max();
            let reassuring = ends_from(&self.reassuring, at).max();
            let filler = ends_from(&self.filler, at).max();
            // The longest reading counts, and of two as long, the more cautious.
            let answer = alarming.max(reassuring);
            if answer.is_some() && answer >= filler {
                let alarming = alarming >= reassuring;
                return answer.map(|end| Answer { end, alarming });
            }
            if answer.is_some() {
                places.extend(filler);
            } else {
                places.extend(ends_from(&self.filler, at));
            }
        }
        None
    }
}

fn sorted(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans
}

fn starting_from(spans: &[Range<usize>], at: usize) -> &[Range<usize>] {
    let index = spans.partition_point(|span| span.start < at);
    spans.get(index..).unwrap_or_default()
}

/// The ends of the spans that start exactly at `at`.
fn ends_from(spans: &[Range<usize>], at: usize) -> impl Iterator<Item = usize> {
    let later = starting_from(spans, at).iter();
    later
        .take_while(move |span| span.start == at)
        .map(|span| span.end)
}
