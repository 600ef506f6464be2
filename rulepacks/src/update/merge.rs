//! Makes in a site's copy each change that the shipped pack has had since the copy's revision.

use std::collections::BTreeSet;

use toml_edit::{Array, ArrayOfTables, DocumentMut, Item, Table, Value};

use super::record::{Digests, Record, digest};
use super::values::{self, KINDS, LIST};
use super::{Update, UpdateError};

pub struct Merge<'a> {
    base: &'a Record<'a>,
    report: Update,
}

/// Where a field stands, in the record and in the TOML.
#[derive(Clone, Copy)]
struct Place<'a> {
    item: &'a str,
    field: &'a str,
    key: &'a str,
}

impl<'a> Merge<'a> {
    /// Gives the report, without its text.
    pub fn run(
        base: &'a Record,
        shipped: &DocumentMut,
        site: &mut DocumentMut,
    ) -> Result<Update, UpdateError> {
        let mut merge = Self {
            base,
            report: Update::default(),
        };
        copy_field(shipped, site, "revision");
        for kind in KINDS {
            merge.tables(kind, shipped, site)?;
        }
        merge.lists(shipped, site)?;
        Ok(merge.report)
    }

    fn tables(
        &mut self,
        kind: &str,
        shipped: &DocumentMut,
        site: &mut DocumentMut,
    ) -> Result<(), UpdateError> {
        let find = |pack, item: &str| {
            values::tables(pack, kind).find(|table| values::item_name(kind, table) == item)
        };
        let mut merged = ArrayOfTables::new();
        for table in values::tables(site, kind) {
            let item = values::item_name(kind, table);
            let mut table = table.clone();
            match (self.base.has(&item), find(shipped, &item)) {
                (true, Some(new)) => self.table(&item, new, &mut table),
                (true, None) if !self.is_edited(&item, &table) => {
                    note(&mut self.report.removed, &item);
                    continue;
                }
                (false, Some(new)) if !is_same_table(new, &table) => {
                    return Err(UpdateError::NameTaken(item));
                }
                _ => note(&mut self.report.kept, &item),
            }
            merged.push(table);
        }
        for new in values::tables(shipped, kind) {
            let item = values::item_name(kind, new);
            if find(site, &item).is_some() {
                continue;
            }
            if self.base.has(&item) {
                note(&mut self.report.kept, &item);
            } else {
                merged.push(without_position(new));
                note(&mut self.report.added, &item);
            }
        }
        site.insert(kind, Item::ArrayOfTables(merged));
        Ok(())
    }

    fn table(&mut self, item: &str, shipped: &Table, site: &mut Table) {
        let all_fields = shipped
            .iter()
            .chain(site.iter())
            .map(|(key, _)| key.to_owned());
        for field in &all_fields.collect::<BTreeSet<_>>() {
            self.field(
                Place {
                    item,
                    field,
                    key: field,
                },
                shipped,
                site,
            );
        }
    }

    fn is_edited(&self, item: &str, site: &Table) -> bool {
        let mut fields = site
            .iter()
            .map(|(key, _)| key)
            .chain(self.base.fields(item));
        fields.any(|field| digests(field, site.get(field)) != self.base.digests(item, field))
    }

    /// No list is ever removed, since the site's own rules may use it.
    fn lists(&mut self, shipped: &DocumentMut, site: &mut DocumentMut) -> Result<(), UpdateError> {
        let Some(new_lists) = shipped.get(LIST).and_then(Item::as_table) else {
            return Ok(());
        };
        let used = lists_used_by_tables(site);
        let lists = site.entry(LIST).or_insert_with(toml_edit::table);
        let lists = lists.as_table_mut().ok_or(UpdateError::NotACopy)?;
        for (key, _) in lists.iter().filter(|(key, _)| !new_lists.contains_key(key)) {
            note(&mut self.report.kept, &values::list_name(key));
        }
        for (key, new) in new_lists {
            let item = &values::list_name(key);
            match (self.base.has(item), lists.get(key)) {
                (true, Some(_)) => self.field(
                    Place {
                        item,
                        field: LIST,
                        key,
                    },
                    new_lists,
                    lists,
                ),
                (true, None) => {}
                (false, Some(own)) if digests(LIST, Some(own)) == digests(LIST, Some(new)) => {}
                (false, Some(_)) => return Err(UpdateError::NameTaken(item.clone())),
                (false, None) => {
                    copy_field(new_lists, lists, key);
                    note(&mut self.report.added, item);
                }
            }
        }

        let mut order = Vec::new();
        let defined: Vec<_> = lists.iter().map(|(key, _)| key.to_owned()).collect();
        for key in defined.iter().chain(&used) {
            self.place_list(key, new_lists, lists, &mut order, &mut BTreeSet::new());
        }
        let rank = |key: &str| order.iter().position(|placed| placed == key);
        lists.sort_values_by(|a, _, b, _| rank(a).cmp(&rank(b)));
        Ok(())
    }

