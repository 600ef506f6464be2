//! Numbers that identify by their own form: cards and IBANs by checksum, phone and social security
//! numbers by layout.

use super::Findings;

/// Groups of digits with short separators between them, such as `(020) 7946-0000`.
#[derive(Clone, Copy)]
pub(super) struct Number<'a> {
    pub text: &'a [u8],
    pub digits: usize,
}

const IBAN_LENGTHS: &str = "\
    ad24 ae23 al28 at20 az28 ba20 be16 bg22 bh22 br29 by28 ch21 cr22 cy28 cz24 de22 dk18 do28 \
    ee20 eg29 es24 fi18 fo18 fr27 gb22 ge22 gi23 gl18 gr27 gt28 hr21 hu28 ie22 il23 iq23 is26 \
    it27 jo30 kw30 kz20 lb28 lc32 li21 lt20 lu20 lv21 ly25 mc27 md24 me22 mk19 mr27 mt31 mu30 \
    nl18 no15 pk24 pl28 ps29 pt25 qa29 ro24 rs22 ru33 sa24 sc31 sd18 se24 si19 sk24 sm27 st25 \
    sv28 tl23 tn24 tr26 ua29 va22 vg24 xk20";

impl<'a> Number<'a> {
    /// Reads the number that `text` starts with.
    pub fn read(text: &'a [u8]) -> Self {
        let mut end = 0;
        let mut digits = 0;
        for (at, byte) in text.iter().enumerate() {
            if byte.is_ascii_digit() {
                end = at + 1;
                digits += 1;
                continue;
            }
            let ends_version = *byte == b' ' && is_version(text.split_at(end).0);
            if ends_version || at >= end + 3 || !b" -./()_".contains(byte) {
                break;
            }
        }
        Self {
            text: text.get(..end).unwrap_or_default(),
            digits,
        }
    }

    /// Whether it is or holds a card number. `announced` waives the check of the issuer's prefix.
    pub fn has_card(self, announced: bool) -> bool {
        if self.digits < 12 || self.is_decimal() {
            return false;
        }
        let groups: Vec<&[u8]> = self.groups().collect();
        // An expiry date or an amount may adjoin the card, so each stretch that is grouped like one
        // is tried too.
        let stretches = (1..=5)
            .flat_map(|count| groups.windows(count))
            .filter(|stretch| match stretch {
                [first, middle @ .., _] => {
                    first.len() == 4 && middle.iter().all(|group| (4..=6).contains(&group.len()))
                }
                _ => true,
            });
        let whole = Some(groups.as_slice()).filter(|_| !self.starts_with_date());
        stretches
            .chain(whole)
            .any(|stretch| is_card(stretch, announced))
    }

    /// What its layout alone says that it is. `before` is the byte before it.
    pub fn kind(self, before: u8) -> Findings {
        if self.digits < 7 || self.is_decimal() {
            return Findings::NONE;
        }
        let lengths: Vec<usize> = self.groups().map(<[u8]>::len).collect();
        let has = |layout: &[usize]| {
            lengths
                .windows(layout.len())
                .any(|stretch| stretch == layout)
        };
        let fewest = if lengths.len() > 2 && !self.text.contains(&b'.') {
            8
        } else {
            9
        };
        let dialled = (fewest..=15).contains(&self.digits)
            && !self.starts_with_date()
            && !self.is_amount()
            && !is_version(self.text);
        if has(&[3, 2, 4]) {
            Findings::SSN
        } else if has(&[3, 3, 4])
            || (before == b'+' && self.digits <= 15 && !self.is_amount())
            || (dialled && (before == b'(' || self.text.starts_with(b"0")))
        {
            Findings::PHONE
        } else if (dialled && self.digits <= 12 && (2..self.digits).contains(&lengths.len()))
            || self
                .text
                .split(|&byte| byte == b' ')
                .any(is_solid_identifier)
        {
            Findings::NUMBER
        } else {
            Findings::NONE
        }
    }

    /// Whether it reads as a quantity: a decimal, or round thousands.
    pub fn is_amount(self) -> bool {
        self.is_decimal()
            || (self.text.ends_with(b"000")
                && !self.text.starts_with(b"0")
                && !self.text.contains(&b'-'))
    }

