//! Tenants, backends, specs and policies, checked against each other.

use std::collections::HashMap;
use std::sync::Arc;

use cedar_policy::{Entity, EntityUid};
use decigate_specs::{DataClass, Problem, Spec, is_name, json, nearest, packs_or_crisis};
use indexmap::IndexMap;

use crate::backends_file::BackendsFile;
use crate::built_in::languages_of;
use crate::cedar::{self, Slice, Slices};
use crate::entities::{self, INLINE_SPEC};
use crate::tenant::TenantsFile;
use crate::toml_file::TomlFile;
use crate::{
    AUTO, Auto, Backend, BackendKind, Caller, Duty, FileProblem, LOCAL_TENANT, ModelEntry,
    ModelRole, Policy, Role, Site, Tenant,
};

/// The text of a bundle's files. Lists hold path and text.
#[derive(Default)]
pub struct Sources<'a> {
    pub tenants: &'a str,
    pub backends: &'a str,
    pub site: &'a str,
    pub policies: Vec<(&'a str, &'a str)>,
    pub specs: Vec<(&'a str, &'a str)>,
    /// The names of the bundle's rule packs.
    pub packs: Vec<&'a str>,
    /// The paths of all its files.
    pub paths: Vec<&'a str>,
    /// These are one tenant's [excerpt](crate::excerpt), which has no key hashes or addresses.
    pub is_excerpt: bool,
}

/// The rules of one bundle.
#[derive(Default)]
#[non_exhaustive]
pub struct Rulebook {
    pub tenants: IndexMap<String, Arc<Tenant>>,
    /// By `tenant/caller`.
    pub callers: IndexMap<String, Arc<Caller>>,
    pub backends: IndexMap<String, Arc<Backend>>,
    pub aliases: IndexMap<String, Vec<String>>,
    /// If there is one, [`AUTO`] is among the aliases.
    pub auto: Option<Auto>,
    pub models: IndexMap<String, ModelEntry>,
    pub specs: IndexMap<String, Arc<Spec>>,
    /// The path of each spec, by id.
    pub spec_files: IndexMap<String, String>,
    pub policies: IndexMap<String, Policy>,
    pub site: Site,
    by_key_hash: HashMap<String, Arc<Caller>>,
    slices: Slices,
}

impl Rulebook {
    /// Reads all that it can. The result may govern only if there are no problems.
    pub fn load(sources: &Sources<'_>) -> (Self, Vec<FileProblem>) {
        let mut book = Self::default();
        let mut problems = Vec::new();
        let mut keep = |path: &str, found: Vec<Problem>| {
            problems.extend(found.into_iter().map(|p| FileProblem::new(path, p)))
        };
        keep("backends.toml", book.load_backends(sources));
        keep("tenants.toml", book.load_tenants(sources));
        keep("site.toml", book.load_site(sources));
        for &(path, source) in &sources.specs {
            keep(
                path,
                book.load_spec(path, source, sources)
                    .unwrap_or_else(|found| found),
            );
        }
        book.policies = if sources.is_excerpt {
            cedar::load_retold(&sources.policies, &mut problems)
        } else {
            cedar::load(&sources.policies, &mut problems)
        };
        // With other problems, a name may be missing only because its file did not load.
        let names_are_complete = problems
            .iter()
            .all(|problem| problem.file.ends_with(".cedar"));
        for policy in book.policies.values().filter(|_| names_are_complete) {
            problems.extend(
                book.unknown_names(policy)
                    .map(|problem| FileProblem::new(&policy.file, problem)),
            );
        }
        book.slices = Slices::new(book.policies.values());
        (book, problems)
    }

    pub fn caller_by_key_hash(&self, hash: &str) -> Option<&Arc<Caller>> {
        self.by_key_hash.get(hash)
    }

    /// Every caller, with the hash of its key.
    pub fn key_hashes(&self) -> impl Iterator<Item = (&String, &Arc<Caller>)> {
        self.by_key_hash.iter()
    }

