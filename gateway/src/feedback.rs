//! Reviewers' labels, and the watch that sampled ones keep on each calibration.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use decigate_audit::record::{Event, Label, Record};
use decigate_audit::{DEPLOYMENT_CHAIN, Error, Filter, Store};
use decigate_policies::RecordAction;
use decigate_specs::calibration::drift::{Monitor, Summary};
use decigate_specs::{Outcome, Question};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::Mutex;

use crate::Gateway;
use crate::auth::Principal;
use crate::authoring::labels::class_of;
use crate::bundle::Rules;
use crate::pipeline::{ErrorType, Refusal};
use crate::records::{access, own_record};

/// A reviewer confirms or corrects one question of a decision.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct LabelRequest {
    /// The decision's `audit.id`.
    #[serde(alias = "audit_id", alias = "id")]
    pub decision: String,
    /// Needed when the decision has several results.
    pub question: Option<String>,
    /// The right answer: an option, a level's number, or true or false.
    #[schemars(extend("type" = ["string", "integer", "boolean"]))]
    pub label: Value,
    /// Sending the same key again makes no second record. The `Idempotency-Key` header does as well.
    pub idempotency_key: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct Labelled {
    /// The id of the label's own record.
    pub id: String,
    pub decision: String,
    pub question: Option<String>,
    pub label: String,
    /// The label is the answer that was given.
    pub confirmed: bool,
    /// It counts toward monitoring and renewal.
    pub sampled: bool,
    /// This key had been used for this label before.
    pub repeated: bool,
}

/// By tenant, so that one tenant's labels never touch another's decisions.
#[derive(Default)]
pub(crate) struct Monitors(Mutex<HashMap<String, Watch>>);

#[derive(Default)]
struct Watch {
    /// The bundle that the monitors were built for.
    bundle: String,
    read_through: u64,
    /// Only the first label of a decision's question counts.
    seen: HashSet<(String, String)>,
    /// By spec, calibration and question.
    monitors: HashMap<[String; 3], Monitor>,
}

impl Gateway {
    pub async fn label(
        &self,
        principal: &Principal,
        request: LabelRequest,
    ) -> Result<Labelled, Refusal> {
        let tenant = principal.tenant();
        let verdict = principal
            .snapshot
            .rules
            .book
            .may_handle_records(&principal.caller, RecordAction::Label);
        if verdict.denied.is_some() {
            self.log
                .commit(tenant, &access(principal, "label", false))
                .await?;
            return Err(Refusal::policy(
                "labelling needs the reviewer role",
                &verdict,
            ));
        }
        let key = request
            .idempotency_key
            .as_ref()
            .filter(|key| !key.is_empty());
        let key = key.ok_or_else(|| {
            Refusal::invalid(
                "send `idempotency_key`, or an Idempotency-Key header, so that a retry is safe",
            )
        })?;
        let key = format!(
            "label:{}",
            self.digests
                .of(tenant, "idempotency", &(&principal.actor, key))
        );
        let mut store = self.log.reader().await?;
        let label = self
            .read_label(
                principal,
                own_record(&mut store, principal, &request.decision).await?,
                &request,
            )
            .await?;
        let (id, repeated) = match self
            .log
            .commit_once(tenant, &Event::Label(Box::new(label.clone())), key.clone())
            .await
        {
            Ok(receipt) => (receipt.id().to_owned(), false),
            Err(Error::Duplicate) => match store.record_once(tenant, &key).await? {
                Some(Record {
                    id,
                    event: Event::Label(first),
                    ..
                }) if same(&first, &label) => (id, true),
                _ => {
                    return Err(Refusal::new(
                        ErrorType::Conflict,
                        "this idempotency key was used for another label; use a new one",
                    ));
                }
            },
            Err(error) => return Err(error.into()),
        };
        if label.sampled {
            self.watch(principal, &mut store).await?;
        }
        let Label {
            decision,
            label,
            sampled,
            result,
            ..
        } = label;
        Ok(Labelled {
            id,
            decision,
            confirmed: result.answer.as_ref() == Some(&label),
            question: result.question,
            label,
            sampled,
            repeated,
        })
    }

