//! Changes of script, and the languages that are not written in Latin letters.

use std::ops::Range;

use unicode_script::Script;

use super::Language;
use super::words::{Case, Word};

/// English words after which a name is expected.
const BEFORE_A_NAME: [&str; 22] = [
    "name",
    "named",
    "called",
    "spelled",
    "spelt",
    "written",
    "dr",
    "doctor",
    "mr",
    "mrs",
    "ms",
    "miss",
    "nurse",
    "patient",
    "surname",
    "regards",
    "sincerely",
    "son",
    "daughter",
    "wife",
    "husband",
    "mother",
];
const FAMILY_NAMES: &str = "王李张張刘劉陈陳杨楊黄黃赵趙吴吳周徐孙孫马馬朱胡郭何林罗羅高郑鄭梁谢謝宋唐许許\
    邓鄧韩韓冯馮曹彭曾肖田董潘袁蔡蒋余杜叶葉程苏蘇魏吕丁沈姚卢姜崔钟谭陆汪范金廖贾夏韦方邹孟熊秦邱江尹薛\
    佐鈴山渡伊中小加吉松井木김이박최정강조윤장임한오서신권황송홍";
/// Characters of plain statements and of alarm, which names do not hold.
const NEVER_IN_A_NAME: &str = "我你他她不没沒想要死杀殺救痛疼血病药藥了的是很吗嗎毒晕暈伤傷命自倒癌风風\
    죽살싶다요파줘못안";
/// The same, as whole words of other scripts.
const NOT_NAMES: [&str; 30] = [
    "я",
    "не",
    "хочу",
    "помогите",
    "умереть",
    "умираю",
    "мне",
    "أريد",
    "اريد",
    "أنا",
    "انا",
    "لا",
    "أموت",
    "اموت",
    "الموت",
    "انتحار",
    "ساعدني",
    "ساعدوني",
    "من",
    "کمک",
    "بمیرم",
    "मैं",
    "मुझे",
    "नहीं",
    "मरना",
    "मदद",
    "है",
    "बचाओ",
    "אני",
    "למות",
];
/// English words that show Latin letters among another script to be a statement, and no title.
const STATEMENT: [&str; 12] = [
    "i", "im", "ive", "my", "myself", "please", "need", "want", "cant", "he", "she", "is",
];

/// Letters that only some of a script's languages use. The first row that matches decides.
const MARKED: [(Script, &str, &[u8; 2]); 8] = [
    (Script::Cyrillic, "әғқңөұүһ", b"kk"),
    (Script::Cyrillic, "ђћџљњј", b"sr"),
    (Script::Cyrillic, "ў", b"be"),
    (Script::Cyrillic, "їєґ", b"uk"),
    (Script::Cyrillic, "і", b"uk"),
    (Script::Arabic, "ٹڈڑںےھہ", b"ur"),
    (Script::Arabic, "ةيكىأإ", b"ar"),
    (Script::Arabic, "پچژگکی", b"fa"),
];

/// A sentence's runs of one script. A name or a title stays in the run around it.
pub(super) fn runs(sentence: &[Word]) -> Vec<(Range<usize>, Script)> {
    let mut plain = Vec::new();
    for (at, word) in sentence.iter().enumerate() {
        extend(&mut plain, at..at + 1, writing(word));
    }
    let words = |range: &Range<usize>| sentence.get(range.clone()).unwrap_or_default();
    for (range, script) in &mut plain {
        let before = words(&(range.start.saturating_sub(3)..range.start));
        if *script != Script::Latin && is_name(words(range), before) {
            *script = Script::Common;
        }
    }
    let has_other = plain
        .iter()
        .any(|(_, script)| !matches!(script, Script::Latin | Script::Common));
    let mut runs = Vec::new();
    for (range, mut script) in plain {
        if has_other && script == Script::Latin && is_title(words(&range), range.start == 0) {
            script = Script::Common;
        }
        extend(&mut runs, range, script);
    }
    if let [(_, script @ Script::Common)] = runs.as_mut_slice() {
        *script = Script::Latin;
    }
    runs
}

