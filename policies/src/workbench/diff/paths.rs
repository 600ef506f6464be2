//! Paths opened and closed: who can send which class of data where.

use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

use decigate_specs::{DataClass, Locality, Spec};
use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use crate::workbench::cast::Cast;
use crate::workbench::shapes::{Numbering, Shapes};
use crate::workbench::what_if::any_host;
use crate::workbench::{ANY_HOST, list, spec_in_words};
use crate::{Backend, Caller, Role, Rulebook, Situation, Verdict, entities};

/// Every combination of these senders, classes and specs, to one backend.
#[derive(Clone, Debug, Serialize)]
pub struct Paths {
    /// A tenant, for any host of it that is trusted for the class; or `tenant/caller`.
    pub who: Vec<String>,
    pub data_classes: Vec<DataClass>,
    pub specs: Vec<String>,
    #[serde(flatten)]
    change: Change,
}

/// The same name at another address is another destination.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
struct Change {
    #[serde(skip)]
    opens: bool,
    backend: String,
    locality: Locality,
    address: Option<String>,
    because: String,
}

struct Side<'a> {
    book: &'a Rulebook,
    cast: &'a Cast<'a>,
    shapes: Shapes<'a>,
}

/// A caller under one bundle, with the classes that it is trusted for.
struct Sender {
    caller: Arc<Caller>,
    classes: Vec<DataClass>,
    shape: usize,
}

/// A sender and a spec under one bundle; `None` if either does not exist there.
type Asking<'a> = Option<(&'a Sender, &'a Spec)>;
type Shape = Option<(usize, Option<usize>)>;
type Changes = Rc<Vec<(Change, DataClass)>>;