    /// Whoever runs a command without a key. It is clinical if all who may use the spec are.
    pub fn local_caller(&self, spec: Option<&Spec>) -> Caller {
        let mut users = self
            .tenants
            .values()
            .filter(|tenant| spec.is_none_or(|spec| spec.admits(&tenant.name)))
            .peekable();
        let clinical = users.peek().is_some() && users.all(|tenant| tenant.clinical);
        let tenant = Tenant {
            name: LOCAL_TENANT.into(),
            clinical,
            advisory: true,
            tripwires: packs_or_crisis(Vec::new()),
            destinations: Vec::new(),
            legal_name: None,
            retention: None,
            sync: None,
        };
        Caller::new(
            Arc::new(tenant),
            "command-line",
            vec![Role::Host],
            DataClass::Unknown,
        )
    }

    /// The backends that a backend's or an alias's name stands for.
    pub fn resolve(&self, name: &str) -> Option<Vec<&Arc<Backend>>> {
        match self.aliases.get(name) {
            Some(members) => members
                .iter()
                .map(|member| self.backends.get(member))
                .collect(),
            None => Some(vec![self.backends.get(name)?]),
        }
    }

    /// A spec's backends, in order.
    pub fn plan(&self, spec: &Spec) -> Vec<&Arc<Backend>> {
        let mut names: Vec<&str> = spec.backends.iter().map(String::as_str).collect();
        if names.is_empty() {
            names.extend(Duty::DefaultPlan.models());
        }
        let mut plan: Vec<&Arc<Backend>> = Vec::new();
        for backend in names
            .into_iter()
            .filter_map(|name| self.resolve(name))
            .flatten()
        {
            if !plan.iter().any(|earlier| earlier.name == backend.name) {
                plan.push(backend);
            }
        }
        plan
    }

    /// The settings of `auto`, if that is what routes this spec when a request names `model`.
    pub fn auto_for(&self, spec: &Spec, model: Option<&str>) -> Option<&Auto> {
        self.auto.as_ref().filter(|_| match model {
            Some(model) => model == AUTO,
            None => spec.backends == [AUTO],
        })
    }

    /// Whether the backend's model is registered to guard and not to decide.
    pub fn only_guards(&self, backend: &Backend) -> bool {
        self.models
            .get(&backend.model)
            .is_some_and(|model| model.role == ModelRole::Guard)
    }

    /// Whether a plan, or a request's `model`, may name the backend.
    pub fn can_decide(&self, backend: &Backend) -> bool {
        !self.only_guards(backend) && !backend.only_extracts()
    }

    pub(crate) fn slice(&self, caller: &Caller) -> &Slice {
        self.slices
            .of(&caller.tenant.name, |uid| self.entities(uid))
    }

    fn entities(&self, uid: &EntityUid) -> Vec<Entity> {
        let id = uid.id().unescaped();
        let found = match uid.type_name().basename() {
            "Tenant" => vec![
                self.tenants
                    .get(id)
                    .and_then(|tenant| entities::tenant(tenant)),
            ],
            "Caller" => self
                .callers
                .get(id)
                .iter()
                .flat_map(|c| [entities::caller(c), entities::tenant(&c.tenant)])
                .collect(),
            "Spec" => vec![self.specs.get(id).and_then(|spec| entities::spec(spec))],
            "Backend" => vec![
                self.backends
                    .get(id)
                    .and_then(|backend| entities::backend(backend)),
            ],
            _ => Vec::new(),
        };
        found.into_iter().flatten().collect()
    }

    /// Cedar accepts a mistyped name, and a forbid that holds one never applies.
    pub(crate) fn unknown_names(&self, policy: &Policy) -> impl Iterator<Item = Problem> {
        policy.names().into_iter().filter_map(|(kind, id)| {
            let built_in = id == INLINE_SPEC || id.split('/').next() == Some(LOCAL_TENANT);
            let fix = match kind.as_str() {
                "Tenant" => missing(&id, &self.tenants),
                "Caller" => missing(&id, &self.callers),
                "Spec" => missing(&id, &self.specs),
                "Backend" => missing(&id, &self.backends),
                _ => None,
            };
            Some(Problem::new(
                policy.line,
                format!("this policy names {kind}::\"{id}\", which does not exist"),
                fix.filter(|_| !built_in)?,
            ))
        })
    }