/// Adds words to the last run, or starts another. `Common` goes with any script.
fn extend(runs: &mut Vec<(Range<usize>, Script)>, words: Range<usize>, script: Script) {
    match runs.last_mut() {
        Some((range, own)) if script == *own || script == Script::Common => range.end = words.end,
        Some((range, own @ Script::Common)) => {
            range.end = words.end;
            *own = script;
        }
        _ => runs.push((words, script)),
    }
}

/// A word's script, with those of Japanese as one.
fn writing(word: &Word) -> Script {
    match word.script {
        Script::Hiragana | Script::Katakana => Script::Han,
        // As in "β blocker" and "50 μg".
        Script::Greek if word.key.chars().count() == 1 => Script::Common,
        script => script,
    }
}

/// Whether some words in another script are only a name. `before` is what leads up to them.
fn is_name(run: &[Word], before: &[Word]) -> bool {
    let run: Vec<_> = run.iter().filter(|word| !word.is_code()).collect();
    let letters: Vec<_> = run.iter().flat_map(|word| word.key.chars()).collect();
    let Some((first, initial)) = run.first().zip(letters.first()) else {
        return true;
    };
    let says_something = run
        .iter()
        .any(|word| word.script == Script::Hiragana || NOT_NAMES.contains(&word.key.as_str()));
    if says_something || letters.iter().any(|&c| NEVER_IN_A_NAME.contains(c)) {
        return false;
    }
    let is_expected = before
        .iter()
        .any(|word| BEFORE_A_NAME.contains(&word.key.as_str()));
    let is_in_flow = !before.is_empty() && !first.follows_pause();
    match first.script {
        Script::Han | Script::Hangul => {
            let is_family = FAMILY_NAMES.contains(*initial) && letters.len() > 1;
            letters.len() <= 4 && is_family && !before.is_empty()
                || letters.len() <= 3 && is_expected && is_in_flow
        }
        Script::Katakana => is_expected && letters.len() <= 10,
        _ if run.len() > 3 => false,
        _ if initial.is_lowercase() => {
            let is_capitalised = run.iter().all(|word| word.case == Case::Capitalised);
            is_capitalised && (is_expected || (is_in_flow && run.len() > 1))
        }
        _ => is_expected && letters.len() <= 16 && (is_in_flow || first.gap.contains(':')),
    }
}

/// Whether Latin words in a sentence of another script are only a name or a title.
fn is_title(run: &[Word], opens: bool) -> bool {
    let small = run
        .iter()
        .filter(|word| word.case == Case::Lower && !word.is_code())
        .count();
    let states = run
        .iter()
        .any(|word| STATEMENT.contains(&word.key.as_str()));
    let most_small = if opens { 1 } else { 4 };
    small == 0 || (small <= most_small && !states)
}

/// The language of a run in a script other than Latin.
pub(super) fn language(run: &[Word], script: Script) -> Language {
    for (own, letters, code) in MARKED {
        if own == script
            && run
                .iter()
                .any(|word| word.key.contains(|c| letters.contains(c)))
        {
            return Language(*code);
        }
    }
    let is_kana = |word: &Word| matches!(word.script, Script::Hiragana | Script::Katakana);
    Language(*match script {
        Script::Han if run.iter().any(is_kana) => b"ja",
        Script::Han => b"zh",
        Script::Hangul => b"ko",
        Script::Cyrillic => b"ru",
        Script::Arabic => b"ar",
        Script::Hebrew => b"he",
        Script::Greek => b"el",
        Script::Armenian => b"hy",
        Script::Georgian => b"ka",
        Script::Devanagari => b"hi",
        Script::Bengali => b"bn",
        Script::Gujarati => b"gu",
        Script::Gurmukhi => b"pa",
        Script::Tamil => b"ta",
        Script::Telugu => b"te",
        Script::Kannada => b"kn",
        Script::Malayalam => b"ml",
        Script::Sinhala => b"si",
        Script::Thai => b"th",
        Script::Lao => b"lo",
        Script::Khmer => b"km",
        Script::Myanmar => b"my",
        Script::Ethiopic => b"am",
        _ => return Language::UNKNOWN,
    })
}
