//! A stack's resources, or a project's stacks, and what each needs, as DOT, Mermaid or JSON.

use std::collections::HashMap;

use serde_json::{Value as Json, json};

use super::plan_words::look;
use crate::app::{ProjectPlan, StackPlan, StackProposal};
use crate::cli::terminal::clean;
use crate::model::review::{Effect, Impact};
use crate::model::state::{ObjectId, ObjectStatus, Record, State};

struct GraphNode {
    address: String,
    resource_type: String,
    change: Option<(Effect, Impact)>,
    needs: Vec<usize>,
}

pub struct Graph {
    stack: String,
    nodes: Vec<GraphNode>,
}

fn recorded(record: &Record, positions: &HashMap<ObjectId, usize>) -> GraphNode {
    let mut needs: Vec<usize> =
        record.dependencies.iter().filter_map(|need| positions.get(need).copied()).collect();
    needs.sort_unstable();
    GraphNode {
        address: record.address.clone(),
        resource_type: record.resource_type.clone(),
        change: None,
        needs,
    }
}

impl GraphNode {
    fn label(&self, escape: fn(&str) -> String, line_break: &str) -> String {
        let effect = self.change.map(|(effect, _)| look(effect).2);
        let lines = [self.address.as_str(), &self.resource_type].into_iter().chain(effect);
        lines.map(|line| escape(&clean(line))).collect::<Vec<_>>().join(line_break)
    }

    fn fill(&self) -> Option<&'static str> {
        Some(match self.change?.1 {
            Impact::NoChange | Impact::Import | Impact::Orphan => "#cfe8ff",
            Impact::Create => "#ccf2d4",
            Impact::Update => "#fff3bf",
            Impact::MayReplace | Impact::WillReplace => "#ffd8a8",
            Impact::Destroy => "#ffc9c9",
        })
    }
}

impl Graph {
    pub fn of_state(state: &State) -> Self {
        let positions = state.objects.live().enumerate().map(|(at, record)| (record.object, at)).collect();
        let nodes = state.objects.live().map(|record| recorded(record, &positions)).collect();
        Self { stack: state.head.stack_ref.stack.clone(), nodes }
    }

    /// The template's resources and those that it drops, each marked with what happens to it.
    pub fn of_plan(proposal: &StackProposal) -> Self {
        let changes = &proposal.plan.changes;
        let dropped = changes.removals.iter().filter(|removal| removal.object_status == ObjectStatus::Live);
        let objects = changes.resources.iter().map(|change| change.live.as_ref());
        let objects = objects.chain(dropped.clone().map(|removal| Some(&removal.record)));
        let positions = objects.enumerate().filter_map(|(at, record)| Some((record?.object, at))).collect();
        let wanted = changes.resources.iter().map(|change| GraphNode {
            address: change.address.clone(),
            resource_type: change.resource_type.clone(),
            change: None,
            needs: change.needs.clone(),
        });
        let mut nodes: Vec<GraphNode> =
            wanted.chain(dropped.map(|it| recorded(&it.record, &positions))).collect();
        let review = proposal.plan.review(&proposal.state);
        let live = review.entries.iter().filter(|entry| entry.object_status == ObjectStatus::Live);
        let effects: HashMap<_, _> =
            live.map(|entry| (&entry.address, (entry.effect, entry.impact()))).collect();
        nodes.iter_mut().for_each(|node| node.change = effects.get(&node.address).copied());
        Self { stack: proposal.plan.stack_ref.stack.clone(), nodes }
    }

    /// Each stack, with its place where a resource has its type.
    pub fn of_project(project_plan: &ProjectPlan) -> Self {
        let node = |part: &StackPlan| {
            let stack_ref = &part.proposal.plan.stack_ref;
            let place = [stack_ref.target.name()]
                .into_iter()
                .chain(stack_ref.account.as_deref())
                .chain([&*stack_ref.region]);
            let change = match super::project::verb(part) {
                "create" => Some((Effect::Create, Impact::Create)),
                "update" => Some((Effect::Update, Impact::Update)),
                "destroy" => Some((Effect::Delete, Impact::Destroy)),
                _ => None,
            };
            let (address, needs) = (part.stack().to_owned(), part.needs.iter().copied().collect());
            GraphNode { address, resource_type: place.collect::<Vec<_>>().join(" "), change, needs }
        };
        Self { stack: project_plan.project.clone(), nodes: project_plan.parts.iter().map(node).collect() }
    }

    fn edges(&self) -> impl Iterator<Item = (usize, usize)> {
        self.nodes.iter().enumerate().flat_map(|(at, node)| node.needs.iter().map(move |need| (at, *need)))
    }

    pub fn dot(&self) -> String {
        let escape: fn(&str) -> String = |text| text.replace('\\', "\\\\").replace('"', "\\\"");
        let id = |at: usize| self.nodes.get(at).map(|node| escape(&clean(&node.address))).unwrap_or_default();
        let mut lines = vec![format!("digraph \"{}\" {{", escape(&clean(&self.stack)))];
        lines.extend(["  rankdir=RL;".to_owned(), "  node [shape=box];".to_owned()]);
        for (at, node) in self.nodes.iter().enumerate() {
            let fill =
                node.fill().map(|fill| format!(", style=filled, fillcolor=\"{fill}\"")).unwrap_or_default();
            lines.push(format!("  \"{}\" [label=\"{}\"{fill}];", id(at), node.label(escape, "\\n")));
        }
        lines.extend(self.edges().map(|(from, to)| format!("  \"{}\" -> \"{}\";", id(from), id(to))));
        lines.join("\n") + "\n}"
    }

    /// Nodes are numbered, because a logical id such as `end` would be read as a keyword.
    pub fn mermaid(&self) -> String {
        let escape: fn(&str) -> String = |text| {
            let is_plain = |c: char| c.is_alphanumeric() || " :/-_.".contains(c);
            text.chars()
                .map(|c| if is_plain(c) { c.to_string() } else { format!("#{};", u32::from(c)) })
                .collect()
        };
        let mut lines = vec!["flowchart RL".to_owned()];
        for (at, node) in self.nodes.iter().enumerate() {
            lines.push(format!("  n{at}[\"{}\"]", node.label(escape, "<br>")));
            lines.extend(node.fill().map(|fill| format!("  style n{at} fill:{fill},color:#000")));
        }
        lines.extend(self.edges().map(|(from, to)| format!("  n{from} --> n{to}")));
        lines.join("\n")
    }

    pub fn json(&self) -> Json {
        let resource = |node: &GraphNode| {
            let needs: Vec<_> =
                node.needs.iter().filter_map(|need| Some(&self.nodes.get(*need)?.address)).collect();
            let action = node.change.map(|(effect, _)| effect);
            json!({"logical_id": node.address, "type": node.resource_type, "action": action, "depends_on": needs})
        };
        json!({"stack": self.stack, "resources": self.nodes.iter().map(resource).collect::<Json>()})
    }
}