    fn load_backends(&mut self, sources: &Sources<'_>) -> Vec<Problem> {
        let (mut read, mut file) =
            TomlFile::read::<BackendsFile>(sources.backends, "docs/backends.md");
        check_format(read.format, &mut file);
        for model in Duty::DefaultPlan.models() {
            read.backend
                .entry(model.into())
                .or_insert_with(|| Backend::embedded(model));
        }
        read.model
            .iter()
            .for_each(|(name, model)| model.check(name, &mut file));
        for (index, (name, mut backend)) in read.backend.into_iter().enumerate() {
            backend.name = name.clone();
            backend.index = index;
            if backend.kind == BackendKind::Onnx && !read.model.contains_key(&backend.model) {
                backend.model_languages = languages_of(&backend.model);
            }
            if !sources.is_excerpt {
                backend.check(&read.model, &mut file);
            }
            for (key, path) in [
                ("ca", &backend.ca),
                ("client_cert", &backend.client_cert),
                ("adapter", &backend.adapter),
            ] {
                path.iter().for_each(|path| {
                    check_path(path, &["backend", &name, key], sources, &mut file)
                });
            }
            self.backends.insert(name, Arc::new(backend));
        }
        for (alias, members) in &read.alias {
            let usable =
                is_name(alias) && !self.backends.contains_key(alias) && !members.is_empty();
            file.forbid(
                !usable,
                &["alias", alias],
                "an alias needs a name of its own and at least one backend",
                "rename or fill it",
            );
            for member in members {
                missing(member, &self.backends).inspect(|fix| {
                    file.report(
                        &["alias", alias],
                        format!("there is no backend `{member}`"),
                        fix,
                    )
                });
            }
        }
        if let Some(auto) = &read.auto {
            let plan = auto.plan(&self.backends, &mut file);
            let is_taken = read.alias.insert(AUTO.into(), plan).is_some();
            file.forbid(
                is_taken || self.backends.contains_key(AUTO),
                &[AUTO],
                "a backend or an alias already has the name `auto`",
                "rename it",
            );
        }
        self.auto = read.auto;
        self.models = read.model;
        self.aliases = read.alias;
        file.problems
    }

    fn load_tenants(&mut self, sources: &Sources<'_>) -> Vec<Problem> {
        let (read, mut file) = TomlFile::read::<TenantsFile>(sources.tenants, "docs/bundle.md");
        check_format(read.format, &mut file);
        for (name, entry) in read.tenant {
            let (tenant, callers) = entry.check(&name, sources.is_excerpt, &mut file);
            for backend in &tenant.destinations {
                let path = ["tenant", &name, "destinations"];
                missing(backend, &self.backends).inspect(|fix| {
                    file.report(&path, format!("there is no backend `{backend}`"), fix)
                });
            }
            for (message, fix) in missing_packs(&tenant.tripwires, sources) {
                file.report(&["tenant", &name, "tripwires"], message, fix);
            }
            for (hash, caller) in callers {
                let caller = Arc::new(caller);
                let shared = hash
                    .is_some_and(|hash| self.by_key_hash.insert(hash, caller.clone()).is_some());
                file.forbid(
                    shared,
                    &["tenant", &name, "caller", &caller.name],
                    "two callers have this key",
                    "give each its own",
                );
                self.callers.insert(caller.id(), caller);
            }
            self.tenants.insert(name, tenant);
        }
        file.problems
    }

