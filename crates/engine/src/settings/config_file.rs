//! The settings as a TOML file.

use std::{
    collections::HashMap,
    fmt::Write,
    path::{Path, PathBuf},
};

use serde_json::Value;
use toml::{
    Spanned,
    de::{DeTable, DeValue},
};

use super::{
    ALERTS, Current, Draft, DrainDraft, FILES, LISTENER, NETWORK, Policies, STORE, Section, StoreDraft,
    config_policies,
    form::{Form, Values, full_path},
    section::Saved,
};
use crate::{
    Error, Result,
    drains::{Drain, DrainOptions},
    files, text,
};

pub struct ConfigFile {
    path: PathBuf,
    /// Relative paths in the file start here.
    pub folder: PathBuf,
    text: String,
    /// Where each value starts, by the folded spelling of its path.
    offsets: HashMap<String, usize>,
    root: Values,
}

impl ConfigFile {
    /// Also reads what `{ env = … }` and `{ file = … }` refer to.
    pub fn read(path: &Path) -> Result<Self> {
        let text = text::read_small_file(path)?;
        let mut folder = std::path::absolute(path).map_err(|cause| Error::io("find", path, &cause))?;
        folder.pop();
        let mut file =
            Self { path: path.into(), folder, text: text.clone(), offsets: HashMap::new(), root: Values::new() };
        // The parser's own report quotes the line, which may hold a secret.
        let table = DeTable::parse(&text).map_err(|cause| {
            let error = Error::invalid(format!("This is not valid TOML: {}.", cause.message().trim_end_matches('.')));
            file.at_offset(error.remedy("Correct that line."), cause.span().map(|span| span.start))
        })?;
        file.root = file.table(table.get_ref(), "").map_err(|error| file.locate(error))?;
        Ok(file)
    }

    fn table(&mut self, table: &DeTable<'_>, path: &str) -> Result<Values> {
        table
            .iter()
            .map(|(key, value)| Ok((key.get_ref().to_string(), self.value(value, path, key.get_ref())?)))
            .collect()
    }

    fn value(&mut self, value: &Spanned<DeValue<'_>>, parent: &str, key: &str) -> Result<Value> {
        let path = format!("{parent}{}.", text::fold(key));
        self.offsets.insert(path.clone(), value.span().start);
        match value.get_ref() {
            DeValue::String(text) => Ok(text.as_ref().into()),
            DeValue::Boolean(on) => Ok((*on).into()),
            DeValue::Datetime(date) => Ok(date.to_string().into()),
            DeValue::Integer(number) => (i64::from_str_radix(number.as_str(), number.radix()).map(Value::from))
                .map_err(|_| Error::invalid("The number is too large.").remedy("If it is text, put it in quotes.")),
            DeValue::Float(_) => {
                Err(Error::invalid("No setting takes a fraction.").remedy("If it is text, put it in quotes."))
            }
            DeValue::Array(items) => {
                items.iter().enumerate().map(|(index, item)| self.value(item, &path, &index.to_string())).collect()
            }
            DeValue::Table(table) => self.table(table, &path).and_then(|values| self.follow_reference(values)),
        }
        .map_err(|error| error.at(key))
    }

    fn follow_reference(&self, table: Values) -> Result<Value> {
        let only = table.iter().next().filter(|_| table.len() == 1);
        let (text, origin) = match only.and_then(|(key, value)| Some((text::fold(key), value.as_str()?))) {
            Some((key, name)) if key == "env" => {
                (std::env::var(name).unwrap_or_default(), format!("The variable {name}"))
            }
            Some((key, name)) if key == "file" => {
                (text::read_small_file(&full_path(name, Some(&self.folder))?)?, format!("The file {name}"))
            }
            _ => return Ok(table.into()),
        };
        match text.trim_end_matches(['\r', '\n']) {
            "" => {
                Err(Error::invalid(format!("{origin} is empty or not set."))
                    .remedy("Give it its value and apply again."))
            }
            text => Ok(text.into()),
        }
    }

    /// A drain in the file is the saved drain of the same name, if there is one.
    pub fn draft(&self, current: &Current) -> Result<Draft> {
        let store = StoreDraft { rows: Section::blank(crate::stores::EMBEDDED), files: Section::blank(files::NONE) };
        let mut draft = Draft {
            store,
            network: Section::blank(NETWORK),
            alerts: Section::blank(ALERTS),
            listener: Section::blank(LISTENER),
            drains: Vec::new(),
            policies: Policies::default(),
        };
        for (key, value) in &self.root {
            let parts = [STORE, NETWORK, ALERTS, LISTENER, "drain", "retention", "redaction", "override"];
            let mut read_part = || {
                match parts[text::choose("key", key, parts.into_iter())?] {
                    STORE => {
                        draft.store.rows = section(value)?;
                        if let Some(files) = take(&mut draft.store.rows.values, FILES) {
                            draft.store.files = section(&files).map_err(|error| error.at(FILES))?;
                        }
                    }
                    NETWORK => draft.network.values = table(value)?,
                    ALERTS => draft.alerts.values = table(value)?,
                    LISTENER => draft.listener.values = table(value)?,
                    "drain" => draft.drains = list(value, "drain", |value| drain(value, &current.drains))?,
                    "retention" => draft.policies.retention = config_policies::periods(value)?,
                    "redaction" => config_policies::redaction(value, &mut draft.policies)?,
                    _ => draft.policies.overrides = list(value, "override", config_policies::one_override)?,
                }
                Ok(())
            };
            read_part().map_err(|error: Error| error.at(key))?;
        }
        Ok(draft)
    }

