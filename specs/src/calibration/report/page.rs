//! Reports as one page, which has no script and loads nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::Report;
use super::plot::plot;
use super::tables::{self, Table};
use super::text::HELD_OUT;

const STYLE: &str = include_str!("page.css");
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";

/// A page with a section for each question, given as its name and its report.
pub fn html(title: &str, reports: &[(&str, &Report)]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Calibration of " (title) }
                style { (PreEscaped(STYLE)) }
            }
            body {
                h1 { "Calibration of " (title) }
                @for (name, report) in reports {
                    section {
                        h2 { (name) }
                        (section(report))
                    }
                }
            }
        }
    };
    page.into_string()
}

fn section(report: &Report) -> Markup {
    let steps = report.next_steps();
    html! {
        p.verdict.ready[report.can_act()] { (report.verdict()) }
        @if !steps.is_empty() {
            h3 { "What to do next:" }
            ol { @for step in steps { li { (step) } } }
        }
        h3 { "Figures:" }
        p { (report.rows) }
        @if let Some(dating) = &report.dating { p { (dating) } }
        p { (HELD_OUT) }
        dl {
            @for (name, value) in tables::totals(&report.figures) { dt { (name) } dd { (value) } }
        }
        div.plots {
            @for series in tables::series(report) {
                figure { figcaption { (series.caption) } (plot(&series)) }
            }
        }
        @for findings in tables::findings(report) { (table(&findings)) }
        (table(&tables::classes(&report.figures)))
        @if let Some(promises) = tables::promises(report) { (table(&promises)) }
        @if let Some(confusion) = tables::matrix(report) { div.matrix { (matrix(&confusion)) } }
    }
}

fn table(table: &Table) -> Markup {
    let cell = |_, column, text: &str| html! { td.words[table.words.contains(&column)] { (text) } };
    grid(table, cell)
}

/// Shades the diagonal and the mistakes, and leaves the zeros blank.
fn matrix(table: &Table) -> Markup {
    let cell = |row: usize, column: usize, text: &str| {
        html! {
            @if column == 0 { th.words scope="row" { (text) } }
            @else if text == "0" { td {} }
            @else if column == row + 1 { td.right { (text) } }
            @else { td.wrong { (text) } }
        }
    };
    grid(table, cell)
}

/// `cell` gets a row, a column and its text.
fn grid(table: &Table, cell: impl Fn(usize, usize, &str) -> Markup) -> Markup {
    html! {
        h3 { (table.caption) }
        div.scroll {
            table {
                tr {
                    @for (column, name) in table.head.iter().enumerate() {
                        th.words[table.words.contains(&column)] scope="col" { (name) }
                    }
                }
                @for (row, cells) in table.rows.iter().enumerate() {
                    tr {
                        @for (column, text) in cells.iter().enumerate() {
                            (cell(row, column, text))
                        }
                    }
                }
            }
        }
    }
}