    fn load_site(&mut self, sources: &Sources<'_>) -> Vec<Problem> {
        let (site, mut file) = TomlFile::read::<Site>(sources.site, "docs/bundle.md");
        check_format(site.format, &mut file);
        let proxy = site
            .proxy
            .as_ref()
            .is_none_or(|url| url.scheme() == "http" && url.password().is_none());
        file.forbid(
            !proxy,
            &["proxy"],
            "the proxy must be an http URL with no password",
            "write http://HOST:PORT",
        );
        file.forbid(
            !site
                .card_origins
                .iter()
                .all(|origin| crate::site::is_card_origin(origin)),
            &["card_origins"],
            "each entry must be one https origin, in lower case, with no path, wildcard or default \
             port",
            "write https://HOST or https://HOST:PORT",
        );
        if let Some(anchor) = &site.anchor {
            anchor.check(&mut file);
            check_path(
                &anchor.certificate,
                &["anchor", "certificate"],
                sources,
                &mut file,
            );
            if let Some(ca) = &anchor.ca {
                check_path(ca, &["anchor", "ca"], sources, &mut file);
            }
        }
        for time in &site.unanchored {
            time.check(&mut file);
        }
        for (name, issuer) in &site.issuer {
            file.forbid(
                !is_name(name),
                &["issuer", name],
                "this is not a usable name",
                "use letters, digits, `.`, `_` and `-`",
            );
            issuer.check_keys(name, &mut file);
            for (key, path) in [("jwks", &issuer.jwks), ("ca", &issuer.ca)] {
                if let Some(path) = path {
                    check_path(path, &["issuer", name, key], sources, &mut file);
                }
            }
            file.forbid(
                !issuer
                    .scopes
                    .iter()
                    .all(|scope| crate::site::is_scope(scope)),
                &["issuer", name, "scopes"],
                "a scope has no spaces, quotes or backslashes",
                "list each scope by itself",
            );
            for tenant in issuer.tenants.values() {
                self.check_tenant(tenant, &["issuer", name, "tenants"], &mut file);
            }
        }
        self.check_contacts(&site, sources, &mut file);
        self.check_host_links(&site, &mut file);
        self.site = site;
        file.problems
    }

    fn check_contacts(&self, site: &Site, sources: &Sources<'_>, file: &mut TomlFile<'_>) {
        for (name, contact) in &site.notify {
            contact.check(name, site.proxy.is_some(), file);
            if let Some(ca) = &contact.ca {
                check_path(ca, &["notify", name, "ca"], sources, file);
            }
            for tenant in contact.tenants.iter().flatten() {
                if tenant != LOCAL_TENANT {
                    self.check_tenant(tenant, &["notify", name, "tenants"], file);
                }
            }
        }
        for tenant in self.tenants.keys() {
            let has_first = site.contacts(tenant).any(|(_, contact)| contact.is_first());
            if !has_first && let Some((name, _)) = site.contacts(tenant).next() {
                file.report(
                    &["notify", name, "after_seconds"],
                    format!("nobody would be told at once of an escalation for `{tenant}`"),
                    "give that tenant a contact with no `after_seconds`",
                );
            }
        }
    }

    fn check_host_links(&self, site: &Site, file: &mut TomlFile<'_>) {
        for (tenant, link) in &site.host_links {
            self.check_tenant(tenant, &["host_links", tenant], file);
            file.forbid(
                !crate::site::is_host_link(link),
                &["host_links", tenant],
                "a link must use https, and have {id} after its host",
                "write https://HOST/PATH?decision={id}",
            );
        }
    }

    fn check_tenant(&self, tenant: &str, key: &[&str], file: &mut TomlFile<'_>) {
        if let Some(fix) = missing(tenant, &self.tenants) {
            file.report(key, format!("there is no tenant `{tenant}`"), fix);
        }
    }

