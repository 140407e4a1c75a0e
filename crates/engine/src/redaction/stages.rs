//! What is masked at each stage.

use serde::{Deserialize, Serialize};
use steward_pii::{Custom, Entity, Language, Pattern};
use ts_rs::TS;

use crate::{
    Error, Result,
    settings::form::Values,
    text::{self, words},
};

const MOST_PATTERNS: usize = 20;

words! {
    StageName {
        Input = "input",
        BlockOutputs = "block_outputs",
        Logs = "logs",
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, TS)]
#[serde(default)]
pub struct Redaction {
    pub input: Stage,
    pub block_outputs: Stage,
    pub logs: Stage,
}

/// One without a type or a pattern masks nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, TS)]
#[serde(default)]
#[ts(export)]
pub struct Stage {
    pub language: String,
    pub entities: Vec<String>,
    #[ts(type = "{ name: string; regex: string; replacement: string }[]")]
    pub patterns: Vec<Pattern>,
}

impl Default for Stage {
    fn default() -> Self {
        Self { language: Language::default().code().into(), entities: Vec::new(), patterns: Vec::new() }
    }
}

pub fn language(typed: &str) -> Result<Language> {
    let by_name = Language::ALL.iter().position(|language| language.name().eq_ignore_ascii_case(typed.trim()));
    let index = by_name.map_or_else(
        || text::choose("language", typed.trim(), Language::ALL.iter().map(|language| language.code())),
        Ok,
    )?;
    Ok(Language::ALL[index])
}

impl StageName {
    pub(crate) fn takes(self, entity: Entity) -> bool {
        self != Self::BlockOutputs || !entity.is_model_type()
    }
}

impl Stage {
    pub fn is_on(&self) -> bool {
        !self.entities.is_empty() || !self.patterns.is_empty()
    }

    pub(crate) fn language(&self) -> Language {
        Language::from_code(&self.language).unwrap_or_default()
    }

    pub(crate) fn entities(&self) -> Vec<Entity> {
        self.entities.iter().filter_map(|id| Entity::from_id(id)).collect()
    }

    pub(crate) fn custom(&self) -> Result<Vec<Custom>> {
        let compile = |(index, pattern): (usize, &Pattern)| {
            let at = |error: Error| error.at(format_args!("patterns.{index}"));
            let length = |text: &String| text.chars().count();
            if !(1..=512).contains(&length(&pattern.regex))
                || length(&pattern.name).max(length(&pattern.replacement)) > 100
            {
                return Err(at(Error::invalid(
                    "A pattern needs a regex of up to 512 characters; its name and replacement may have 100.",
                )));
            }
            Custom::new(pattern, index).map_err(|cause| at(Error::invalid(cause.0).at("regex")))
        };
        self.patterns.iter().enumerate().map(compile).collect()
    }

    /// Checks the stage and gives it one spelling.
    pub(crate) fn tidy(&mut self, name: StageName) -> Result<()> {
        let language = language(&self.language).map_err(|error| error.at("language"))?;
        let catalogue: Vec<_> = Entity::ALL.iter().copied().filter(|entity| entity.is_catalogued()).collect();
        let entity = |(index, typed): (usize, &String)| {
            let at = |error: Error| error.at(format_args!("entities.{index}"));
            let entity = catalogue
                [text::choose("entity type", typed.trim(), catalogue.iter().map(|entity| entity.id())).map_err(at)?];
            if !entity.is_in(language) {
                let own = Language::ALL.into_iter().find(|&own| entity.is_in(own)).unwrap_or_default();
                let error = Error::invalid(format!("{} is not detected in {}.", entity.id(), language.name()));
                return Err(at(error.remedy(format!("Set the language to {}, or leave the type out.", own.code()))));
            }
            if !name.takes(entity) {
                return Err(at(Error::invalid(format!(
                    "Block outputs cannot mask {}, which Studio counts among the name model's types.",
                    entity.id()
                ))
                .remedy("Mask it in the input or the logs instead.")));
            }
            Ok(entity)
        };
        let mut entities = self.entities.iter().enumerate().map(entity).collect::<Result<Vec<_>>>()?;
        entities.sort();
        entities.dedup();
        (self.language, self.entities) =
            (language.code().into(), entities.iter().map(|entity| entity.id().into()).collect());
        if self.patterns.len() > MOST_PATTERNS {
            return Err(Error::invalid(format!("A stage has at most {MOST_PATTERNS} patterns."))
                .remedy("Join some with |.")
                .at("patterns"));
        }
        self.custom().map(drop)
    }

    /// What `earlier` masks and this stage may not.
    pub(crate) fn lost_from(&self, earlier: &Self) -> Vec<String> {
        let reads_alike =
            |id: &str| self.language == earlier.language || !Entity::from_id(id).is_some_and(Entity::needs_model);
        let entities = earlier.entities.iter().filter(|id| !self.entities.contains(id) || !reads_alike(id)).cloned();
        let patterns = earlier.patterns.iter().filter(|old| !self.patterns.iter().any(|new| new.regex == old.regex));
        entities.chain(patterns.map(|pattern| format!("the pattern \"{}\"", pattern.name))).collect()
    }

    pub(crate) fn values(&self) -> Values {
        let mut values = serde_json::json!(self).as_object().filter(|_| self.is_on()).cloned().unwrap_or_default();
        values.retain(|_, value| value.as_array().is_none_or(|list| !list.is_empty()));
        values
    }
}

impl Redaction {
    pub fn stage(&self, name: StageName) -> &Stage {
        [&self.input, &self.block_outputs, &self.logs][name as usize]
    }

    pub(crate) fn tidy(&mut self) -> Result<()> {
        for (stage, &name) in [&mut self.input, &mut self.block_outputs, &mut self.logs].into_iter().zip(StageName::ALL)
        {
            stage.tidy(name).map_err(|error| error.at(name))?;
            if !stage.is_on() {
                *stage = Stage::default();
            }
        }
        Ok(())
    }

    pub(crate) fn describe(&self) -> Values {
        let stages = StageName::ALL.iter().flat_map(|name| {
            self.stage(*name).values().into_iter().map(move |(key, value)| (format!("{name}.{key}"), value))
        });
        stages.collect()
    }
}
