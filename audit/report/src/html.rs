//! The report as one page that runs no script and fetches nothing.

use decigate_specs::Locality;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::chart;
use crate::report::{Flow, Report};
use crate::sections::{Cell, Section, grouped};

impl Report {
    pub fn html(&self, title: &str) -> String {
        let exceptions = self.exceptions();
        let [flows, rest @ ..] = self.sections();
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                (head(title, include_str!("style.css")))
                body {
                    header {
                        p.brand { "Decigate audit report" }
                        h1 { (title) }
                        p { (self.coverage()) }
                        @for omission in self.omissions() { p { strong { (omission) } } }
                    }
                    main {
                        (self.figures())
                        ul.checks {
                            @for exception in &exceptions {
                                @let count = exception.count();
                                li.found[count > 0] {
                                    (exception.title) ": "
                                    b { @if count == 0 { "none" } @else { (grouped(count)) } }
                                }
                            }
                        }
                        (section(&flows))
                        @if self.decisions.total() > 0 { (self.over_time()) }
                        @for each in &rest { (section(each)) }
                        @for each in &exceptions { @if each.count() > 0 { (section(each)) } }
                    }
                    footer {
                        "Times are in UTC. This page is a summary and is not signed: the proof is "
                        "an export that passes "
                        code { "decigate audit verify" } "."
                    }
                }
            }
        };
        page.into_string()
    }

    fn figures(&self) -> Markup {
        let calls = |counted: fn(&&Flow) -> bool| {
            self.flows
                .iter()
                .filter(counted)
                .map(|flow| flow.calls)
                .sum()
        };
        let figures = [
            ("Decisions", self.decisions.total()),
            ("Cleared to act", self.decisions.act),
            ("Escalated", self.decisions.escalate),
            ("Guarded replies cleared", self.cleared_replies),
            (
                "Calls off the device",
                calls(|flow| flow.locality != Locality::Device),
            ),
            (
                "Calls to third parties",
                calls(|flow| flow.locality == Locality::Hosted),
            ),
        ];
        html! {
            dl.figures {
                @for (name, count) in figures { div { dt { (name) } dd { (grouped(count)) } } }
            }
        }
    }

    fn over_time(&self) -> Markup {
        html! {
            section {
                h2 { "Outcomes over time" }
                p { "Decisions per " (self.timeline.step()) "." }
                ul.legend {
                    @for (name, count) in self.decisions.parts() {
                        li class=(name) { (name) " " b { (grouped(count)) } }
                    }
                }
                div.scroll { (chart::columns(&self.timeline)) }
            }
        }
    }
}

/// The head of a page that may use its own style, and nothing else.
pub(crate) fn head(title: &str, style: &'static str) -> Markup {
    html! {
        head {
            meta charset="utf-8";
            meta name="viewport" content="width=device-width, initial-scale=1";
            meta http-equiv="Content-Security-Policy"
                content="default-src 'none'; style-src 'unsafe-inline'";
            title { (title) }
            style { (PreEscaped(style)) }
        }
    }
}

fn section(section: &Section) -> Markup {
    html! {
        section {
            h2 { (section.title) }
            p { (section.about) }
            @if section.rows.is_empty() { p.none { "None." } } @else {
                div.scroll { table {
                    thead { tr {
                        @for (column, heading) in section.headings.iter().enumerate() {
                            th.count[section.is_numeric(column)] scope="col" { (heading) }
                        }
                    } }
                    tbody {
                        @for row in &section.rows { tr { @for each in row { (cell(each)) } } }
                    }
                } }
            }
            @if section.more > 0 { p { "And " (grouped(section.more)) " older." } }
        }
    }
}

fn cell(cell: &Cell) -> Markup {
    match cell {
        Cell::Text(text) => html! { td { (text) } },
        Cell::Code(text) => html! { td { code { (text) } } },
        Cell::Count(count) => html! { td.count { (grouped(*count)) } },
        Cell::Bar(parts, whole) => html! { td.chart { (chart::bar(parts, *whole)) } },
    }
}