    fn load_spec(
        &mut self,
        path: &str,
        source: &str,
        sources: &Sources<'_>,
    ) -> Result<Vec<Problem>, Vec<Problem>> {
        let spec = Spec::parse(source)?;
        let mut problems = Vec::new();
        let mut report = |key: &str, message: String, fix: String| {
            problems.push(Problem::new(
                json::line_of(source, &[key.into()]),
                message,
                fix,
            ));
        };
        let planned = spec
            .backends
            .iter()
            .filter(|name| !self.aliases.contains_key(*name))
            .map(|name| ("backends", name));
        for name in spec.guards.values().map(|guard| &guard.backend) {
            // The nearest name may be a model that cannot guard, so none is suggested.
            if !self.backends.contains_key(name) {
                report(
                    "guards",
                    format!("backends.toml has no backend `{name}`"),
                    format!(
                        "declare it; for a shipped guard, run `decigate backends add {name} --url \
                         URL`"
                    ),
                );
            }
        }
        for (key, name) in
            planned.chain(spec.shadow.iter().map(|shadow| ("shadow", &shadow.backend)))
        {
            missing(name, &self.backends).inspect(|fix| {
                report(
                    key,
                    format!("backends.toml has no backend `{name}`"),
                    fix.clone(),
                )
            });
        }
        for backend in self
            .plan(&spec)
            .into_iter()
            .filter(|backend| self.only_guards(backend))
        {
            report(
                "backends",
                format!("`{}` is registered only to guard", backend.name),
                "use another backend".into(),
            );
        }
        let guards = spec.guards.values().map(|guard| &guard.backend);
        let others = guards.chain(spec.shadow.iter().map(|shadow| &shadow.backend));
        let mut asked = self.plan(&spec);
        asked.extend(others.filter_map(|name| self.backends.get(name)));
        for backend in asked.iter().filter(|backend| backend.only_extracts()) {
            report(
                "backends",
                format!(
                    "`{}` only extracts, so it cannot decide or guard",
                    backend.name
                ),
                "use another backend".into(),
            );
        }
        if let Some(extract) = &spec.extract
            && !sources.is_excerpt
            && !self
                .backends
                .get(&extract.backend)
                .is_some_and(|it| it.only_extracts())
        {
            report(
                "extract",
                format!(
                    "backends.toml has no backend `{}` that extracts",
                    extract.backend
                ),
                r#"declare it with kind = "extract""#.into(),
            );
        }
        let names_auto = spec.backends.iter().any(|name| name == AUTO);
        if names_auto && self.auto.is_some() && spec.backends.len() > 1 {
            report(
                "backends",
                "`auto` is a whole plan".into(),
                "list it alone, and add the others to [auto] in backends.toml".into(),
            );
        }
        for tenant in spec.tenants.iter().flatten() {
            missing(tenant, &self.tenants).inspect(|fix| {
                report(
                    "tenants",
                    format!("there is no tenant `{tenant}`"),
                    fix.clone(),
                )
            });
        }
        missing_packs(&spec.tripwires, sources)
            .for_each(|(message, fix)| report("tripwires", message, fix));
        if let Some(first) = self.spec_files.insert(spec.id.clone(), path.into()) {
            report(
                "id",
                format!("{first} has the same id"),
                "give each spec its own".into(),
            );
        }
        self.specs.insert(spec.id.clone(), Arc::new(spec));
        Ok(problems)
    }
}

/// A fix, if `name` is not in `known`.
fn missing<T>(name: &str, known: &IndexMap<String, T>) -> Option<String> {
    (!known.contains_key(name)).then(|| nearest(name, known.keys().map(String::as_str)))
}

fn missing_packs<'a>(
    names: &'a [String],
    sources: &'a Sources<'_>,
) -> impl Iterator<Item = (String, String)> + 'a {
    let absent = names
        .iter()
        .filter(|name| !sources.packs.contains(&name.as_str()));
    absent.map(|name| {
        (
            format!("there is no rulepacks/{name}.toml"),
            nearest(name, sources.packs.iter().copied()),
        )
    })
}

fn check_path(path: &str, key: &[&str], sources: &Sources<'_>, file: &mut TomlFile<'_>) {
    file.forbid(
        !sources.paths.contains(&path),
        key,
        &format!("the bundle has no file {path}"),
        "give a path relative to bundle/",
    );
}

fn check_format(format: Option<u32>, file: &mut TomlFile<'_>) {
    file.forbid(
        format.is_some_and(|format| format != 1),
        &["format"],
        "this release reads only format 1",
        "upgrade Decigate",
    );
}
