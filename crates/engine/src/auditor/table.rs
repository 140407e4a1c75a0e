//! The report's tables. Every cell is text, which is escaped here.

use maud::{Markup, html};

/// A cell of up to this many characters, such as a time, stays on one line.
const SHORT: usize = 24;

/// A heading that starts with `#` is of a column of numbers.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Markup {
    let rows: Vec<_> = rows.into_iter().collect();
    html! {
        @if rows.is_empty() { p.note { "None." } } @else {
            table {
                thead { tr { @for name in header { th.number[name.starts_with('#')] { (name.trim_start_matches('#')) } } } }
                @for row in rows {
                    tr { @for (cell, name) in row.iter().zip(header) {
                        td.number[name.starts_with('#')].short[cell.len() <= SHORT && !cell.contains('\n')] { (cell) }
                    } }
                }
            }
        }
    }
}
