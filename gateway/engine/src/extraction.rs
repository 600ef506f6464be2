//! An extraction: one call to a model that writes, whose items stand only if they quote the source.

use decigate_backend_api::{Backends, Generation};
use decigate_rulepacks::screen::Signal;
use decigate_specs::{Extract, Outcome, Reason};

use crate::accounting;
use crate::case::{Case, Purpose};
use crate::citation::{Source, on_one_line};
use crate::clearance::{Call, Calls, Clearance, Skipped};
use crate::extracted::{Extracted, Item};
use crate::host::Host;
use crate::judgement::Judgement;

pub(crate) async fn judge_extraction<H: Host>(
    case: &Case<'_, H>,
    extract: &Extract,
    source: &Source,
) -> Judgement {
    let mut calls = Calls::default();
    let mut reasons = Vec::new();
    let mut extracted = Extracted::default();
    // Invariant 15: items leave most of a source out, so the screen reads all of it first.
    let screen = accounting::screen(case, None);
    let screening = screen.read(case.request.state, None).await;
    if screening.signal != Signal::Clear {
        reasons.push(Reason::CrisisScreen);
    }
    let mut outcome = Outcome::Escalate;
    if !screening.escalates() {
        outcome = Outcome::Review;
        match generate(case, extract, source, &mut calls).await {
            Ok(generation) => extracted = cite(generation, extract, source, &mut reasons),
            Err(reason) => reasons.push(reason),
        }
    }
    reasons.extend(screening.gap);
    extracted.spec = Some(case.request.spec.clone());
    Judgement {
        gate: case.gate,
        screened: Some(screening.recorded()),
        calls,
        extracted,
        ..Judgement::unanswered(case.request.spec, outcome, reasons)
    }
}

async fn generate<H: Host>(
    case: &Case<'_, H>,
    extract: &Extract,
    source: &Source,
    calls: &mut Calls,
) -> Result<Generation, Reason> {
    let backend = *case.plan.first().ok_or(Reason::NoEligibleBackend)?;
    let call = Call {
        backend,
        purpose: Purpose::Extraction,
        fallback: false,
    };
    let mut clearance = match Clearance::obtain(case, call, calls).await {
        Ok(clearance) => clearance,
        Err(Skipped::NotReady(not_ready)) => return Err(not_ready.reason),
        Err(Skipped::OtherLanguage) => return Err(Reason::UnsupportedLanguage),
        Err(Skipped::Ineligible(_) | Skipped::IneligibleForInput(_)) => {
            return Err(Reason::NoEligibleBackend);
        }
    };
    let backends = &case.snapshot().backends;
    let generating = backends.extract(backend, extract, &source.text, &mut clearance);
    let generation = generating.await?;
    calls.usage += generation.usage;
    Ok(generation)
}

fn cite(
    generation: Generation,
    extract: &Extract,
    source: &Source,
    reasons: &mut Vec<Reason>,
) -> Extracted {
    // The schema allows no more, so the model may have had to stop.
    if generation.items.len() >= extract.max_items {
        reasons.push(Reason::ExtractionIncomplete);
    }
    if generation.maybe_cut {
        reasons.push(Reason::WindowUnknown);
    }
    let mut extracted = Extracted::default();
    for item in generation.items {
        let citations = source.cite(&item.quotation);
        if citations.is_empty() {
            extracted.rejected += 1;
            reasons.push(Reason::QuotationNotFound);
        } else {
            extracted.items.push(Item {
                fields: item.fields,
                quotation: on_one_line(&item.quotation),
                citations,
            });
        }
    }
    reasons.push(Reason::ExtractedProposal);
    extracted
}
