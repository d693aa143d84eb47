//! Reads XML as a tree of values, and indents it for display.
//!
//! An element with nothing but text is that text. Any other is a map of its attributes (`@name`),
//! its children and its `#text`, in which children of the same name make a list. No DTD is read, so
//! an entity that one defines is never expanded.

use std::borrow::Cow;
use std::fmt::Display;

use encoding_rs::Encoding;
use foldhash::HashMap;
use quick_xml::escape::resolve_predefined_entity;
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, Writer, XmlVersion};

use super::limits::{Budget, Failure, explain};
use super::{Decoded, Format};
use crate::limits::NESTING;
use crate::model::{Node, Table};

const INDENT: usize = 2;

/// Returns the character set that the XML declaration names, unless the bytes are UTF-8. .NET
/// declares UTF-16 in any document that has been a string, however it is then encoded.
pub fn declared_charset(bytes: &[u8]) -> Option<&'static Encoding> {
    let valid = str::from_utf8(bytes).err()?.valid_up_to();
    let start = str::from_utf8(&bytes[..valid]).ok()?;
    let Ok(Event::Decl(declaration)) = Reader::from_str(start).read_event() else {
        return None;
    };
    Encoding::for_label(declaration.encoding()?.ok()?.as_bytes())
}

/// Reads a document that has one root element.
pub fn read(text: Cow<'_, str>) -> Result<Decoded<'_>, Failure> {
    let mut tree = Tree::default();
    let mut reader = Reader::from_str(&text);
    reader.config_mut().expand_empty_elements = true;
    loop {
        match reader.read_event() {
            Ok(Event::Eof) => break,
            Ok(event) => tree.add(event)?,
            Err(error) => {
                let at = reader.error_position();
                return Err(invalid(format_args!("at byte {at}, {error}")));
            }
        }
    }
    let node = tree.finish()?;
    Ok(Decoded {
        xml: Some(text),
        ..Decoded::owned(Format::Xml, node)
    })
}

/// Lays out a document that [`read`] has accepted, with each element on a line of its own.
pub fn indent(text: &str) -> Vec<u8> {
    let mut reader = Reader::from_str(text);
    let mut writer = Writer::new_with_indent(Vec::new(), ' ', INDENT);
    let mut events = std::iter::from_fn(|| reader.read_event().ok())
        .take_while(|event| *event != Event::Eof)
        .peekable();
    // White space between two tags is only the sender's own indentation.
    let mut follows_text = false;
    while let Some(event) = events.next() {
        let is_blank = matches!(&event, Event::Text(text) if text.trim_ascii().is_empty());
        if is_blank && !follows_text && !events.peek().is_some_and(is_text) {
            continue;
        }
        follows_text = is_text(&event);
        writer.write_event(event).expect("a vector takes any write");
    }
    writer.into_inner()
}

fn is_text(event: &Event<'_>) -> bool {
    matches!(event, Event::Text(_) | Event::GeneralRef(_))
}

/// Makes the error for invalid XML. The cause is cut short, because the crate's errors quote names
/// from the document, which can have any length.
fn invalid(cause: impl Display) -> Failure {
    Failure::Invalid(format!("not valid XML: {:.200}", cause.to_string()))
}

/// A document that is being read.
#[derive(Default)]
struct Tree {
    /// What stands outside of all elements.
    document: Element,
    /// The elements whose end is still to come, the innermost last.
    open: Vec<Element>,
    budget: Budget,
}

#[derive(Default)]
struct Element {
    name: String,
    /// The attributes and children, by name, in the order in which each name first came.
    members: Vec<(String, Vec<Node>)>,
    /// The index of each name in `members`.
    positions: HashMap<String, usize>,
    text: String,
}

impl Tree {
    fn add(&mut self, event: Event<'_>) -> Result<(), Failure> {
        match event {
            Event::Start(tag) => self.start(&tag)?,
            Event::End(_) => {
                if let Some(mut element) = self.open.pop() {
                    let name = std::mem::take(&mut element.name);
                    self.innermost().add(name, element.into_node());
                }
            }
            Event::Text(text) => self.innermost().text += &text.xml10_content(),
            Event::CData(text) => self.innermost().text += &text.xml10_content(),
            Event::GeneralRef(reference) => {
                let text = &mut self.innermost().text;
                if let Some(character) = reference.resolve_char_ref().map_err(invalid)? {
                    text.push(character);
                } else if let Some(replacement) = resolve_predefined_entity(&reference) {
                    text.push_str(replacement);
                } else {
                    text.extend(["&", &reference, ";"]);
                }
            }
            // Each of the others is a line of the indented text, so it counts too.
            _ => self.count(0)?,
        }
        Ok(())
    }

    fn start(&mut self, tag: &BytesStart<'_>) -> Result<(), Failure> {
        // An element can take two levels of the value: its own map, and a list of its namesakes.
        if 2 * (self.open.len() + 1) > NESTING.max {
            return Err(Failure::beyond(&NESTING));
        }
        self.count(tag.len())?;
        let mut element = Element {
            name: tag.name().0.into(),
            ..Element::default()
        };
        // The check for repeated attributes would compare each of them with all the others.
        for attribute in tag.attributes().with_checks(false) {
            self.count(0)?;
            let attribute = attribute.map_err(invalid)?;
            let value = attribute.normalized_value(XmlVersion::Implicit1_0);
            let value = value.as_deref().unwrap_or(&attribute.value);
            element.add(format!("@{}", attribute.key.0), Node::text(value));
        }
        self.open.push(element);
        Ok(())
    }

    fn innermost(&mut self) -> &mut Element {
        self.open.last_mut().unwrap_or(&mut self.document)
    }

    fn count(&mut self, size: usize) -> Result<(), Failure> {
        let counted = self.budget.spend(size);
        counted.map_err(|flaw| explain("XML", flaw))
    }

    fn finish(self) -> Result<Node, Failure> {
        if let Some(element) = self.open.last() {
            return Err(invalid(format_args!("<{}> is not closed", element.name)));
        }
        let has_one_root = matches!(&self.document.members[..], [(_, roots)] if roots.len() == 1);
        if !has_one_root || !self.document.text.trim_ascii().is_empty() {
            return Err(invalid("expected one element around everything else"));
        }
        Ok(self.document.into_node())
    }
}

impl Element {
    fn add(&mut self, name: String, node: Node) {
        match self.positions.get(&name) {
            Some(&position) => self.members[position].1.push(node),
            None => {
                self.positions.insert(name.clone(), self.members.len());
                self.members.push((name, vec![node]));
            }
        }
    }

    fn into_node(self) -> Node {
        let text = self.text.trim_ascii();
        if self.members.is_empty() {
            return Node::text(text);
        }
        let mut table = Table::default();
        for (name, nodes) in self.members {
            table.push(name, super::one_or_list(nodes));
        }
        if !text.is_empty() {
            table.push("#text", Node::text(text));
        }
        Node::Map(table)
    }
}
