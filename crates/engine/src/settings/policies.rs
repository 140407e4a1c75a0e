//! The organization's policy, and the overrides for some of its workspaces.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use rusqlite::Connection;
use serde::{Deserialize, Serialize};
use ts_rs::TS;

use super::{config_policies, form::Values};
use crate::{Category, Error, Periods, Redaction, Result, Stage, StageName, Time, home, redaction};

const FACT: &str = "policies";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[ts(export)]
pub struct Policies {
    pub retention: Periods,
    pub redaction: Redaction,
    pub overrides: Vec<Override>,
    /// The name model of each language that does not use its default.
    pub models: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
pub struct Override {
    pub name: String,
    pub workspaces: Vec<String>,
    pub retention: Periods,
    /// It replaces all three of the organization's stages. Absent inherits them.
    pub redaction: Option<Redaction>,
}

impl Policies {
    pub(crate) fn load(state: &Connection) -> Result<Self> {
        home::json_fact(state, FACT)
    }

    pub(crate) fn store(&self, state: &Connection, now: Time) -> Result<()> {
        if *self != Self::load(state)? {
            let mut text = String::new();
            config_policies::print(&mut text, self);
            state.execute("INSERT INTO policy_history VALUES (?, ?)", (now, text))?;
        }
        home::set_json_fact(state, FACT, self)
    }

    /// Checks them and gives them one spelling.
    pub(crate) fn tidy(&mut self) -> Result<()> {
        self.redaction.tidy().map_err(|error| error.at("redaction"))?;
        let model = |(language, model): (String, String)| {
            let tidy = redaction::language(&language)
                .and_then(|own| redaction::models::check_name(&model).map(|()| (own.code().into(), model)));
            tidy.map_err(|error| error.at(format_args!("redaction.models.{language}")))
        };
        self.models = std::mem::take(&mut self.models).into_iter().map(model).collect::<Result<_>>()?;
        let (mut names, mut owners) = (HashSet::from(["organization".to_owned()]), HashMap::new());
        for (index, own) in self.overrides.iter_mut().enumerate() {
            let at = |error: Error, key| Err(error.at(format_args!("override.{index}.{key}")));
            own.name = own.name.trim().into();
            crate::text::check_name("An override", &own.name)
                .map_err(|error| error.at(format_args!("override.{index}")))?;
            if !names.insert(own.name.to_lowercase()) {
                return at(
                    Error::invalid(format!("Another policy is named \"{}\".", own.name))
                        .remedy("Choose a different name."),
                    "name",
                );
            }
            if let Some(Err(error)) = own.redaction.as_mut().map(Redaction::tidy) {
                return at(error, "redaction");
            }
            let mut seen = HashSet::from([String::new()]);
            own.workspaces =
                own.workspaces.iter().map(|id| id.trim().to_owned()).filter(|id| seen.insert(id.clone())).collect();
            if own.workspaces.is_empty() {
                return at(Error::invalid("An override needs at least one workspace."), "workspaces");
            }
            for workspace in &own.workspaces {
                if let Some(other) = owners.insert(workspace.clone(), own.name.clone()) {
                    let error = Error::invalid(format!(
                        "The workspace {workspace:.100} is in the override \"{other}\" already."
                    ));
                    return at(error.remedy("A workspace may be in only one."), "workspaces");
                }
            }
        }
        Ok(())
    }

    /// A workspace's, or without one the organization's.
    pub(crate) fn redaction_of(&self, workspace: &str) -> &Redaction {
        let own = self.overrides.iter().find(|own| own.workspaces.iter().any(|id| id == workspace));
        own.and_then(|own| own.redaction.as_ref()).unwrap_or(&self.redaction)
    }

    /// Each stage as it is here and in `earlier`, for every pair of policies that some workspace moves between.
    pub(crate) fn stages_since<'a>(&'a self, earlier: &'a Self) -> Vec<(StageName, &'a Stage, &'a Stage)> {
        let [now, then] = [self, earlier].map(|policies| {
            let own = policies.overrides.iter().filter_map(|own| Some((own, own.redaction.as_ref()?)));
            own.flat_map(|(own, redaction)| own.workspaces.iter().map(move |id| (id.as_str(), redaction)))
                .collect::<HashMap<_, _>>()
        });
        let pair = |id: &str| {
            (now.get(id).copied().unwrap_or(&self.redaction), then.get(id).copied().unwrap_or(&earlier.redaction))
        };
        let pairs = now.keys().chain(then.keys()).copied().chain([""]).map(pair).filter(|(now, then)| now != then);
        pairs
            .flat_map(|(now, then)| StageName::ALL.iter().map(|&name| (name, now.stage(name), then.stage(name))))
            .filter(|(_, now, then)| now != then)
            .collect()
    }

    /// What `earlier` masks somewhere and these policies do not.
    pub(crate) fn unmasks(&self, earlier: &Self) -> BTreeSet<String> {
        let lost = self.stages_since(earlier).into_iter();
        lost.flat_map(|(name, now, then)| now.lost_from(then).into_iter().map(move |what| format!("{what} in {name}")))
            .collect()
    }

    pub(crate) fn masks_logs(&self) -> bool {
        self.overrides
            .iter()
            .filter_map(|own| own.redaction.as_ref())
            .chain([&self.redaction])
            .any(|redaction| redaction.logs.is_on())
    }

    /// Each workspace that an override names, with the path of that setting.
    pub(crate) fn workspaces(&self) -> impl Iterator<Item = (&String, String)> {
        self.overrides.iter().enumerate().flat_map(|(index, own)| {
            own.workspaces
                .iter()
                .enumerate()
                .map(move |(place, id)| (id, format!("override.{index}.workspaces.{place}")))
        })
    }
}

/// Those that are set.
pub fn describe_periods(periods: Periods) -> Values {
    Category::ALL
        .iter()
        .filter_map(|&category| Some((category.to_string(), periods.get(category)?.to_string().into())))
        .collect()
}

impl Override {
    pub(crate) fn describe(&self) -> Values {
        let periods =
            describe_periods(self.retention).into_iter().map(|(key, period)| (format!("retention.{key}"), period));
        let stages = self.redaction.iter().flat_map(|own| {
            let stages = own.describe().into_iter().map(|(key, value)| (format!("redaction.{key}"), value));
            [("redaction".into(), "its own".into())].into_iter().chain(stages)
        });
        [("workspaces".into(), self.workspaces.clone().into())].into_iter().chain(periods).chain(stages).collect()
    }
}
