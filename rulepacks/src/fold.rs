//! Folds one character to the plain form that a reader would take it for.

use unicode_normalization::char::{decompose_compatible, is_combining_mark};

/// Emits the lower-case characters that `c` reads as: none if it is invisible, a space for any
/// white space.
pub(crate) fn fold(c: char, mut emit: impl FnMut(char)) {
    if c.is_whitespace() || c == '\u{2800}' {
        emit(' ');
    } else if is_invisible(c) {
    } else if c.is_ascii() {
        emit(c.to_ascii_lowercase());
    } else if let Some(plain) = before_decomposition(c) {
        emit(plain);
    } else {
        decompose_compatible(c, |part| match capital_look_alike(part) {
            Some(plain) => emit(plain),
            None => part
                .to_lowercase()
                .filter(|&lower| !is_combining_mark(lower))
                .for_each(|lower| match lower {
                    'ß' => "ss".chars().for_each(&mut emit),
                    'æ' => "ae".chars().for_each(&mut emit),
                    'œ' => "oe".chars().for_each(&mut emit),
                    _ => emit(digit(lower).unwrap_or_else(|| look_alike(lower))),
                }),
        });
    }
}

/// Controls, and Unicode's default-ignorable code points.
pub(crate) fn is_invisible(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}'
            | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}' | '\u{ffa0}'
            | '\u{fff0}'..='\u{fffb}'
            | '\u{1bca0}'..='\u{1bca3}' | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// Characters that decomposition would turn into something less alike, or would leave alone.
fn before_decomposition(c: char) -> Option<char> {
    let nth = |first: char, base: u8| {
        Some(char::from(
            base + u8::try_from(u32::from(c) - u32::from(first)).ok()?,
        ))
    };
    match c {
        '´' => Some('\''),
        'ϲ' | 'Ϲ' => Some('c'),
        '🅐'..='🅩' => nth('🅐', b'a'),
        '🅰'..='🆉' => nth('🅰', b'a'),
        '🇦'..='🇿' => nth('🇦', b'a'),
        '❶'..='❾' => nth('❶', b'1'),
        '➀'..='➈' => nth('➀', b'1'),
        '➊'..='➒' => nth('➊', b'1'),
        '⓿' => Some('0'),
        _ => None,
    }
}

/// Greek capitals whose small letters look like a different Latin letter, or like none.
fn capital_look_alike(c: char) -> Option<char> {
    match c {
        'Ζ' => Some('z'),
        'Η' => Some('h'),
        'Μ' => Some('m'),
        'Ν' => Some('n'),
        'Υ' => Some('y'),
        _ => None,
    }
}

/// The decimal digits of other scripts, each of which has ten in a row.
fn digit(c: char) -> Option<char> {
    const ZEROS: [u32; 24] = [
        0x660, 0x6f0, 0x7c0, 0x966, 0x9e6, 0xa66, 0xae6, 0xb66, 0xbe6, 0xc66, 0xce6, 0xd66, 0xde6,
        0xe50, 0xed0, 0xf20, 0x1040, 0x1090, 0x17e0, 0x1810, 0x1946, 0x19d0, 0x1b50, 0x1c50,
    ];
    let code = u32::from(c);
    let zero = ZEROS.iter().take_while(|&&zero| zero <= code).last()?;
    char::from_digit(code - zero, 10)
}

fn look_alike(c: char) -> char {
    match c {
        'а' | 'α' | 'ɑ' | 'ᴀ' => 'a',
        'в' | 'ь' | 'β' | 'ʙ' | 'ƅ' | 'ƀ' => 'b',
        'с' | 'ᴄ' | 'ƈ' => 'c',
        'ԁ' | 'đ' | 'ð' | 'ɗ' | 'ᴅ' => 'd',
        'е' | 'є' | 'ҽ' | 'ε' | 'ɛ' | 'ᴇ' | '℮' => 'e',
        'ƒ' | 'ꜰ' | 'ғ' => 'f',
        'ɡ' | 'ɢ' | 'ց' => 'g',
        'н' | 'һ' | 'ħ' | 'ʜ' | 'հ' => 'h',
        'і' | 'ι' | 'ı' | 'ɩ' | 'ɨ' | 'ɪ' => 'i',
        'ј' | 'ϳ' | 'ȷ' | 'ᴊ' => 'j',
        'к' | 'κ' | 'ĸ' | 'ƙ' | 'ᴋ' => 'k',
        'ӏ' | 'ł' | 'ǀ' | 'ʟ' => 'l',
        'м' | 'ᴍ' => 'm',
        'п' | 'η' | 'ɴ' | 'ո' => 'n',
        'о' | 'ο' | 'ø' | 'ᴏ' | 'օ' => 'o',
        'р' | 'ρ' | 'ᴘ' => 'p',
        'ԛ' | 'ꞯ' => 'q',
        'г' | 'ʀ' => 'r',
        'ѕ' | 'ꜱ' => 's',
        'т' | 'τ' | 'ŧ' | 'ᴛ' => 't',
        'υ' | 'μ' | 'ᴜ' | 'ս' => 'u',
        'ν' | 'ѵ' | 'ᴠ' => 'v',
        'ԝ' | 'ѡ' | 'ω' | 'ᴡ' => 'w',
        'х' | 'χ' => 'x',
        'у' | 'ү' | 'γ' | 'ʏ' => 'y',
        'ᴢ' => 'z',
        'ς' => 'σ',
        '\u{2010}'..='\u{2015}'
        | '\u{2212}'
        | '\u{2043}'
        | '\u{2d7}'
        | '\u{58a}'
        | '\u{2500}'
        | '\u{2796}' => '-',
        '\u{2e3a}' | '\u{2e3b}' => '-',
        '\u{2018}'..='\u{201b}' | '\u{2032}' | '\u{2b9}' | '\u{2bb}' | '\u{2bc}' | '\u{a78c}' => {
            '\''
        }
        '\u{201c}'..='\u{201f}' | '«' | '»' => '"',
        '\u{2044}' | '\u{2215}' => '/',
        '。' => '.',
        _ => c,
    }
}
