//! A curve as inline SVG. Its points are evenly spaced, and each is labelled with its value.

use maud::{Markup, html};

use super::tables::Series;
use super::{Point, percent};

const WIDTH: f64 = 440.0;
const HEIGHT: f64 = 250.0;
/// The edges of the area that is drawn in.
const LEFT: f64 = 44.0;
const RIGHT: f64 = WIDTH - 8.0;
const TOP: f64 = 22.0;
const BOTTOM: f64 = HEIGHT - 44.0;

pub(super) fn plot(series: &Series) -> Markup {
    let points: Vec<&Point> = series.measured.iter().chain(series.projected).collect();
    let spacing = (RIGHT - LEFT) / points.len().max(1) as f64;
    let x = |index: usize| (LEFT + spacing * (index as f64 + 0.5)).round();
    let y = |share: f64| (BOTTOM - (BOTTOM - TOP) * share).round();
    let line = |skip: usize, take: usize| {
        let part = points.iter().enumerate().skip(skip).take(take);
        let corners: Vec<_> = part
            .map(|(index, point)| format!("{},{}", x(index), y(point.automation)))
            .collect();
        corners.join(" ")
    };
    let measured = series.measured.len();
    html! {
        svg viewBox=(format!("0 0 {WIDTH} {HEIGHT}")) role="img" aria-label=(series.caption) {
            @for share in [0.0, 0.25, 0.5, 0.75, 1.0] {
                line.grid x1=(LEFT) x2=(RIGHT) y1=(y(share)) y2=(y(share)) {}
                text.scale x=(LEFT - 6.0) y=(y(share) + 4.0) { (share * 100.0) "%" }
            }
            polyline points=(line(0, measured)) {}
            polyline.projected points=(line(measured.saturating_sub(1), points.len())) {}
            @for (index, point) in points.iter().enumerate() {
                @let height = y(point.automation);
                circle.projected[index >= measured] cx=(x(index)) cy=(height) r="4" {}
                text x=(x(index)) y=(height - 9.0) {
                    @if index >= measured { "~" }
                    (percent(point.automation))
                }
                text x=(x(index)) y=(BOTTOM + 18.0) { ((series.name)(point.at)) }
            }
            text x=(LEFT.midpoint(RIGHT)) y=(HEIGHT - 6.0) { (series.axis) }
        }
    }
}
