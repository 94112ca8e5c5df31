// SPDX-License-Identifier: GPL-2.0

//! Cuts the file into small TOML documents, one for each peer or rule.
//!
//! The TOML parser can need hundreds of times its input in memory, so it never sees the whole file.

use toml_parser::lexer::TokenKind;
use toml_parser::Source;

use super::file::{Mistake, MistakeKind};

/// A peer with every setting, the longest name and the most addresses takes less than 1 KiB,
/// and a rule with the most ports and networks less than 5.
pub const MAX_SECTION_KIB: usize = 16;
/// A correct file needs 3. The parser's own limit, times that on dotted keys, overflows the stack.
pub const MAX_DEPTH: i32 = 8;

/// A document without the file's comments, blank lines and indentation.
#[derive(Default)]
pub struct Section {
    pub text: String,
    /// Offsets in `text`, each with the line of the file that it came from.
    origins: Vec<(usize, usize)>,
}

impl Section {
    pub fn line_at(&self, offset: usize) -> usize {
        let after = self.origins.partition_point(|&(start, _)| start <= offset);
        self.origins[..after].last().map_or(1, |&(_, line)| line)
    }

    pub fn mistake(&self, offset: usize, cause: MistakeKind) -> Mistake {
        Mistake {
            line: self.line_at(offset),
            cause,
        }
    }

    /// A section that starts with these arrays empty, so that the parser refuses to define one again.
    fn after(keys: &[String], line: usize) -> Result<Self, Mistake> {
        let mut section = Self::default();
        for key in keys {
            section.push(&format!("{key} = []\n"), line)?;
        }
        Ok(section)
    }

    fn is_at_line_start(&self) -> bool {
        self.text.is_empty() || self.text.ends_with('\n')
    }

    fn push(&mut self, text: &str, first_line: usize) -> Result<(), Mistake> {
        for (line, part) in (first_line..).zip(text.split_inclusive('\n')) {
            self.origins.push((self.text.len(), line));
            if self.text.len() + part.len() > MAX_SECTION_KIB << 10 {
                return Err(self.mistake(0, MistakeKind::LongTable));
            }
            self.text.push_str(part);
        }
        Ok(())
    }
}

/// Calls `visit` for each table such as `[[peer]]`, and each element of an array such as
/// `peer = [...]`.
pub fn for_each(
    file: &str,
    mut visit: impl FnMut(Section) -> Result<(), Mistake>,
) -> Result<(), Mistake> {
    let mut section = Section::default();
    let (mut line, mut depth, mut has_header) = (1, 0, false);
    // Those that come before the first table.
    let mut keys = Vec::new();
    for token in Source::new(file).lex() {
        let (start, end) = (token.span().start(), token.span().end());
        let text = &file[start..end];
        match token.kind() {
            TokenKind::Comment => {}
            TokenKind::Whitespace if section.is_at_line_start() => {}
            TokenKind::Whitespace => section.push(" ", line)?,
            TokenKind::Newline if section.is_at_line_start() && text != "\r" => {}
            TokenKind::Equals if depth == 0 && !has_header => {
                let key = section.text.rsplit('\n').next().unwrap_or_default();
                keys.push(key.trim().to_owned());
                section.push(text, line)?;
            }
            TokenKind::Comma if depth == 1 && !has_header => {
                section.push(",]", line)?;
                visit(std::mem::take(&mut section))?;
                if let Some((key, earlier)) = keys.split_last() {
                    section = Section::after(earlier, line)?;
                    section.push(&format!("{key} = ["), line)?;
                }
            }
            TokenKind::LeftSquareBracket | TokenKind::LeftCurlyBracket => {
                let is_header = file[start..].starts_with("[[") || (depth == 0 && text == "[");
                if section.is_at_line_start() && is_header {
                    // The first table stays with what precedes it, which may clash with it.
                    if has_header {
                        visit(section)?;
                        section = Section::after(&keys, line)?;
                    }
                    has_header = true;
                }
                depth += 1;
                section.push(text, line)?;
                if depth > MAX_DEPTH {
                    return Err(section.mistake(section.text.len(), MistakeKind::Deep));
                }
            }
            TokenKind::RightSquareBracket | TokenKind::RightCurlyBracket => {
                depth -= 1;
                section.push(text, line)?;
            }
            _ => section.push(text, line)?,
        }
        line += text.bytes().filter(|&byte| byte == b'\n').count();
    }
    visit(section)
}
