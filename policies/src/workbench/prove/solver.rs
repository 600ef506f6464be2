//! Putting questions about policies to cvc5.

use cedar_policy::{Effect, PolicyId, PolicySet, RequestEnv};
use cedar_policy_symcc::solver::LocalSolver;
use cedar_policy_symcc::{
    CedarSymCompiler, CompiledPolicy, CompiledPolicySet, CompiledSchema, Env,
};
use indexmap::IndexMap;

use super::facts::{self, Names};
use super::{Counterexample, Error, Status};
use crate::{Cause, Policy, Rulebook, cedar};

/// Tenants with policies of their own are proved this many at a time, which keeps the work linear.
const TENANTS_AT_ONCE: usize = 16;

type Conclusion = (Status, Option<Counterexample>);

pub(super) struct Prover<'a> {
    book: &'a Rulebook,
    solver: CedarSymCompiler<LocalSolver>,
    schema: CompiledSchema,
    actions: Vec<RequestEnv>,
    parts: Vec<Part>,
}

/// The requests with one action from some tenants, and the policies that can apply to them.
struct Part {
    action: RequestEnv,
    policies: Vec<cedar_policy::Policy>,
    names: Names,
    facts: Vec<String>,
}

impl<'a> Prover<'a> {
    pub fn start<'b>(
        book: &'a Rulebook,
        properties: impl Iterator<Item = &'b Policy> + Clone,
    ) -> Result<Self, Error> {
        let solver = LocalSolver::cvc5_with_args(["--tlimit-per=60000"])
            .map_err(|e| Error::NoSolver(e.to_string()))?;
        let schema = cedar::schema().ok_or_else(|| failed("the built-in schema is invalid"))?;
        let mut actions: Vec<_> = schema.request_envs().collect();
        actions.sort_by_key(|action| name(action) != "send");
        let mut common = Vec::new();
        let mut own = IndexMap::<_, Vec<_>>::new();
        for policy in book.policies.values() {
            policy
                .tenant()
                .map_or(&mut common, |tenant| own.entry(tenant).or_default())
                .push(policy);
        }
        let own = own.into_iter().collect::<Vec<_>>();
        let mut parts = Vec::new();
        let among = |some: &[(String, Vec<&Policy>)]| match some {
            [] => "false".into(),
            _ => format!(
                "{}.contains(principal.tenant)",
                facts::set("Tenant", some.iter().map(|(name, _)| name))
            ),
        };
        let rest = (&[][..], format!("!({})", among(&own)));
        for (some, scope) in [rest]
            .into_iter()
            .chain(own.chunks(TENANTS_AT_ONCE).map(|some| (some, among(some))))
        {
            let policies: Vec<&Policy> = common
                .iter()
                .chain(some.iter().flat_map(|(_, own)| own))
                .copied()
                .collect();
            let mut names = facts::names(book, policies.iter().copied());
            names.extend(facts::names(book, properties.clone()));
            parts.extend(actions.iter().map(|action| Part {
                action: action.clone(),
                policies: policies.iter().map(|policy| policy.cedar.clone()).collect(),
                names: names.clone(),
                facts: [facts::of(book, name(action), &names), vec![scope.clone()]].concat(),
            }));
        }
        let schema = CompiledSchema::new(schema).map_err(failed)?;
        Ok(Self {
            book,
            solver: CedarSymCompiler::new(solver).map_err(failed)?,
            schema,
            actions,
            parts,
        })
    }

    pub async fn never_errors(&mut self) -> Result<Conclusion, Error> {
        let book = self.book;
        for policy in book.policies.values() {
            if let Some((request, names)) = self.error_in(policy).await? {
                let confirms =
                    |example: &Counterexample| example.ruling.cause == Some(Cause::PolicyError);
                return self.confirm(&request, &names, confirms);
            }
        }
        Ok((Status::Proved, None))
    }

    pub async fn holds(&mut self, property: &Policy) -> Result<Conclusion, Error> {
        // Cedar skips what errors, so such a property would hold by default.
        if self.error_in(property).await?.is_some() {
            return Ok((Status::Unproved, None));
        }
        let forbids = property.cedar.effect() == Effect::Forbid;
        let mut says_something = false;
        let everything = [parse("permit (principal, action, resource);")?];
        let applies = property
            .cedar
            .get_valid_request_envs(self.schema.schema())
            .collect::<Vec<_>>();
        for part in self
            .parts
            .iter()
            .filter(|part| applies.contains(&part.action))
        {
            let mut search = async |policies: &[cedar_policy::Policy],
                                    facts: &[String]|
                   -> Result<Option<Env>, Error> {
                let unreal = format!(
                    "forbid (principal, action, resource) unless {{ {} }};",
                    given(&part.action, facts)
                );
                let unreal = [parse(&unreal)?];
                let property = std::slice::from_ref(&property.cedar);
                // Whatever the first set allows, the second must.
                let (first, second) = match forbids {
                    true => (
                        [policies, &unreal].concat(),
                        [&everything, property].concat(),
                    ),
                    false => ([property, &unreal].concat(), policies.to_vec()),
                };
                let first = compile(first, part, &self.schema)?;
                let second = compile(second, part, &self.schema)?;
                self.solver
                    .check_implies_with_counterexample_opt(&first, &second)
                    .await
                    .map_err(failed)
            };
            if let Some(any) = search(&part.policies, &part.facts).await? {
                let ordinary = [part.facts.clone(), facts::ordinary(name(&part.action))].concat();
                let request = search(&part.policies, &ordinary).await?.unwrap_or(any);
                return self.confirm(&request, &part.names, |example| {
                    example.ruling.allowed == forbids
                });
            }
            // A property that even the worst policies keep describes no request.
            let worst: &[_] = if forbids { &everything } else { &[] };
            says_something = says_something || search(worst, &part.facts).await?.is_some();
        }
        Ok((
            if says_something {
                Status::Proved
            } else {
                Status::Empty
            },
            None,
        ))
    }

    /// A request on which this policy errors.
    async fn error_in(&mut self, policy: &Policy) -> Result<Option<(Env, Names)>, Error> {
        for action in &self.actions {
            let compile =
                |policy: &_| CompiledPolicy::compile(policy, action, &self.schema).map_err(failed);
            if self
                .solver
                .check_never_errors_opt(&compile(&policy.cedar)?)
                .await
                .map_err(failed)?
            {
                continue;
            }
            let names = facts::names(self.book, [policy]);
            let facts = facts::of(self.book, name(action), &names);
            for facts in [
                [facts.clone(), facts::ordinary(name(action))].concat(),
                facts,
            ] {
                let real = compile(&only_when(&policy.cedar, &given(action, &facts))?)?;
                if let Some(request) = self
                    .solver
                    .check_never_errors_with_counterexample_opt(&real)
                    .await
                    .map_err(failed)?
                {
                    return Ok(Some((request, names)));
                }
            }
        }
        Ok(None)
    }

    fn confirm(
        &self,
        request: &Env,
        names: &Names,
        confirms: impl Fn(&Counterexample) -> bool,
    ) -> Result<Conclusion, Error> {
        let example = Counterexample::new(self.book, request, names)
            .ok_or_else(|| failed("its request is incomplete"))?;
        Ok((
            if confirms(&example) {
                Status::Broken
            } else {
                Status::Unproved
            },
            Some(example),
        ))
    }
}

