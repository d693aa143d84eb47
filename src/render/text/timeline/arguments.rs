//! Fits a command's key arguments into a part of a line. The commands listing has them all.

use crate::render::text::kit::describe::{self, NAME_ROOM};
use crate::render::text::kit::{Text, value};
use crate::views::arguments::{KeyArgument, KeyArguments, NamedValue, REASON_ROOM, SETTING_ROOM};

/// No further detail is added once the arguments take about this many columns.
const ROOM: usize = 72;

pub fn of_command(arguments: &KeyArguments) -> Text {
    Words::fit(arguments, &[]).into_text()
}

/// A reply shares a line with its request, so it leaves out the words that fitted there.
pub fn of_reply(reply: &KeyArguments, request: &KeyArguments) -> Text {
    let request = Words::fit(request, &[]);
    Words::fit(reply, &request.shown).into_text()
}

/// The arguments that fit, one word for each.
struct Words {
    shown: Vec<Text>,
    /// Some details were left out.
    is_cut: bool,
}

impl Words {
    fn fit(arguments: &KeyArguments, already_shown: &[Text]) -> Words {
        let is_new = |word: &Text| !already_shown.contains(word);
        let essentials = arguments.essentials.iter().map(word).filter(is_new);
        let mut words = Words {
            shown: essentials.collect(),
            is_cut: arguments.has_too_many_details,
        };

        let mut used: usize = words.shown.iter().map(Text::size).sum();
        for detail in arguments.details.iter().map(word).filter(is_new) {
            if used >= ROOM {
                words.is_cut = true;
                break;
            }
            used += detail.width() + 1;
            words.shown.push(detail);
        }
        words
    }

    fn into_text(mut self) -> Text {
        if self.is_cut {
            self.shown.push("…".into());
        }
        Text::join(self.shown, " ")
    }
}

fn word(argument: &KeyArgument) -> Text {
    match argument {
        KeyArgument::Reason(explanation) => describe::explanation(explanation, REASON_ROOM),
        KeyArgument::Software(software) => describe::product(software),
        KeyArgument::MainSubject(subject) => Text::from_wire_up_to(subject, NAME_ROOM),
        KeyArgument::Subject(subject) => name_and_value(subject, NAME_ROOM),
        KeyArgument::Setting(setting) => name_and_value(setting, SETTING_ROOM),
        KeyArgument::Whole(argument) => name_and_value(argument, usize::MAX),
        KeyArgument::Flag(name) => Text::from_wire(name),
        KeyArgument::Identifier { name, start, end } => {
            let mut text = Text::default();
            describe::name_and_equals(&mut text, name).wire_up_to(start, NAME_ROOM);
            if let Some(end) = end {
                text.put("…").wire(end);
            }
            text
        }
    }
}

fn name_and_value(argument: &NamedValue, room: usize) -> Text {
    let mut text = Text::default();
    describe::name_and_equals(&mut text, &argument.name);
    value::inline(&mut text, argument.value.value(), room);
    text
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;
    use crate::model::{Node, Table};
    use crate::views::wire_excerpt;

    fn any_node() -> impl Strategy<Value = Node> {
        let leaf = prop_oneof![
            Just(Node::Null),
            (0..20i64).prop_map(Node::Int),
            "[a 键]{0,3}|[a-c键]{0,90}".prop_map(Node::text),
            "\"[a键]{0,90}\"".prop_map(|json| Node::Json(json.into())),
            vec(any::<u8>(), 0..90).prop_map(|bytes| Node::Bytes(bytes.into())),
        ];
        leaf.prop_recursive(4, 64, 12, |node| {
            let map = vec(("[ab]{0,3}|[a键]{100,130}", node.clone()), 0..12).prop_map(|entries| {
                let mut table = Table::default();
                for (name, node) in entries {
                    table.push(name, node);
                }
                Node::Map(table)
            });
            prop_oneof![vec(node, 0..12).prop_map(Node::list), map]
        })
    }

    fn drawn(node: &Node, room: usize) -> Text {
        let mut text = Text::default();
        value::inline(&mut text, node.value(), room);
        text
    }

    proptest! {
        #![proptest_config(crate::seeded(512))]

        #[test]
        fn an_excerpt_is_drawn_like_the_whole_value(node in any_node(), room in 1..200usize) {
            let excerpt = wire_excerpt::value(node.value(), room);
            prop_assert_eq!(drawn(&excerpt, room), drawn(&node, room));
        }
    }
}
