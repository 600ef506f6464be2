//! How long a tenant's audit records must be kept.

use std::fmt;

use decigate_specs::counted;
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::{Serialize, Serializer};

/// A number of calendar units, such as `6 years`.
#[derive(Clone, Debug)]
pub struct Retention {
    words: String,
    span: Span,
}

impl Retention {
    /// Units are written out, since `6m` could be months or minutes.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().to_lowercase();
        let (number, unit) = text.split_at_checked(text.find(|c: char| !c.is_ascii_digit())?)?;
        let number: i64 = number.parse().ok().filter(|number| *number > 0)?;
        let unit = unit.trim();
        let unit = unit.strip_suffix('s').unwrap_or(unit);
        let span = match unit {
            "year" => Span::new().try_years(number),
            "month" => Span::new().try_months(number),
            "week" => Span::new().try_weeks(number),
            "day" => Span::new().try_days(number),
            "hour" => Span::new().try_hours(number),
            "minute" => Span::new().try_minutes(number),
            "second" => Span::new().try_seconds(number),
            _ => return None,
        };
        Some(Self {
            words: counted(number, unit),
            span: span.ok()?,
        })
    }

    /// When a record of this time may be destroyed.
    pub fn ends(&self, recorded: Timestamp) -> Timestamp {
        match recorded.to_zoned(TimeZone::UTC).checked_add(self.span) {
            Ok(end) => end.timestamp(),
            Err(_) => Timestamp::MAX,
        }
    }

    pub fn is_shorter_than(&self, other: &Self) -> bool {
        self.ends(Timestamp::UNIX_EPOCH) < other.ends(Timestamp::UNIX_EPOCH)
    }

    /// How far back an accounting of disclosures may be asked for, by 45 CFR 164.528.
    pub fn six_years() -> Self {
        Self {
            words: "6 years".into(),
            span: Span::new().years(6),
        }
    }
}

impl fmt::Display for Retention {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.words)
    }
}

impl Serialize for Retention {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_period_is_read_as_typed_and_an_ambiguous_one_is_refused() {
        for typed in ["6 years", " 6  Years ", "6years", "6 year"] {
            assert_eq!(Retention::parse(typed).unwrap().to_string(), "6 years");
        }
        for typed in [
            "6",
            "6m",
            "6 s",
            "0 days",
            "-1 days",
            "1.5 years",
            "years",
            "99999 years",
        ] {
            assert!(Retention::parse(typed).is_none(), "{typed}");
        }
    }

    #[test]
    fn years_are_those_of_the_calendar() {
        let ends = Retention::six_years().ends("2027-03-01T09:00:00Z".parse().unwrap());
        assert_eq!(ends.to_string(), "2033-03-01T09:00:00Z");
    }
}
