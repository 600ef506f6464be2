//! What the gate found, by kind.

use std::fmt;

/// A set of [`KINDS`]. It holds no text, so it is safe to record.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Findings(u32);

/// Every kind that the gate reports. Those from `name` on are finer kinds of `identifier`.
pub const KINDS: &[&str] = &[
    "identifier",
    "health",
    "secret",
    "unreadable",
    "scan_failed",
    "custom",
    "name",
    "address",
    "place",
    "date",
    "age",
    "phone",
    "email",
    "ssn",
    "record",
    "account",
    "licence",
    "vehicle",
    "device",
    "url",
    "ip",
    "card",
    "iban",
    "number",
];

impl Findings {
    /// The scan did not finish, so nothing is known about the text.
    pub const FAILED: Self = Self(1 << 4);

    pub(super) const NONE: Self = Self(0);
    pub(super) const HEALTH: Self = Self(1 << 1);
    pub(super) const SECRET: Self = Self(1 << 2);
    pub(super) const UNREADABLE: Self = Self(1 << 3);
    pub(super) const CUSTOM: Self = Self(1 << 5);
    pub(super) const NAME: Self = Self::at(6);
    pub(super) const ADDRESS: Self = Self::at(7);
    pub(super) const PLACE: Self = Self::at(8);
    pub(super) const DATE: Self = Self::at(9);
    pub(super) const PHONE: Self = Self::at(11);
    pub(super) const EMAIL: Self = Self::at(12);
    pub(super) const SSN: Self = Self::at(13);
    pub(super) const URL: Self = Self::at(19);
    pub(super) const IP: Self = Self::at(20);
    pub(super) const CARD: Self = Self::at(21);
    pub(super) const IBAN: Self = Self::at(22);
    pub(super) const NUMBER: Self = Self::at(23);

    /// The set with these kinds, or `None` if one is not in [`KINDS`]. A finer kind brings
    /// `identifier` with it.
    pub fn from_kinds<'a>(kinds: impl IntoIterator<Item = &'a str>) -> Option<Self> {
        kinds.into_iter().try_fold(Self::NONE, |set, kind| {
            Some(set.union(Self::at(KINDS.iter().position(|&k| k == kind)?)))
        })
    }

    /// The kinds found, in the order of [`KINDS`].
    pub fn kinds(self) -> impl Iterator<Item = &'static str> {
        KINDS
            .iter()
            .enumerate()
            .filter(move |(bit, _)| self.0 >> bit & 1 == 1)
            .map(|(_, &kind)| kind)
    }

    /// Whether the text must stay off hosted backends. Every kind is a veto.
    pub const fn veto(self) -> bool {
        self.0 != 0
    }

    #[must_use]
    pub const fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }

    pub(super) fn add(&mut self, other: Self) {
        *self = self.union(other);
    }

    pub(super) const fn has(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    const fn at(position: usize) -> Self {
        const FIRST_FINER: usize = 6;
        Self(1 << position | (position >= FIRST_FINER) as u32)
    }
}

impl fmt::Debug for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.kinds()).finish()
    }
}

/// Findings so far. A date or a town says little in a parcel query and identifies a patient in a
/// clinical note, so such kinds wait until the whole text is known to be about health or not.
#[derive(Clone, Copy, Default)]
pub(super) struct Evidence {
    pub always: Findings,
    pub with_health: Findings,
}

impl Evidence {
    pub fn add(&mut self, other: Self) {
        self.always.add(other.always);
        self.with_health.add(other.with_health);
    }

    pub fn findings(self) -> Findings {
        if self.always.has(Findings::HEALTH) {
            self.always.union(self.with_health)
        } else {
            self.always
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_match_their_names() {
        for (set, kinds) in [
            (Findings::NONE, ""),
            (Findings::FAILED, "scan_failed"),
            (Findings::HEALTH, "health"),
            (Findings::SECRET, "secret"),
            (Findings::UNREADABLE, "unreadable"),
            (Findings::CUSTOM, "custom"),
            (Findings::NAME, "identifier name"),
            (Findings::ADDRESS, "identifier address"),
            (Findings::PLACE, "identifier place"),
            (Findings::DATE, "identifier date"),
            (Findings::PHONE, "identifier phone"),
            (Findings::EMAIL, "identifier email"),
            (Findings::URL, "identifier url"),
            (Findings::IP, "identifier ip"),
            (Findings::SSN, "identifier ssn"),
            (Findings::CARD, "identifier card"),
            (Findings::IBAN, "identifier iban"),
            (Findings::NUMBER, "identifier number"),
        ] {
            assert_eq!(set.kinds().collect::<Vec<_>>().join(" "), kinds);
            assert_eq!(Findings::from_kinds(set.kinds()), Some(set));
            assert_eq!(set.veto(), !kinds.is_empty());
        }
        assert_eq!(Findings::from_kinds(["health", "helth"]), None);
    }
}
