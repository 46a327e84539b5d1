//! `deploy` never makes a call that its plan did not list.

use std::collections::BTreeSet;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::support::{Json, Space, json};

const RESOURCES: usize = 6;
const ROUNDS: usize = 6;

/// Reads only resources before it, so no template has a cycle.
fn random_resource(rng: &mut StdRng, earlier: &[String]) -> Json {
    let mut properties = json!({"Label": "thing"});
    for name in ["Zone", "Value"] {
        let other = earlier.get(rng.random_range(0..RESOURCES));
        properties[name] = match (other, rng.random_range(0..3)) {
            (Some(other), 0) => json!({"Ref": other}),
            (Some(other), 1) => json!({"Fn::Sub": format!("r${{{other}.Revision}}")}),
            (_, 2) => json!({"Ref": "Input"}),
            _ => json!(format!("v{}", rng.random_range(0..2))),
        };
    }
    properties["Size"] = json!(rng.random_range(1..3));
    let mut policy = || if rng.random_bool(0.2) { "Retain" } else { "Delete" };
    json!({"Type": "Test::Fake::Thing", "Properties": properties, "DeletionPolicy": policy(), "UpdateReplacePolicy": policy()})
}

fn next_resources(rng: &mut StdRng, before: &Json) -> Json {
    let (mut resources, mut present) = (json!({}), Vec::new());
    for name in (0..RESOURCES).map(|n| format!("R{n}")) {
        let text = before[&name].to_string();
        let reads_the_dropped = (0..RESOURCES)
            .map(|n| format!("R{n}"))
            .any(|other| text.contains(&other) && !present.contains(&other));
        resources[&name] = match rng.random_range(0..10) {
            0 | 1 if !present.is_empty() => continue,
            roll if roll < 4 || before[&name].is_null() || reads_the_dropped => {
                random_resource(rng, &present)
            }
            _ => before[&name].clone(),
        };
        present.push(name);
    }
    resources
}

fn listed_calls(plan: &Json) -> BTreeSet<String> {
    let mut calls = BTreeSet::new();
    for entry in plan["resources"].as_array().unwrap() {
        let verbs: &[&str] = match entry["action"].as_str().unwrap() {
            "create" | "replace" => &["create"],
            "update" | "restore" => &["update"],
            "update_or_replace" => &["update", "create"],
            _ => &[],
        };
        let deletes = (entry["disposal"] == "Delete").then_some(&"delete");
        calls.extend(verbs.iter().chain(deletes).map(|verb| format!("\"{verb}\" {}", entry["logical_id"])));
    }
    calls
}

#[test]
fn every_intent_was_in_the_plan() {
    let mut verbs_seen = BTreeSet::new();
    for seed in 0..5 {
        let (space, mut rng, mut resources) = (Space::sqlite(), StdRng::seed_from_u64(seed), json!({}));
        let mut checked = 0;
        for round in 0..ROUNDS {
            resources = next_resources(&mut rng, &resources);
            let template = json!({"Parameters": {"Input": {"Type": "String"}}, "Resources": resources});
            space.write("app.yaml", template.to_string());
            let special = ["", "", "", "--exclude R0", "--delete-before-replace R0", "--accept-moves"];
            let flags = format!(
                "-p Input=i{} {}",
                rng.random_range(0..2),
                special[rng.random_range(0..special.len())]
            );
            let listed = listed_calls(&space.json(&format!("plan app app.yaml {flags}")));
            space.deploy(&template, &flags).exits(0);
            let intents = space.rows("SELECT payload FROM events WHERE kind = 'intent' ORDER BY seq");
            for intent in intents[checked..].iter().map(|payload| payload.parse::<Json>().unwrap()) {
                let call = format!("{} {}", intent["verb"], intent["record"]["address"]);
                assert!(listed.contains(&call), "seed {seed}, round {round}: {call} is not in {listed:?}");
                verbs_seen.insert(intent["verb"].to_string());
            }
            checked = intents.len();
        }
    }
    assert_eq!(verbs_seen.len(), 3);
}