    /// Whether it starts with a date in figures, or a span of years.
    pub fn starts_with_date(self) -> bool {
        let year = |group: &[u8]| matches!(group, [b'1', b'9', _, _] | [b'2', b'0', _, _]);
        let mut groups = self.groups();
        match (groups.next(), groups.next(), groups.next()) {
            (Some([_] | [_, _]), Some([_] | [_, _]), Some([_, _])) => self.text.contains(&b'/'),
            (Some(a), Some(b), Some(c)) => {
                b.len() <= 2 && ((year(a) && c.len() <= 2) || (a.len() <= 2 && year(c)))
            }
            (Some(a), Some(b), None) => year(a) && year(b),
            _ => false,
        }
    }

    fn is_decimal(self) -> bool {
        self.text.len() == self.digits + 1 && self.text.contains(&b'.')
    }

    fn groups(self) -> impl Iterator<Item = &'a [u8]> {
        self.text
            .split(|byte| !byte.is_ascii_digit())
            .filter(|group| !group.is_empty())
    }
}

/// Whether `text` starts with an IBAN of its country's length that passes the mod 97 check.
pub(super) fn starts_with_iban(text: &[u8]) -> bool {
    let Some((head, rest)) = text.split_first_chunk::<4>() else {
        return false;
    };
    let Some(length) = IBAN_LENGTHS
        .as_bytes()
        .chunks(5)
        .find_map(|entry| match entry {
            [a, b, tens, units, ..] if head.starts_with(&[*a, *b]) => {
                Some(usize::from((tens - b'0') * 10 + units - b'0'))
            }
            _ => None,
        })
    else {
        return false;
    };
    let account = rest
        .iter()
        .take(2 * length)
        .filter(|byte| !b" -".contains(byte))
        .take(length - head.len());
    let remainder = account.clone().chain(head).try_fold(0, |remainder, &byte| {
        let value = char::from(byte).to_digit(36)?;
        Some((remainder * if value < 10 { 10 } else { 100 } + value) % 97)
    });
    remainder == Some(1) && account.count() + head.len() == length
}

/// Three or four dotted numbers such as `10.0.19045.3803`. No phone number has a lone digit after
/// a dot. Four small numbers count too: whether they are an IP address is judged elsewhere.
pub(super) fn is_version(text: &[u8]) -> bool {
    const LONGEST: usize = 20;
    if text.len() > LONGEST
        || !text
            .iter()
            .all(|&byte| byte.is_ascii_digit() || byte == b'.')
    {
        return false;
    }
    let groups = || text.split(|&byte| byte == b'.');
    let has_lone_digit = groups().skip(1).any(|group| group.len() == 1);
    match groups().count() {
        3 => has_lone_digit,
        4 => has_lone_digit || four_bytes(text).is_some(),
        _ => false,
    }
}

/// The parts of what may be an IPv4 address.
pub(super) fn four_bytes(dotted: &[u8]) -> Option<[u8; 4]> {
    let mut parts = str::from_utf8(dotted).ok()?.split('.');
    let mut next = || parts.next()?.parse().ok();
    let bytes = [next()?, next()?, next()?, next()?];
    parts.next().is_none().then_some(bytes)
}

/// Nine to twelve digits in a row, unless they are round thousands or a Unix time.
fn is_solid_identifier(part: &[u8]) -> bool {
    let unix_time = part.len() == 10 && part.starts_with(b"1");
    (9..=12).contains(&part.len())
        && part.iter().all(u8::is_ascii_digit)
        && !part.ends_with(b"000")
        && !unix_time
}

fn is_card(groups: &[&[u8]], announced: bool) -> bool {
    let digits = || {
        groups
            .iter()
            .copied()
            .flatten()
            .map(|byte| u32::from(byte - b'0'))
    };
    let length: usize = groups.iter().map(|group| group.len()).sum();
    let issued = matches!(
        (digits().next(), length),
        (Some(2..=6), 13..) | (Some(5 | 6), 12) | (Some(8 | 9), 16)
    );
    let luhn = |(place, digit): (usize, u32)| {
        if place % 2 == 1 {
            digit * 2 % 10 + digit / 5
        } else {
            digit
        }
    };
    (12..=19).contains(&length)
        && (issued || announced)
        && digits().rev().enumerate().map(luhn).sum::<u32>() % 10 == 0
}