/// The paths opened, then those closed; in each, those that leave the process come first.
pub(super) fn changes(
    before: (&Rulebook, &Cast<'_>),
    after: (&Rulebook, &Cast<'_>),
) -> (Vec<Paths>, Vec<Paths>) {
    let mut numbering = Numbering::default();
    let then = Side {
        book: before.0,
        cast: before.1,
        shapes: Shapes::new(before.0, before.1, &mut numbering),
    };
    let now = Side {
        book: after.0,
        cast: after.1,
        shapes: Shapes::new(after.0, after.1, &mut numbering),
    };
    let mut known = HashMap::<(Shape, Shape), Changes>::new();
    let mut grouped = IndexMap::<_, Vec<String>>::new();
    for tenant in now
        .book
        .tenants
        .keys()
        .chain(then.book.tenants.keys())
        .collect::<IndexSet<_>>()
    {
        let senders = (
            then.senders(tenant, &mut numbering),
            now.senders(tenant, &mut numbering),
        );
        let specs = (then.specs(tenant), now.specs(tenant));
        let mut of_any_host = HashMap::<&str, Changes>::new();
        for name in senders
            .1
            .keys()
            .chain(senders.0.keys())
            .collect::<IndexSet<_>>()
        {
            let mut own = IndexMap::<_, Vec<String>>::new();
            for &id in specs
                .1
                .keys()
                .chain(specs.0.keys())
                .collect::<IndexSet<_>>()
            {
                let old = senders.0.get(name).zip(specs.0.get(id).copied());
                let new = senders.1.get(name).zip(specs.1.get(id).copied());
                let shapes = (then.shape(old), now.shape(new));
                if shapes.0 == shapes.1 {
                    continue;
                }
                let found = known
                    .entry(shapes)
                    .or_insert_with(|| Rc::new(compare(&then, old, &now, new)))
                    .clone();
                for group in by_class(
                    &found,
                    of_any_host.get(id).map_or(&[], |told| told.as_slice()),
                ) {
                    own.entry(group).or_default().push(id.to_owned());
                }
                if name == ANY_HOST {
                    of_any_host.insert(id, found);
                }
            }
            let who = if name == ANY_HOST {
                tenant.clone()
            } else {
                format!("{tenant}/{name}")
            };
            own.into_iter()
                .for_each(|group| grouped.entry(group).or_default().push(who.clone()));
        }
    }
    let paths = |(((change, data_classes), specs), who)| Paths {
        who,
        data_classes,
        specs,
        change,
    };
    let mut all: Vec<_> = grouped.into_iter().map(paths).collect();
    all.sort_by_key(|paths| {
        std::cmp::Reverse((paths.change.locality, paths.change.address.is_some()))
    });
    all.into_iter().partition(|paths| paths.change.opens)
}

/// Gathers the classes of each change, leaving out what is `told` of the whole tenant.
fn by_class(
    found: &[(Change, DataClass)],
    told: &[(Change, DataClass)],
) -> IndexMap<Change, Vec<DataClass>> {
    let mut classes = IndexMap::<_, Vec<_>>::new();
    for (change, class) in found {
        let same = |(other, its): &(Change, DataClass)| {
            (other.opens, &other.backend, its) == (change.opens, &change.backend, class)
        };
        if !told.iter().any(same) {
            classes.entry(change.clone()).or_default().push(*class);
        }
    }
    classes
}

fn compare(
    then: &Side<'_>,
    old: Asking<'_>,
    now: &Side<'_>,
    new: Asking<'_>,
) -> Vec<(Change, DataClass)> {
    let mut found = Vec::new();
    for (opens, (side, asking), (other, otherwise)) in [
        (true, (now, new), (then, old)),
        (false, (then, old), (now, new)),
    ] {
        for backend in side.book.backends.values() {
            for &class in DataClass::ALL {
                let Ok(allowed @ Verdict { denied: None, .. }) =
                    side.verdict(asking, class, backend)
                else {
                    continue;
                };
                let because = match other.verdict(otherwise, class, backend) {
                    Ok(Verdict { denied: None, .. }) => continue,
                    _ if opens => allowed.to_string(),
                    Ok(denied) => denied.to_string(),
                    Err(gone) => gone.into(),
                };
                let locality = backend.locality();
                let address = backend.url.as_ref().map(ToString::to_string);
                found.push((
                    Change {
                        opens,
                        backend: backend.name.clone(),
                        locality,
                        address,
                        because,
                    },
                    class,
                ));
            }
        }
    }
    found
}

impl<'a> Side<'a> {
    /// Any host of the tenant first, then each of its hosts.
    fn senders(&self, tenant: &str, numbering: &mut Numbering) -> IndexMap<String, Sender> {
        let anyone = self
            .book
            .tenants
            .get(tenant)
            .map(|tenant| any_host(tenant, DataClass::Unknown));
        let hosts = self
            .cast
            .callers(tenant)
            .iter()
            .filter(|caller| caller.has(Role::Host))
            .cloned();
        let sender = |caller: Arc<Caller>| {
            let trusted = |class: &DataClass| {
                caller.name == ANY_HOST
                    || caller.data_class == *class
                    || caller.may_assert.contains(class)
            };
            let classes: Vec<_> = DataClass::ALL.iter().copied().filter(trusted).collect();
            (
                caller.name.clone(),
                Sender {
                    shape: self.shapes.caller(self.cast, &caller, &classes, numbering),
                    classes,
                    caller,
                },
            )
        };
        anyone.into_iter().chain(hosts).map(sender).collect()
    }

    fn specs(&self, tenant: &str) -> IndexMap<&'a str, &'a Spec> {
        self.cast
            .specs(tenant)
            .map(|spec| (entities::spec_name(spec), &**spec))
            .collect()
    }

    fn shape(&self, asking: Asking<'_>) -> Shape {
        asking.map(|(sender, spec)| (sender.shape, self.shapes.spec(spec)))
    }

    /// `backend` may be the other bundle's. The error says why this bundle has no such path to
    /// judge.
    fn verdict(
        &self,
        asking: Asking<'_>,
        class: DataClass,
        backend: &Backend,
    ) -> Result<Verdict, &'static str> {
        let (sender, spec) = asking.ok_or("the tenant no longer has this host or this spec")?;
        let same =
            |own: &&Arc<Backend>| own.url == backend.url && own.locality() == backend.locality();
        let own = self
            .book
            .backends
            .get(&backend.name)
            .filter(same)
            .ok_or("the backend is gone, or has moved")?;
        if spec.is_inline() && !self.book.can_decide(own) {
            return Err("the backend can no longer decide");
        }
        if !sender.classes.contains(&class) {
            return Err("the caller is no longer trusted for this data class");
        }
        Ok(self
            .book
            .path(&Situation::clean(&sender.caller, spec, class.into()), own))
    }
}

impl fmt::Display for Paths {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Change {
            opens,
            backend,
            locality,
            address,
            because,
        } = &self.change;
        let classes = if self.data_classes == DataClass::ALL {
            "any".into()
        } else {
            list(&self.data_classes)
        };
        let place = address.as_ref().map_or("in process".into(), |address| {
            format!("{locality}, {address}")
        });
        let who = list(&self.who);
        let verb = if *opens { "may" } else { "may no longer" };
        let specs = list(self.specs.iter().map(|id| spec_in_words(id)));
        write!(
            f,
            "{who} {verb} send {classes} data to {backend} ({place}) on {specs}: {because}"
        )
    }
}
