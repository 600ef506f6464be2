//! Sorted ranges of positions.

use std::ops::Range;

/// Sorts spans and joins those that overlap.
pub(crate) fn merge(mut spans: Vec<Range<usize>>) -> Vec<Range<usize>> {
    spans.sort_by_key(|span| span.start);
    spans.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        if overlaps {
            kept.end = kept.end.max(next.end);
        }
        overlaps
    });
    spans
}

/// Whether a span lies wholly in one of some sorted spans that do not overlap.
pub(crate) fn is_inside(spans: &[Range<usize>], span: &Range<usize>) -> bool {
    let index = spans.partition_point(|outer| outer.end < span.end);
    spans
        .get(index)
        .is_some_and(|outer| outer.start <= span.start)
}
