//! The tools that judge text. Each turns its arguments into one request to the pipeline, and so one record.

use std::collections::BTreeSet;

use decigate_policies::Route;
use decigate_specs::QuestionType;
use rmcp::model::{CallToolResult, JsonObject, Tool};
use rmcp::object;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use super::SURFACE;
use super::catalog::{argument_names, misuse};
use super::questions::{self, DOMAIN};
use super::server::Server;
use crate::Outcome;
use crate::pipeline::{Refusal, Reply, Submission};

const MAX_MATCHES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Judge {
    Choice,
    Score,
    Noul,
    Batch,
    Route,
    Guard,
    Sufficiency,
    Scan,
}

/// The reply of `/v1/decide`, led by what to do about it.
#[derive(Serialize, JsonSchema)]
pub(super) struct Shown {
    pub next_step: String,
    #[serde(flatten)]
    reply: Reply,
    /// From `route_intent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    route: Option<Routed>,
    /// From `tripwire_scan`: the first 200.
    #[serde(skip_serializing_if = "Option::is_none")]
    matches: Option<Vec<Match>>,
}

/// The top answer at each level. Their probabilities are in `results`.
#[derive(Serialize, JsonSchema)]
struct Routed {
    domain: Option<String>,
    agent: Option<String>,
    /// The outcome is not `act`, so this route is no more than advice.
    abstained: bool,
}

#[derive(Serialize, JsonSchema)]
struct Match {
    /// As `pack/rule`.
    rule: String,
    effect: &'static str,
    /// In bytes of the text's UTF-8.
    start: usize,
    end: usize,
}

impl Server {
    pub(super) async fn judge(
        &self,
        judge: Judge,
        tool: &Tool,
        arguments: JsonObject,
        trace: Option<&str>,
    ) -> Shown {
        // Invariant 1: arguments that make no request still go to the tripwires, whole.
        let submission = self
            .submission(judge, tool, arguments.clone())
            .unwrap_or_else(|refusal| Submission {
                unreadable: Some(refusal),
                ..self.submit(arguments.clone())
            });
        let packs = submission.only_scan.clone();
        let reply = self
            .gateway
            .decide(Submission {
                traceparent: trace.map(Into::into),
                ..submission
            })
            .await;
        let released = reply.refusal.is_none() && reply.receipt().is_some();
        let text = arguments
            .get("text")
            .and_then(Value::as_str)
            .filter(|_| released);
        Shown {
            route: (judge == Judge::Route && released).then(|| self.routed(&reply)),
            matches: packs
                .zip(text)
                .map(|(packs, text)| self.matches(&packs, text)),
            ..reply.into()
        }
    }

    fn submission(
        &self,
        judge: Judge,
        tool: &Tool,
        mut arguments: JsonObject,
    ) -> Result<Submission, Refusal> {
        // Models often fill an argument that they do not need with null.
        arguments.retain(|_, value| !value.is_null());
        if !arguments
            .keys()
            .all(|name| argument_names(tool).any(|known| known == name))
        {
            return Err(misuse(tool));
        }
        if judge == Judge::Scan {
            let text = arguments
                .get("text")
                .filter(|text| text.is_string())
                .ok_or_else(|| misuse(tool))?;
            let only_scan = Some(self.packs(arguments.get("pack"))?);
            return Ok(Submission {
                only_scan,
                ..self.submit(object!({"state": text}))
            });
        }
        if judge == Judge::Sufficiency {
            let state = questions::take(
                &mut arguments,
                &["message", "draft", "references", "earlier_advice"],
            );
            if !["message", "draft"]
                .iter()
                .all(|name| state.get(*name).is_some_and(Value::is_string))
            {
                return Err(misuse(tool));
            }
            arguments.insert("state".into(), state.into());
        }
        let own = questions::take(&mut arguments, questions::ARGUMENTS);
        match arguments.get("spec") {
            Some(_) if !own.is_empty() => {
                return Err(Refusal::invalid(
                    "a spec has its own questions; give either `spec` or your questions",
                ));
            }
            Some(id) => self.require_fit(judge, id)?,
            None if matches!(judge, Judge::Guard | Judge::Sufficiency)
                && !arguments.contains_key("model") =>
            {
                return Err(Refusal::invalid(
                    "give `spec`, or name a backend in `model`; see decide://models",
                ));
            }
            None => drop(arguments.insert("questions".into(), questions::inline(judge, &own)?)),
        }
        Ok(self.submit(arguments))
    }

    fn submit(&self, body: JsonObject) -> Submission {
        let route = if body.get("spec").is_none_or(Value::is_null) {
            Route::Advisory
        } else {
            Route::Decide
        };
        Submission::new(self.principal.clone(), SURFACE, route, body.into())
    }