    /// Names the line of the setting at fault, or of the table that lacks it.
    pub fn locate(&self, error: Error) -> Error {
        let Some(field) = &error.field else { return error };
        let path = text::fold(field) + ".";
        let offset = path.rmatch_indices('.').find_map(|(end, _)| self.offsets.get(&path[..=end]).copied());
        self.at_offset(error, offset)
    }

    fn at_offset(&self, error: Error, offset: Option<usize>) -> Error {
        let path = self.path.display();
        match offset {
            Some(offset) => {
                error.in_place(format_args!("{path}, line {}", text::line_at(self.text.as_bytes(), offset)))
            }
            None => error.in_place(path),
        }
    }
}

pub(super) fn list<T>(value: &Value, name: &str, read: impl Fn(&Value) -> Result<T>) -> Result<Vec<T>> {
    let items = value.as_array().ok_or_else(|| {
        Error::invalid(format!("There may be several of {name}."))
            .remedy(format!("Start each one with [[{name}]], in double brackets."))
    })?;
    items.iter().enumerate().map(|(index, item)| read(item).map_err(|error| error.at(index))).collect()
}

pub(super) fn table(value: &Value) -> Result<Values> {
    let refusal = || Error::invalid("This must be a table.").remedy("Write its settings as { key = value, … }.");
    value.as_object().cloned().ok_or_else(refusal)
}

pub(super) fn take(values: &mut Values, name: &str) -> Option<Value> {
    let key = values.keys().find(|key| text::fold(key) == name)?.clone();
    values.shift_remove(&key)
}

fn section(value: &Value) -> Result<Section> {
    let mut values = table(value)?;
    match take(&mut values, "type") {
        Some(Value::String(kind)) => Ok(Section { kind, values }),
        _ => Err(Error::invalid("The type is missing.").remedy("Add type = \"…\".").at("type")),
    }
}

fn drain(value: &Value, saved: &[Drain]) -> Result<DrainDraft> {
    let mut values = table(value)?;
    let destination = take(&mut values, "destination");
    let form = Form::of::<DrainOptions>("drain");
    let values = form.tidy(&values, None)?;
    if let Some(field) = form.missing(&values) {
        return Err(field.absence());
    }
    let options: DrainOptions =
        serde_json::from_value(values.into()).map_err(|cause| Error::invalid(cause.to_string()))?;
    let destination = destination.ok_or_else(|| {
        Error::invalid("The drain has no destination.").remedy("Add destination = { type = \"folder\", path = \"…\" }.")
    })?;
    Ok(DrainDraft {
        id: saved.iter().find(|drain| drain.is_named(&options.name)).map(|drain| drain.id.clone()),
        destination: section(&destination).map_err(|error| error.at("destination"))?,
        options,
    })
}

/// Applying the result changes nothing.
pub fn print(current: &Current) -> String {
    let mut out = String::from("# Secrets are left out. Applying this file to the same home keeps them.\n");
    print_section(&mut out, STORE, &current.store);
    if current.files.section.kind != files::NONE {
        print_section(&mut out, "store.files", &current.files);
    }
    for saved in [&current.network, &current.alerts, &current.listener] {
        let header = format!("[{}]", saved.section.kind);
        print_table(&mut out, &header, &saved.section.values);
        if saved.section.values.is_empty() && !saved.secrets.is_empty() {
            let _ = writeln!(out, "\n{header}");
        }
        print_secrets(&mut out, saved);
    }
    for drain in &current.drains {
        print_table(&mut out, "[[drain]]", &drain.options.values());
        print_section(&mut out, "drain.destination", &drain.destination);
    }
    config_policies::print(&mut out, &current.policies);
    out
}

fn print_section(out: &mut String, name: &str, saved: &Saved) {
    let mut values = saved.section.values.clone();
    values.shift_insert(0, "type".into(), saved.section.kind.as_str().into());
    print_table(out, &format!("[{name}]"), &values);
    print_secrets(out, saved);
}

fn print_secrets(out: &mut String, saved: &Saved) {
    for secret in saved.secrets.iter().filter(|secret| !saved.section.values.contains_key(*secret)) {
        let _ = writeln!(out, "# {secret} is a saved secret");
    }
}

/// An empty one is left out.
pub(super) fn print_table(out: &mut String, header: &str, values: &Values) {
    if !values.is_empty() {
        let _ = write!(out, "\n{header}\n{}", toml::to_string(values).expect("settings hold only what TOML can"));
    }
}
