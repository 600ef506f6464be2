//! Inline SVG. A part's name is its CSS class, so colours live in the style sheet.

use maud::{Markup, html};

use crate::sections::grouped;
use crate::timeline::Timeline;

const WIDTH: f64 = 960.0;
const LEFT: f64 = 64.0;
const TOP: f64 = 10.0;
const BASE: f64 = 200.0;
const TIME_LABELS: usize = 6;

/// One stacked bar. The numbers stand beside it, so screen readers skip it.
pub(super) fn bar(parts: &[(&str, u64)], whole: u64) -> Markup {
    let percent = |count: u64| format!("{:.2}%", 100.0 * count as f64 / whole.max(1) as f64);
    html! {
        svg.bar aria-hidden="true" {
            @for (name, before, count) in stacked(parts) {
                rect class=(name) x=(percent(before)) width=(percent(count)) height="100%" {}
            }
        }
    }
}

pub(super) fn columns(timeline: &Timeline) -> Markup {
    let buckets = timeline.buckets();
    let step = grid_step(
        buckets
            .iter()
            .map(|bucket| bucket.tally.total())
            .max()
            .unwrap_or(0),
    );
    let height = |count: u64| (BASE - TOP) * count as f64 / (4 * step) as f64;
    let pitch = (WIDTH - LEFT) / buckets.len().max(TIME_LABELS) as f64;
    let number = |value: f64| format!("{value:.1}");
    html! {
        svg.columns viewBox={ "0 0 " (WIDTH) " 240" } role="img"
            aria-label={ "Decisions per " (timeline.step()) } {
            @for count in (0..=4).map(|line| line * step) {
                @let y = BASE - height(count);
                line x1=(LEFT) x2=(WIDTH) y1=(number(y)) y2=(number(y)) {}
                text x=(LEFT - 8.0) y=(number(y + 4.0)) text-anchor="end" { (grouped(count)) }
            }
            @for (index, bucket) in buckets.iter().enumerate() {
                @let x = number(LEFT + pitch * (index as f64 + 0.1));
                @for (name, before, count) in stacked(&bucket.tally.parts()) {
                    rect class=(name) x=(x) y=(number(BASE - height(before + count)))
                        width=(number(pitch * 0.8)) height=(number(height(count))) {
                        title { (bucket.start.strftime("%F %R")) ": " (grouped(count)) " " (name) }
                    }
                }
                @let has_room = pitch * (buckets.len().max(TIME_LABELS) - index) as f64 > 80.0;
                @if has_room && index.is_multiple_of(buckets.len().div_ceil(TIME_LABELS)) {
                    text x=(x) y=(BASE + 18.0) { (bucket.start.strftime("%F")) }
                    text x=(x) y=(BASE + 33.0) { (bucket.start.strftime("%R")) }
                }
            }
        }
    }
}

/// Each part that is not empty, with the sum of those before it.
fn stacked<'a>(parts: &[(&'a str, u64)]) -> Vec<(&'a str, u64, u64)> {
    let place = |sum: &mut u64, &(name, count): &(&'a str, u64)| {
        *sum += count;
        Some((name, *sum - count, count))
    };
    parts
        .iter()
        .filter(|(_, count)| *count > 0)
        .scan(0, place)
        .collect()
}

/// A round distance between grid lines, such that four of them reach `most`.
fn grid_step(most: u64) -> u64 {
    let least = most.div_ceil(4).max(1);
    least.next_multiple_of(10_u64.pow(least.ilog10()))
}
