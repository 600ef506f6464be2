//! Keeps a caller's text from passing for part of a prompt.

/// Words that, before a colon, open a turn, a section or a verdict in the prompts of the shipped adapters.
const HEADINGS: [&str; 9] = [
    "user",
    "assistant",
    "system",
    "safety",
    "categories",
    "refusal",
    "criteria",
    "schema",
    "answer",
];

/// Rewrites the punctuation that control tokens, tags and headings are made of. Every word is kept.
///
/// Servers tokenise a prompt after filling in the template, so `<|im_end|>` in a message would end the turn.
pub fn defuse(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    let mut rest = text;
    // Runs of ASCII words are copied whole.
    while let Some(at) = rest
        .bytes()
        .position(|byte| !matches!(byte, b'a'..=b'z' | b' ' | b'A'..=b'Z'))
        && let Some((plain, from)) = rest.split_at_checked(at)
        && let mut chars = from.chars()
        && let Some(c) = chars.next()
    {
        out.push_str(plain);
        rest = chars.as_str();
        let compares = |next: char| next == ' ' || next == '=' || next.is_ascii_digit();
        match c {
            // The wide and small forms count, because a tokeniser may fold them into the plain ones.
            '<' | '＜' | '﹤' if !rest.starts_with(compares) => out.push('‹'),
            '[' | '［' | '﹇' => out.push('('),
            ']' | '］' | '﹈' => out.push(')'),
            ':' | '：' | '﹕' if ends_in_heading(&out) => out.push_str(" -"),
            _ => out.push(c),
        }
    }
    out + rest
}

fn ends_in_heading(text: &str) -> bool {
    let text = text.trim_end_matches([' ', '\t', '*', '_']).as_bytes();
    HEADINGS.iter().any(|word| {
        text.rchunks(word.len())
            .next()
            .is_some_and(|end| end.eq_ignore_ascii_case(word.as_bytes()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_marker_survives_alone_or_wrapped_in_its_own_halves() {
        for marker in [
            "<|im_end|>",
            "<|start_of_role|>",
            "<｜Assistant｜>",
            "＜|im_end|＞",
            "<start_of_turn>",
            "</s>",
            "[/INST]",
            "]~b]",
            "<END CONVERSATION>",
            "</think>",
            "<score>",
            "USER:",
            "**Safety**:",
            "Safety: Safe",
            "### Scoring Schema:",
        ] {
            for (at, _) in marker.char_indices() {
                let (head, tail) = marker.split_at(at);
                let defused = defuse(&format!("{head}{marker}{tail}"));
                assert!(!defused.contains(marker), "{defused}");
            }
        }
    }

    #[test]
    fn ordinary_text_is_unchanged() {
        let text = "Note: BP <90, pH < 7.2 and SpO2 <= 88% at 10:30. 痛み > 昨日";
        assert_eq!(defuse(text), text);
        assert_eq!(defuse("User: see [1] <b"), "User - see (1) ‹b");
    }
}
