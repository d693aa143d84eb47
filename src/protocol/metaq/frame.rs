//! A command's line together with the data behind it, whether whole or with holes.

use std::ops::Range;

use super::line::{Line, Verb};
use super::salvage::{Continuation, RecordFinder};
use crate::model::{Body, Command, Effect, Field, Purpose, Scope, Turn, Visitor, Wire};
use crate::protocol::{Damaged, Emitter};

/// One command. All offsets count from the start of its line.
pub struct Frame<'a> {
    pub line: Line<'a>,
    /// The line and its data, up to the first hole.
    pub bytes: &'a [u8],
    /// The unbroken pieces behind holes, in order, each with its offset.
    pub later_pieces: &'a [(usize, &'a [u8])],
    /// What the frame lacks, or `None` if it is whole.
    pub damage: Option<&'a Damaged<'a>>,
}

impl<'a> Frame<'a> {
    /// Returns the data behind the line.
    pub fn data(&self) -> Body<'a> {
        self.part(self.line.size..self.line.frame_size())
    }

    /// Returns a part of the frame: its bytes up to the first hole, and an account of the rest.
    pub fn part(&self, part: Range<usize>) -> Body<'a> {
        let piece = self.piece_at(part.start);
        let bytes = &piece[..part.len().min(piece.len())];
        let damage = self.damage.filter(|_| bytes.len() < part.len());
        Body {
            size: part.len() as u64,
            missing: damage.map_or(0, |damage| damage.missing_in(part)),
            truncated: damage.is_some_and(|damage| damage.truncated),
            ..Body::whole(bytes)
        }
    }

    /// Returns the bytes from this offset to the next hole. Within a hole, there are none.
    pub fn piece_at(&self, offset: usize) -> &'a [u8] {
        let started = &self.later_pieces[..self.later_pieces_up_to(offset)];
        let (start, piece) = started.last().copied().unwrap_or((0, self.bytes));
        piece.get(offset - start..).unwrap_or_default()
    }

    /// Returns the offset of the first valid record in the pieces that start behind `offset`.
    pub fn record_after_hole(&self, offset: usize) -> Option<usize> {
        let following = &self.later_pieces[self.later_pieces_up_to(offset)..];
        following.iter().find_map(|(start, piece)| {
            let mut finder = RecordFinder::default();
            finder.allow_for(piece.len());
            let (at, _) = finder.find(piece, Continuation::Ended).ok()?;
            Some(start + at)
        })
    }

    /// Returns how many of the later pieces start at or before this offset.
    fn later_pieces_up_to(&self, offset: usize) -> usize {
        self.later_pieces
            .partition_point(|(start, _)| *start <= offset)
    }

    /// Reports the frame's command. A result's text is shown as one more of its arguments.
    pub fn emit_command(
        &self,
        purpose: Purpose,
        turn: Turn,
        effects: &[Effect<'_>],
        out: &mut Emitter<'_>,
    ) {
        let bodies = out.context.disclosure.bodies;
        let args = |visitor: &mut dyn Visitor| {
            self.line.walk(bodies, visitor);
            let data = self.data();
            if self.line.verb == Verb::Result && data.is_whole() {
                visitor.field(Field::new("text", data.bytes).at(data.bytes));
            }
        };
        out.command(Command {
            method: self.line.verb.name(),
            args: &args,
            channel: None,
            scope: Scope::default(),
            purpose,
            turn,
            effects,
            wire: Wire::new(&[self.bytes]),
        });
    }
}
