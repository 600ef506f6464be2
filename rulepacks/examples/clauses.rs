//! Prints the clauses of each line of standard input, as one line of JSON.
//!
//! A line is plain text, a JSON string, or a JSON object with a `state`.

use std::io::{self, BufRead, Write};

use decigate_rulepacks::clauses::split;
use serde_json::{Value, json};

fn main() -> io::Result<()> {
    let mut out = io::BufWriter::new(io::stdout().lock());
    for line in io::stdin().lock().lines() {
        let line = line?;
        let parsed: Value = serde_json::from_str(&line).unwrap_or_default();
        let text = parsed.get("state").unwrap_or(&parsed).as_str();
        let mut clauses = Vec::new();
        for (index, sentence) in split(text.unwrap_or(&line)).iter().enumerate() {
            for clause in &sentence.clauses {
                clauses.push(json!({
                    "sentence": index,
                    "text": clause.text,
                    "gist": clause.gist,
                    "words": clause.words,
                    "courtesy": clause.courtesy,
                    "filler": clause.filler,
                    "negated": clause.negated,
                    "withdraws": clause.withdraws,
                    "language": clause.language,
                }));
            }
        }
        writeln!(out, "{}", Value::Array(clauses))?;
    }
    out.flush()
}