    /// Puts a list after those that it uses, and restores it if the site had removed it.
    fn place_list(
        &mut self,
        key: &str,
        shipped: &Table,
        lists: &mut Table,
        order: &mut Vec<String>,
        visited: &mut BTreeSet<String>,
    ) {
        if order.iter().any(|placed| placed == key) || !visited.insert(key.to_owned()) {
            return;
        }
        if !lists.contains_key(key) {
            copy_field(shipped, lists, key);
            note(&mut self.report.added, &values::list_name(key));
        }
        let value = lists.get(key).and_then(Item::as_value);
        for used in value.map(values::lists_used).unwrap_or_default() {
            self.place_list(&used, shipped, lists, order, visited);
        }
        order.push(key.to_owned());
    }

    fn field(&mut self, place: Place, shipped: &Table, site: &mut Table) {
        let Place { item, field, key } = place;
        let base = self.base.digests(item, field);
        let new = digests(field, shipped.get(key));
        let own = digests(field, site.get(key));
        let is_edited = own != base;
        if is_edited {
            note(&mut self.report.kept, item);
        }
        if new == base || new == own {
            return;
        }
        let new_value = shipped.get(key).and_then(Item::as_value);
        let own_value = site.get_mut(key).and_then(Item::as_value_mut);
        match (new_value, own_value) {
            // The site's setting stands, and so does its removal of a field.
            _ if is_edited && (values::is_setting(field) || own.is_empty()) => return,
            (None, _) if is_edited => return,
            (None, _) => drop(site.remove(key)),
            (Some(_), None) => copy_field(shipped, site, key),
            (Some(new_value), Some(own_value)) => {
                let mut entries = values::entries(field, new_value);
                entries.retain(|entry| !base.contains(&digest(entry)));
                entries.retain(|entry| !own.contains(&digest(entry)));
                let dropped = base.difference(&new).cloned().collect();
                // An array is edited in place, since it may hold the site's comments.
                let is_list = own_value.is_array() && !values::is_setting(field);
                let mut merged = if is_edited || is_list {
                    merge_entries(field, own_value, entries, &dropped)
                } else {
                    new_value.clone()
                };
                *merged.decor_mut() = own_value.decor().clone();
                *own_value = merged;
            }
        }
        note(&mut self.report.updated, item);
    }
}

fn merge_entries(field: &str, own: &Value, added: Vec<String>, dropped: &Digests) -> Value {
    let mut array = Array::new();
    let mut comments = String::new();
    if let Some(own) = own.as_array() {
        for entry in own {
            if dropped.contains(&digest(&values::meaning(entry))) {
                comments += comment(entry.decor().prefix());
            } else {
                array.push_formatted(entry.clone());
            }
        }
        comments += comment(Some(own.trailing()));
    } else {
        let mut entries = values::entries(field, own);
        entries.retain(|entry| !dropped.contains(&digest(entry)));
        if values::holds_phrases(field) {
            return Value::from([entries, added].concat().join("|"));
        }
        array.extend(entries);
    }
    for entry in added {
        let prefix = format!("{}\n  ", std::mem::take(&mut comments));
        array.push_formatted(Value::from(entry).decorated(prefix, ""));
    }
    array.set_trailing_comma(true);
    array.set_trailing(comments + "\n");
    Value::Array(array)
}

/// The text between two entries, if it holds a comment.
fn comment(between: Option<&toml_edit::RawString>) -> &str {
    let text = between.and_then(|raw| raw.as_str()).unwrap_or_default();
    if text.contains('#') {
        text.trim_end()
    } else {
        ""
    }
}

fn lists_used_by_tables(pack: &DocumentMut) -> Vec<String> {
    let tables = KINDS
        .into_iter()
        .flat_map(|kind| values::tables(pack, kind));
    tables
        .flat_map(values::fields)
        .filter(|(field, _)| values::holds_phrases(field))
        .flat_map(|(_, value)| values::lists_used(value))
        .collect()
}

fn digests(field: &str, item: Option<&Item>) -> Digests {
    let value = item.and_then(Item::as_value);
    let entries = value
        .map(|value| values::entries(field, value))
        .unwrap_or_default();
    entries.iter().map(|entry| digest(entry)).collect()
}

fn is_same_table(a: &Table, b: &Table) -> bool {
    let mut fields = a.iter().chain(b.iter()).map(|(field, _)| field);
    fields.all(|field| digests(field, a.get(field)) == digests(field, b.get(field)))
}

/// With the comment above it.
fn copy_field(from: &Table, to: &mut Table, key: &str) {
    if let Some((key, item)) = from.get_key_value(key) {
        to.insert_formatted(key, item.clone());
    }
}

/// A copy that is written after the table before it, and not at its place in the shipped pack.
fn without_position(table: &Table) -> Table {
    let mut copy = Table::new();
    *copy.decor_mut() = table.decor().clone();
    for (key, _) in table {
        copy_field(table, &mut copy, key);
    }
    copy
}

fn note(items: &mut Vec<String>, item: &str) {
    if !items.iter().any(|noted| noted == item) {
        items.push(item.to_owned());
    }
}