fn compile(
    policies: Vec<cedar_policy::Policy>,
    part: &Part,
    schema: &CompiledSchema,
) -> Result<CompiledPolicySet, Error> {
    // A property may share its id with a policy.
    let numbered = policies
        .iter()
        .enumerate()
        .map(|(n, policy)| policy.new_id(PolicyId::new(n.to_string())));
    CompiledPolicySet::compile(
        &PolicySet::from_policies(numbered).map_err(failed)?,
        &part.action,
        schema,
    )
    .map_err(failed)
}

/// The policy, with `condition` before its own.
fn only_when(
    policy: &cedar_policy::Policy,
    condition: &str,
) -> Result<cedar_policy::Policy, Error> {
    let first = parse(&format!(
        "permit (principal, action, resource) when {{ {condition} }};"
    ))?
    .to_json()
    .map_err(failed)?;
    let mut json = policy.to_json().map_err(failed)?;
    let conditions = json
        .get_mut("conditions")
        .and_then(|conditions| conditions.as_array_mut());
    let (conditions, first) = conditions
        .zip(first.pointer("/conditions/0"))
        .ok_or_else(|| failed("no conditions"))?;
    conditions.insert(0, first.clone());
    cedar_policy::Policy::from_json(None, json).map_err(failed)
}

fn given(action: &RequestEnv, facts: &[String]) -> String {
    format!("action == {} && {}", action.action(), facts::all(facts))
}

fn name(action: &RequestEnv) -> &str {
    action.action().id().unescaped()
}

fn parse(text: &str) -> Result<cedar_policy::Policy, Error> {
    text.parse().map_err(failed)
}

fn failed(error: impl ToString) -> Error {
    Error::Failed(error.to_string())
}