    async fn read_label(
        &self,
        principal: &Principal,
        record: Record,
        request: &LabelRequest,
    ) -> Result<Label, Refusal> {
        let unlabellable =
            || Refusal::invalid("only a decision that a signed spec answered can be labelled");
        let Event::Decision(decision) = record.event else {
            return Err(unlabellable());
        };
        let spec = decision
            .context
            .spec
            .filter(|_| !decision.results.is_empty())
            .ok_or_else(unlabellable)?;
        let mut results = decision
            .results
            .into_iter()
            .filter(|result| request.question.is_none() || result.question == request.question);
        let (Some(result), None) = (results.next(), results.next()) else {
            return Err(Refusal::invalid(
                "`question` must name one of the decision's results",
            ));
        };
        // The options that were on offer are those of the decision's own day.
        let rules = self
            .rules_of_the_day(&decision.context.bundle)
            .await
            .map_err(|_| Refusal::audit_failed())?;
        let question =
            question(&rules, &spec, result.question.as_deref()).ok_or_else(unlabellable)?;
        let options = || {
            format!(
                "`label` must be one of: {}",
                question.classes().collect::<Vec<_>>().join(", ")
            )
        };
        let class =
            class_of(question, &request.label).ok_or_else(|| Refusal::invalid(options()))?;
        let actor = principal.actor.clone();
        let label = question.class(class).into();
        Ok(Label {
            actor,
            decision: record.id,
            spec,
            label,
            class,
            sampled: decision.sampled,
            group: decision.group,
            result,
        })
    }

    /// Reads the tenant's new sampled labels, demotes what they show to be broken, and says how each calibration stands.
    pub(crate) async fn watch(
        &self,
        principal: &Principal,
        store: &mut Store,
    ) -> Result<HashMap<[String; 3], Summary>, Error> {
        let tenant = principal.tenant();
        let snapshot = &principal.snapshot;
        let mut all = self.monitors.0.lock().await;
        let watch = all.entry(tenant.into()).or_default();
        if watch.bundle != snapshot.signed.digest {
            *watch = Watch {
                bundle: snapshot.signed.digest.clone(),
                ..Watch::default()
            };
        }
        let filter = Filter {
            sampled: true,
            after: Some(watch.read_through),
            ..Filter::of_kind("label")
        };
        let observe = |record: Record| {
            watch.read_through = record.seq;
            if let Event::Label(label) = record.event {
                watch.observe(&label, &snapshot.rules);
            }
            ControlFlow::Continue(())
        };
        store.visit(tenant, &filter, observe).await?;
        for ([spec, calibration, question], monitor) in &watch.monitors {
            let Some(breach) = monitor
                .breach()
                .filter(|_| !self.log.controls().is_demoted(tenant, calibration))
            else {
                continue;
            };
            let cause = format!("{question}: {breach}");
            tracing::error!(
                tenant,
                spec,
                cause,
                "a spec has dropped to review; refit it, then sign"
            );
            let event = Event::Demoted {
                tenant: tenant.into(),
                spec: spec.clone(),
                calibration: calibration.clone(),
                cause,
            };
            self.log.commit(DEPLOYMENT_CHAIN, &event).await?;
            self.log.commit(tenant, &event).await?;
        }
        Ok(watch
            .monitors
            .iter()
            .map(|(key, monitor)| (key.clone(), monitor.summary()))
            .collect())
    }
}

impl Watch {
    fn observe(&mut self, label: &Label, rules: &Rules) -> Option<()> {
        let name = label.result.question.as_ref()?;
        let calibration = label.result.calibration.as_ref()?;
        let set = label.result.set.as_ref()?;
        let artifact = rules
            .artifacts(&label.spec)
            .iter()
            .find(|artifact| artifact.id == *calibration && !artifact.stale)?;
        let question = rules.book.specs.get(&label.spec)?.questions.get(name)?;
        let fitted = &artifact.questions.get(name)?.fitted;
        self.seen
            .insert((label.decision.clone(), name.clone()))
            .then_some(())?;
        let acted_on = label
            .result
            .answer
            .as_ref()
            .filter(|_| label.result.outcome == Outcome::Act)
            .and_then(|answer| question.question.class_index(answer));
        let monitor = self
            .monitors
            .entry([&label.spec, calibration, name].map(Clone::clone))
            .or_insert_with(|| Monitor::for_fitted(question, fitted));
        monitor.observe(set, acted_on, label.class);
        Some(())
    }
}

fn question<'a>(rules: &'a Rules, spec: &str, name: Option<&str>) -> Option<&'a Question> {
    Some(&rules.book.specs.get(spec)?.questions.get(name?)?.question)
}

fn same(a: &Label, b: &Label) -> bool {
    (&a.decision, &a.result.question, a.class) == (&b.decision, &b.result.question, b.class)
}
