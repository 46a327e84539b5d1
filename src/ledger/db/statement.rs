//! Statements over many rows, for either database.

use std::fmt::Write;

use crate::model::state::Cell;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

pub struct SqlStatement {
    pub sql: String,
    pub parameters: Vec<Cell>,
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

    /// `{head} SELECT … {tail}`, where the query gives `rows`: at least one, and no two alike. A column
    /// that is the same in all of them is sent once.
    pub fn over_rows(self, head: &str, rows: &[Vec<&Cell>], tail: &str) -> SqlStatement {
        let (mut sql, mut parameters, mut varying) = (head.to_owned(), Vec::new(), Vec::new());
        for (column, first) in rows[0].iter().enumerate() {
            sql.push_str(if column == 0 { " SELECT " } else { "," });
            if rows.iter().all(|row| row[column] == *first) {
                self.placeholders(&mut sql, parameters.len(), 1);
                parameters.push(Cell::clone(first));
            } else {
                varying.push(column);
                let _ = write!(sql, "column{}", varying.len());
            }
        }
        if !varying.is_empty() {
            for (index, row) in rows.iter().enumerate() {
                sql.push_str(if index == 0 { " FROM (VALUES (" } else { "),(" });
                self.placeholders(&mut sql, parameters.len(), varying.len());
                parameters.extend(varying.iter().map(|column| row[*column].clone()));
            }
            sql.push_str(")) AS given");
        }
        // Without a WHERE, SQLite would read ON CONFLICT as the condition of a join.
        sql.extend([" WHERE true ", tail]);
        SqlStatement { sql, parameters }
    }
}
