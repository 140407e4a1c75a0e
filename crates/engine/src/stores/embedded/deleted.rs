//! Soft-deleted resources, which can be restored until they are purged.

use serde::Serialize;
use ts_rs::TS;

use super::Records;
use crate::{Error, Kind, Result, Source, Time, home::database::query_all, json::Members};

/// The types that can be imported. A chat comes as a row of `copilot_chats` with a `deletedAt`.
pub const RESOURCES: [(&str, Kind); 8] = [
    ("workflow", Kind::Workflows),
    ("folder", Kind::Folders),
    ("knowledge_base", Kind::KnowledgeBases),
    ("table", Kind::Tables),
    ("file", Kind::Files),
    ("mcp_server", Kind::McpServers),
    ("workflow_mcp_server", Kind::WorkflowMcpServers),
    ("memory", Kind::Memory),
];

#[derive(Clone, Debug, Serialize, TS)]
#[serde(rename_all = "camelCase")]
pub struct Deleted {
    pub id: String,
    pub kind: Kind,
    pub workspace: String,
    pub name: Option<String>,
    pub deleted_at: Time,
}

/// What the records of a kind are filed under.
pub fn filed_as(kind: Kind) -> Option<&'static str> {
    kind.source().map(Source::name).or(RESOURCES.iter().find(|(_, own)| *own == kind).map(|(name, _)| *name))
}

fn kind_of(filed: &str) -> Kind {
    RESOURCES.iter().find(|(name, _)| *name == filed).map_or(Kind::DeletedChats, |(_, kind)| *kind)
}

impl Records {
    /// The most recently deleted first.
    pub fn deleted(&self, limit: u32) -> Result<Vec<Deleted>> {
        let sql = "SELECT id, kind, workspace_id, line, deleted_at FROM records WHERE position IN
                   (SELECT position FROM records INDEXED BY deleted_records WHERE deleted_at IS NOT NULL ORDER BY deleted_at DESC LIMIT ?)
                   ORDER BY deleted_at DESC";
        self.0.read(|records| {
            query_all(records, sql, [limit], |row| {
                let (id, kind, workspace, line, deleted_at): (_, String, _, String, _) = row.try_into()?;
                let row = Members::parse(&line).unwrap_or_default();
                Ok(Deleted {
                    id,
                    kind: kind_of(&kind),
                    workspace,
                    name: row.text("name").or(row.text("title")).map(String::from),
                    deleted_at,
                })
            })
        })
    }

    /// `kind` is needed only if two kinds have that id.
    pub fn restore(&self, id: &str, kind: Option<Kind>) -> Result<Kind> {
        self.0.write(|records| {
            let sql = "SELECT position, kind, line FROM records INDEXED BY deleted_records WHERE deleted_at IS NOT NULL AND id = ?1 AND kind = coalesce(?2, kind)";
            let found: Vec<(i64, String, String)> = query_all(records, sql, (id, kind.map(|kind| filed_as(kind).unwrap_or_default())), |row| row.try_into())?;
            let [(position, filed, line)] = &found[..] else {
                return Err(match found.len() {
                    0 => Error::invalid(format!("Nothing with the id {id:.100} is deleted; it may have been purged.")).remedy("See `steward deleted list`."),
                    _ => Error::invalid(format!("Several kinds have the id {id:.100}.")).remedy("Say which, with --kind."),
                });
            };
            let mut row = Members::parse(line).unwrap_or_default();
            row.get_mut("deletedAt").into_iter().for_each(|time| *time = "null".into());
            records.execute("UPDATE records SET deleted_at = NULL, line = ? WHERE position = ?", (row.to_json(), position))?;
            Ok(kind_of(filed))
        })
    }
}
