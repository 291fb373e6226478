//! A report for a pull request or a CI summary.

use std::fmt::Write;

use super::charts::{Table, bar};
use super::document::{Block, to_text};

/// The width of text pictures, which lets them fit a pull request without scrolling sideways.
const PICTURE_WIDTH: usize = 72;

pub(crate) fn to_markdown(blocks: &[Block]) -> String {
    let mut out = String::new();
    let mut in_list = false;
    for block in blocks {
        let is_item = matches!(block, Block::Item(..) | Block::Advice { .. });
        if !(out.is_empty() || in_list && is_item) {
            out.push('\n');
        }
        in_list = is_item;
        match block {
            Block::Title(text) => writeln!(out, "### {}", escape(text)),
            Block::Heading(text) => writeln!(out, "**{}**", escape(text.trim())),
            Block::Line(_, text) => writeln!(out, "{}", escape(text)),
            Block::Item(_, text, _) | Block::Advice { text, .. } => {
                writeln!(out, "- {}", escape(text))
            }
            // These blocks hold no users' text, so nothing in them can close the code fence early.
            Block::Parts(_) | Block::Histogram(_) => {
                writeln!(out, "```text\n{}```", to_text(std::slice::from_ref(block), PICTURE_WIDTH))
            }
            Block::Pair(sections) => write!(out, "{}", to_markdown(&sections.concat())),
            Block::Details(blocks) => writeln!(
                out,
                "<details><summary>Figures</summary>\n\n{}\n</details>",
                to_markdown(blocks)
            ),
            Block::Table(table) => write!(out, "{}", to_table(table)),
        }
        .ok();
    }
    out
}

fn to_table(table: &Table) -> String {
    let columns = table.header.len();
    let line = |cells: Vec<String>, chart: String| {
        let chart = (!table.bars.is_empty()).then_some(chart);
        format!("| {} |\n", cells.into_iter().chain(chart).collect::<Vec<_>>().join(" | "))
    };
    let titles = table.header.iter().map(|&title| title.into());
    let rules = (0..columns).map(|column| if column == 0 { ":--" } else { "--:" }.into());
    let mut out = line(titles.collect(), String::new()) + &line(rules.collect(), ":--".into());
    for (index, (row, name)) in table.rows.iter().zip(table.names(60)).enumerate() {
        let chart = table.bars.get(index).map(|&(share, _)| bar(share, 20)).unwrap_or_default();
        out +=
            &line([&name].into_iter().chain(&row[1..]).map(|cell| escape(cell)).collect(), chart);
    }
    out
}

/// Escapes text, so that labels and errors cannot become markup, links, mentions or references to issues.
fn escape(text: &str) -> String {
    let text = text.trim_start();
    let mut out = String::new();
    for (index, c) in text.char_indices() {
        let (before, after) = (&text[..index], &text[index + c.len_utf8()..]);
        let starts_list = before.bytes().all(|byte| byte.is_ascii_digit())
            && "-+.)=".contains(c)
            && !after.starts_with(|c: char| c.is_ascii_digit());
        if "\\`*_[]<>|~&$#".contains(c) || starts_list {
            out.push('\\');
        }
        out.push(c);
        // GitHub finds mentions, issue numbers and URLs after it has removed backslash escapes. Only an
        // invisible word joiner keeps them from becoming links.
        let links = matches!(c, '@' | '#')
            || c == ':' && after.starts_with("//")
            || c == '.' && before.ends_with("www");
        if links {
            out.push_str("&#8288;");
        }
    }
    out
}
