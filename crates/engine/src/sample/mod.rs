//! Made-up records, to try Steward without a Studio.

use std::{ops::Range, time::Duration};

use chrono::Datelike;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::Time;

const WORKFLOWS: [(&str, &str, &str); 5] = [
    ("ws_support", "wf_triage", "Sort the ticket"),
    ("ws_support", "wf_refund", "Check the refund"),
    ("ws_sales", "wf_leads", "Score the lead"),
    ("ws_operations", "wf_orders", "Track the order"),
    ("ws_finance", "wf_invoices", "Read the invoice"),
];

/// NDJSON, with up to one record for each slot of so many minutes that ends in the period. A slot's is always the same.
fn lines(period: &Range<Time>, minutes: i64, record: impl Fn(i64, Time, StdRng) -> Option<Value>) -> String {
    let length = minutes * 60_000;
    let slots = period.start.millis() / length..period.end.millis() / length;
    let of_slot =
        |slot: i64| record(slot, Time::from_millis(slot * length), StdRng::seed_from_u64(slot.unsigned_abs()));
    slots.filter_map(of_slot).map(|record| record.to_string() + "\n").collect()
}

pub fn workflow_logs(period: &Range<Time>) -> String {
    lines(period, 10, |slot, time, mut random| {
        let is_weekend = time.utc().weekday().number_from_monday() > 5;
        random.random_bool(if is_weekend { 0.25 } else { 0.7 }).then(|| workflow_log(slot, time, random))
    })
}

pub fn chats(period: &Range<Time>) -> String {
    lines(period, 180, |slot, time, mut random| {
        let (workspace, _, step) = WORKFLOWS.choose(&mut random)?;
        let messages = json!([
            { "role": "user", "content": format!("Why did \"{step}\" fail for customer{}@example.com?", slot % 900 + 100) },
            { "role": "assistant", "content": "The model did not answer in time. A longer timeout would help." },
        ]);
        Some(
            json!({ "id": format!("chat_{slot}"), "workspaceId": workspace, "title": step, "messages": messages, "createdAt": time }),
        )
    })
}

pub fn deleted_resources(period: &Range<Time>) -> String {
    lines(period, 4000, |slot, time, mut random| {
        let resources = [
            ("workflow", "Old onboarding"),
            ("table", "Trial accounts"),
            ("knowledge_base", "Draft policies"),
            ("folder", "Experiments"),
        ];
        let ((workspace, ..), (kind, name)) = (WORKFLOWS.choose(&mut random)?, resources.choose(&mut random)?);
        Some(
            json!({ "id": format!("{kind}_{slot}"), "type": kind, "workspaceId": workspace, "name": name, "deletedAt": time }),
        )
    })
}

fn workflow_log(slot: i64, time: Time, mut random: StdRng) -> Value {
    let (workspace, workflow, step) = WORKFLOWS[random.random_range(0..WORKFLOWS.len())];
    let started = time + Duration::from_millis(random.random_range(0..300_000));
    let duration = random.random_range(400..9000);
    let failed = random.random_bool(0.06);
    let email = format!("customer{}@example.com", random.random_range(100..999));
    let tokens = random.random_range(200..2400);
    let output = match failed {
        true => json!({ "error": "The model did not answer in time." }),
        false => json!({ "content": format!("Done. A reply has gone to {email}."), "tokens": tokens }),
    };
    json!({
        "id": format!("log_{slot}"),
        "executionId": format!("execution_{slot}"),
        "workflowId": workflow,
        "workspaceId": workspace,
        "stateSnapshotId": format!("snapshot_{workflow}"),
        "level": if failed { "error" } else { "info" },
        "status": if failed { "failed" } else { "completed" },
        "trigger": (["api", "webhook", "schedule", "manual"].choose(&mut random)),
        "startedAt": started,
        "endedAt": started + Duration::from_millis(duration),
        "totalDurationMs": duration,
        "executionData": {
            "traceSpans": [{ "name": step, "type": "agent", "duration": duration, "input": { "from": email }, "output": output }],
            "finalOutput": output,
        },
        "cost": { "total": f64::from(tokens) / 100_000.0 },
        "createdAt": started,
    })
}