    /// An `act` from a spec about something else must not pass for the answer to this tool's question.
    fn require_fit(&self, judge: Judge, id: &Value) -> Result<(), Refusal> {
        // The pipeline refuses a spec that is not there.
        let Some(spec) = self.principal.specs().find(|spec| *id == spec.id) else {
            return Ok(());
        };
        let asks = |kind| spec.asked().any(|(_, question)| question.kind() == kind);
        let fits = match judge {
            Judge::Choice | Judge::Route => asks(QuestionType::Choice),
            Judge::Score => asks(QuestionType::Score),
            Judge::Noul => asks(QuestionType::Noul),
            Judge::Guard | Judge::Sufficiency => {
                asks(QuestionType::Noul) || !spec.guards.is_empty()
            }
            Judge::Batch | Judge::Scan => true,
        };
        fits.then_some(()).ok_or_else(|| {
            Refusal::invalid("this spec has no question of this tool's type; use decide_batch")
        })
    }

    /// The tenant's packs always run. Another tenant's is refused exactly as one that does not exist.
    fn packs(&self, named: Option<&Value>) -> Result<Vec<String>, Refusal> {
        let always = &self.principal.caller.tenant.tripwires;
        let mut packs: BTreeSet<_> = self
            .principal
            .specs()
            .flat_map(|spec| &spec.tripwires)
            .chain(always)
            .collect();
        if named.is_some_and(|named| !packs.iter().any(|pack| named == *pack)) {
            return Err(Refusal::invalid(format!(
                "your tenant and its specs use only these packs: {}",
                json!(packs)
            )));
        }
        packs.retain(|pack| always.contains(pack) || named.is_none_or(|named| named == *pack));
        Ok(packs.into_iter().cloned().collect())
    }

    fn matches(&self, packs: &[String], text: &str) -> Vec<Match> {
        let packs = packs
            .iter()
            .filter_map(|name| self.principal.snapshot.rules.packs.get_key_value(name));
        let matches = packs.flat_map(|(name, pack)| {
            pack.locate(text).into_iter().map(move |found| Match {
                rule: format!("{name}/{}", found.rule.id),
                effect: found.rule.effect.as_str(),
                start: found.start,
                end: found.end,
            })
        });
        matches.take(MAX_MATCHES).collect()
    }

    fn routed(&self, reply: &Reply) -> Routed {
        let top = |name: &str| Some(reply.results.get(name)?.answer.as_ref()?.top().0.to_owned());
        let (domain, agent) = match self
            .principal
            .specs()
            .find(|spec| reply.spec.as_ref() == Some(&spec.id))
        {
            None => (
                top(DOMAIN),
                top(DOMAIN).and_then(|domain| top(&questions::agent(&domain))),
            ),
            Some(spec) => {
                let first = spec
                    .asked()
                    .enumerate()
                    .find(|(_, (_, question))| question.kind() == QuestionType::Choice);
                let domain = first.and_then(|(_, (name, _))| top(name));
                let branch =
                    first
                        .zip(domain.as_ref())
                        .and_then(|((index, (_, question)), domain)| {
                            let taken = (index, question.class_index(domain)?);
                            spec.questions
                                .iter()
                                .find(|(_, question)| question.when == Some(taken))
                        });
                (domain, branch.and_then(|(name, _)| top(name)))
            }
        };
        Routed {
            domain,
            agent,
            abstained: reply.outcome != Some(Outcome::Act),
        }
    }
}

impl From<Reply> for Shown {
    fn from(reply: Reply) -> Self {
        let outcome = match reply.outcome {
            Some(Outcome::Escalate) => "ESCALATE: stop, and bring in a person now.",
            Some(Outcome::Review) => {
                "REVIEW: do not act on this. A person must decide, and any answer is only advice."
            }
            Some(Outcome::Act) => "ACT: you may act on these answers.",
            None => "NO ANSWER: do not act.",
        };
        let unaudited = if reply.receipt().is_some() {
            ""
        } else {
            " NOT RECORDED: the audit failed."
        };
        let refusal = reply
            .refusal
            .as_ref()
            .map(|refusal| format!(" Refused: {refusal}"))
            .unwrap_or_default();
        Self {
            next_step: format!("{outcome}{unaudited}{refusal}"),
            reply,
            route: None,
            matches: None,
        }
    }
}

impl Shown {
    pub fn result(self) -> CallToolResult {
        match self.reply.refusal {
            None => CallToolResult::structured(json!(self)),
            Some(_) => CallToolResult::structured_error(json!(self)),
        }
    }
}
