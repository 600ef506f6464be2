//! Dates as exports write them. One that could be read in two ways is never guessed.

use jiff::civil::Date;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];

/// How to read a date such as 01/02/2024.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum DateOrder {
    /// The day comes first
    Dmy,
    /// The month comes first
    Mdy,
}

/// What a cell says, before the rest of its column is known.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Written {
    Plain(Date),
    /// Three numbers that end with the year, read both ways.
    Numbers {
        day_first: Option<Date>,
        month_first: Option<Date>,
        short_year: bool,
    },
}

#[derive(Clone, Copy)]
enum Part {
    Number { value: i32, digits: usize },
    Month(i32),
}

impl Written {
    pub fn parse(text: &str) -> Option<Self> {
        use Part::{Month, Number};
        let plain = |year, month, day| date(year, month, day).map(Self::Plain);
        match *parts(text).as_slice() {
            [Number { value, digits: 8 }, ..] => {
                plain(value / 10_000, value / 100 % 100, value % 100)
            }
            [
                Number {
                    value: year,
                    digits: 4,
                },
                Number { value: month, .. } | Month(month),
                Number { value: day, .. },
                ..,
            ]
            | [
                Month(month),
                Number { value: day, .. },
                Number {
                    value: year,
                    digits: 4,
                },
                ..,
            ]
            | [
                Number { value: day, .. },
                Month(month),
                Number {
                    value: year,
                    digits: 2 | 4,
                },
                ..,
            ] => plain(year, month, day),
            [
                Number { value: first, .. },
                Number { value: second, .. },
                Number {
                    value: year,
                    digits: digits @ (2 | 4),
                },
                ..,
            ] => {
                let day_first = date(year, second, first);
                let month_first = date(year, first, second);
                day_first.or(month_first)?;
                Some(Self::Numbers {
                    day_first,
                    month_first,
                    short_year: digits == 2,
                })
            }
            _ => None,
        }
    }

    /// The order that this date alone proves. With a short year, the year might come first.
    pub fn proves(self) -> Option<DateOrder> {
        match self {
            Self::Numbers {
                month_first: None,
                short_year: false,
                ..
            } => Some(DateOrder::Dmy),
            Self::Numbers {
                day_first: None, ..
            } => Some(DateOrder::Mdy),
            _ => None,
        }
    }

    /// `None` if it needs an order and has none, or is no date in that order.
    pub fn read(self, order: Option<DateOrder>) -> Option<Date> {
        match (self, order) {
            (Self::Plain(date), _) => Some(date),
            (Self::Numbers { day_first, .. }, Some(DateOrder::Dmy)) => day_first,
            (Self::Numbers { month_first, .. }, Some(DateOrder::Mdy)) => month_first,
            (
                Self::Numbers {
                    day_first,
                    month_first,
                    short_year,
                },
                None,
            ) => day_first.filter(|_| day_first == month_first && !short_year),
        }
    }
}

fn date(year: i32, month: i32, day: i32) -> Option<Date> {
    let year = if year < 100 { year + 2000 } else { year };
    if !(1900..2200).contains(&year) {
        return None;
    }
    Date::new(
        year.try_into().ok()?,
        month.try_into().ok()?,
        day.try_into().ok()?,
    )
    .ok()
}

/// The numbers and months of a text, without its time of day or its weekday.
fn parts(text: &str) -> Vec<Part> {
    let mut parts = Vec::new();
    for word in text.to_lowercase().split_whitespace() {
        let without_time = match word.split_once('t') {
            Some((day, time)) if time.starts_with(|c: char| c.is_ascii_digit()) => day,
            _ if word.contains(':') => "",
            _ => word,
        };
        parts.extend(
            without_time
                .split(|c: char| !c.is_alphanumeric())
                .filter_map(part),
        );
    }
    parts
}

fn part(word: &str) -> Option<Part> {
    // The letters are those of 1st, 2nd, 3rd and 4th.
    let number = word.trim_end_matches(['s', 't', 'n', 'd', 'r', 'h']);
    if let Ok(value) = number.parse() {
        return Some(Part::Number {
            value,
            digits: number.len(),
        });
    }
    let (month, _) = (1..)
        .zip(MONTHS)
        .find(|(_, name)| word.len() >= 3 && name.starts_with(word))?;
    Some(Part::Month(month))
}
