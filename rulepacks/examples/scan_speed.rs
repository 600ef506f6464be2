//! Times the shipped packs on 2,000-character texts, cut from standard input.
//! `conformance/bench/run` calls it. With `--whole`, times `crisis` on all of the input as one
//! text.

use std::hint::black_box;
use std::time::Instant;

use decigate_rulepacks::{Pack, SHIPPED, Text};

/// As in the gateway.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let characters: Vec<char> = std::io::read_to_string(std::io::stdin())?
        .replace('\n', " ")
        .chars()
        .collect();
    let texts: Vec<String> = characters
        .windows(2000)
        .step_by(97)
        .map(String::from_iter)
        .collect();
    let parse = |(_, source): &(&str, &str)| {
        Pack::parse(source).map_err(|_| "a shipped pack does not parse")
    };
    let packs = SHIPPED.iter().map(parse).collect::<Result<Vec<_>, _>>()?;
    if std::env::args().any(|argument| argument == "--whole") {
        let whole = String::from_iter(characters);
        let started = Instant::now();
        black_box(packs.first().map(|pack| pack.scan(&Text::of(&whole))));
        let time = started.elapsed();
        println!("The `crisis` pack, {} bytes: {time:.0?}", whole.len());
        return Ok(());
    }
    for (name, count) in [("The `crisis` pack", 1), ("All shipped packs", packs.len())] {
        let time = |text: &String| {
            let started = Instant::now();
            let text = Text::of(text);
            packs
                .iter()
                .take(count)
                .for_each(|pack| drop(black_box(pack.scan(&text))));
            started.elapsed()
        };
        let mut times: Vec<_> = texts.iter().map(time).collect();
        times.sort();
        let [p50, p99] = [50, 99].map(|rank| {
            times
                .get(times.len() * rank / 100)
                .copied()
                .unwrap_or_default()
        });
        println!("{name}, 2,000 characters: p50 {p50:.0?}, p99 {p99:.0?}");
    }
    Ok(())
}
