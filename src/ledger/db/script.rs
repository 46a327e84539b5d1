//! Statements over many rows, made before they are sent so that several can travel together.

use std::fmt::Write;

use crate::model::state::{Cell, Row};

/// Well under either database's limit on parameters.
const ROWS_A_STATEMENT: usize = 128;
/// SQLite's driver keeps each text that it has prepared, so none may grow without bound.
const PARAMETERS_A_TRIP: usize = 4096;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    /// Appends `count` placeholders after `taken` others. SQLite takes `$1` too, but looks each one up
    /// by name, which is quadratic in a long statement.
    pub fn placeholders(self, sql: &mut String, taken: usize, count: usize) {
        for number in taken + 1..=taken + count {
            if number > taken + 1 {
                sql.push(',');
            }
            match self {
                Self::Postgres => _ = write!(sql, "${number}"),
                Self::Sqlite => sql.push('?'),
            }
        }
    }
}

/// What is sent to the database at once.
#[derive(Default)]
pub struct Trip {
    pub sql: String,
    pub parameters: Vec<Cell>,
    pub statements: usize,
}

/// Statements in order. On SQLite they share trips: a wait for the driver's thread costs more than most
/// statements do.
pub struct Script {
    dialect: Dialect,
    pub(in crate::ledger) trips: Vec<Trip>,
}

impl Script {
    pub fn new(dialect: Dialect) -> Self {
        Self { dialect, trips: Vec::new() }
    }

    /// Adds a statement that begins with `head`, and returns the trip that it is on.
    fn statement(&mut self, head: &str) -> &mut Trip {
        let has_room = |last: &mut Trip| last.parameters.len() < PARAMETERS_A_TRIP;
        let shared = self.trips.pop_if(|last| self.dialect == Dialect::Sqlite && has_room(last));
        let trip = self.trips.push_mut(shared.unwrap_or_default());
        trip.sql.extend([if trip.statements == 0 { "" } else { "; " }, head]);
        trip.statements += 1;
        trip
    }

    /// Adds a statement that has a `?` for each parameter.
    pub fn push(&mut self, text: &str, given: Row) {
        let (dialect, mut pieces) = (self.dialect, text.split('?'));
        let Trip { sql, parameters, .. } = self.statement(pieces.next().unwrap_or_default());
        for (parameter, piece) in given.into_iter().zip(pieces) {
            dialect.placeholders(sql, parameters.len(), 1);
            parameters.push(parameter);
            sql.push_str(piece);
        }
    }

    /// Adds `{head} SELECT … {tail}`, where the query gives `cells` as rows of `width`, no two alike.
    /// A column that is the same in all of them is sent once.
    pub fn over_rows(&mut self, head: &str, cells: &[&Cell], width: usize, tail: &str) {
        let dialect = self.dialect;
        for cells in cells.chunks(ROWS_A_STATEMENT * width) {
            let rows: Vec<_> = cells.chunks(width).collect();
            let Trip { sql, parameters, .. } = self.statement(head);
            let mut varying = Vec::new();
            for (column, first) in rows[0].iter().enumerate() {
                sql.push_str(if column == 0 { " SELECT " } else { "," });
                if rows.iter().all(|row| row[column] == *first) {
                    dialect.placeholders(sql, parameters.len(), 1);
                    parameters.push(Cell::clone(first));
                } else {
                    varying.push(column);
                    let _ = write!(sql, "column{}", varying.len());
                }
            }
            if !varying.is_empty() {
                parameters.reserve(rows.len() * varying.len());
                for (index, row) in rows.iter().enumerate() {
                    sql.push_str(if index == 0 { " FROM (VALUES (" } else { "),(" });
                    dialect.placeholders(sql, parameters.len(), varying.len());
                    parameters.extend(varying.iter().map(|column| row[*column].clone()));
                }
                sql.push_str(")) AS given");
            }
            // Without a WHERE, SQLite would read ON CONFLICT as the condition of a join.
            sql.extend([" WHERE true ", tail]);
        }
    }
}
