//! Reads the fields of one command in one format, in the tight or the loose encoding.

use super::flags::FlagBlock;
use super::{Certainty, Source, ids};
use crate::limits::VALUES;
use crate::protocol::openwire::cache::Cached;
use crate::protocol::openwire::format::Format;
use crate::protocol::openwire::head::{HEAD_LENGTH, MAGIC};
use crate::protocol::openwire::layout::{Category, FieldKind, FieldSpec, Layout};
use crate::protocol::openwire::limits::ID_TEXT;
use crate::protocol::openwire::table::{self, STACK_FRAME, THROWABLE};
use crate::protocol::openwire::tokens::{CompactRange, Token, Tokens};
use crate::util::cursor::{Cursor, Flaw, Problem, Read};

/// The number of a slot is a Java `short` that is not negative.
const LAST_SLOT: u16 = i16::MAX as u16;
/// A sender gives a new value the slot -1 if its cache has no room for it.
const NO_SLOT: u16 = u16::MAX;

/// One attempt to read a command into [`Tokens`].
///
/// Two parameters recur in its methods. `depth` is the nesting so far, which is limited. `index` is
/// the place in the list of tokens where the caller will put the token that is returned. An object
/// is put there before its own fields are read, so that it can be found even if they are cut short.
pub struct Reader<'t, 'a> {
    source: Source<'a>,
    format: Format,
    certainty: Certainty,
    tokens: &'t mut Tokens,
    cursor: Cursor<'a>,
    /// The flags of the tight encoding. In the loose encoding there are none here.
    flags: FlagBlock<'a>,
}

impl<'t, 'a> Reader<'t, 'a> {
    pub fn new(
        source: Source<'a>,
        format: Format,
        certainty: Certainty,
        tokens: &'t mut Tokens,
    ) -> Self {
        Reader {
            source,
            format,
            certainty,
            tokens,
            cursor: source.cursor,
            flags: FlagBlock::default(),
        }
    }

    /// Reads the command, checks that it fills its frame, and returns the frame's length.
    pub fn frame(mut self) -> Read<usize> {
        self.command()?;
        let end = self.cursor.position();
        let fills_frame = self.source.length.is_none_or(|length| length == end);
        let uses_all_flags = self.certainty == Certainty::Known || self.flags.is_used_up();
        if fills_frame && uses_all_flags {
            Ok(end)
        } else {
            Err(Flaw::expected(
                "the frame to end after the command's last field",
                end,
            ))
        }
    }

    fn command(&mut self) -> Read<()> {
        let at = self.cursor.position();
        let code = self.cursor.u8()?;
        let layout =
            table::command_layout(code).ok_or(Flaw::expected("the type of a command", at))?;
        self.tokens.list.push(Token::Object { code, first: 1 });
        let first = self.reserve(layout.fields.len())?;
        if self.format.tight {
            self.flags = FlagBlock::read(&mut self.cursor)?;
        }
        self.fields(layout, first, 0)
    }

    /// Appends `count` unknown tokens to the list, and returns the index of the first.
    fn reserve(&mut self, count: usize) -> Read<usize> {
        let first = self.tokens.list.len();
        if first + count > self.source.max_tokens {
            return Err(self.cursor.flaw(Problem::Beyond(&VALUES)));
        }
        self.tokens.list.resize(first + count, Token::Unknown);
        Ok(first)
    }

    /// Reads an object's fields into the tokens that have been reserved from the index `first` on.
    fn fields(&mut self, layout: &Layout, first: usize, depth: usize) -> Read<()> {
        let depth = self.cursor.deeper(depth)?;
        for (index, spec) in (first..).zip(layout.fields) {
            if self.certainty == Certainty::Guessed {
                self.note_version_change(spec);
            }
            let is_sent = (spec.since..=spec.until).contains(&self.format.version);
            self.tokens.list[index] = if is_sent {
                self.field(spec.kind, index, depth)?
            } else {
                Token::Absent
            };
        }
        Ok(())
    }

    /// Notes the version, up to the guessed one, that added or removed this field. If the guess
    /// fails further on, the versions before that one are still worth trying.
    fn note_version_change(&mut self, spec: &FieldSpec) {
        let version = self.format.version;
        if version >= spec.since {
            let changed_in = if version > spec.until {
                spec.until + 1
            } else {
                spec.since
            };
            let mismatch = &mut self.tokens.mismatch;
            mismatch.same_since_version = mismatch.same_since_version.max(changed_in);
        }
    }

    fn field(&mut self, kind: FieldKind, index: usize, depth: usize) -> Read<Token> {
        Ok(match kind {
            FieldKind::Flag => Token::Flag(self.flag()?),
            FieldKind::Byte | FieldKind::Choice(_) => Token::Int(self.cursor.i8()?.into()),
            FieldKind::Int => Token::Int(self.cursor.i32()?.into()),
            FieldKind::Long | FieldKind::Instant => Token::Int(self.long()?),
            FieldKind::Text | FieldKind::Password | FieldKind::Settings => self.text(kind)?,
            FieldKind::Bytes | FieldKind::Primitives | FieldKind::Content => self.bytes(kind)?,
            FieldKind::Nested(category) => self.nested(category, index, depth)?,
            FieldKind::Cached(category) if self.format.cache => {
                self.cached(category, index, depth)?
            }
            FieldKind::Cached(category) => self.nested(category, index, depth)?,
            FieldKind::Array(category) => self.array(category, depth)?,
            FieldKind::Throwable => self.throwable(depth)?,
            FieldKind::StackTrace | FieldKind::Cause => self.exception_detail(kind, depth)?,
            FieldKind::Magic => self.magic()?,
            FieldKind::Derived => Token::Absent,
        })
    }

    /// Reads a boolean, which is a bit in the tight encoding and a byte in the loose one.
    fn flag(&mut self) -> Read<bool> {
        let at = self.cursor.position();
        if self.format.tight {
            return self
                .flags
                .next_flag()
                .ok_or(Flaw::expected("more flags than were sent", at));
        }
        match self.cursor.u8()? {
            0 => Ok(false),
            1 => Ok(true),
            _ => Err(Flaw::expected("a flag of 0 or 1", at)),
        }
    }

    /// Reads the flag in front of a field that can be null, and returns whether it is null.
    fn is_null(&mut self) -> Read<bool> {
        Ok(!self.flag()?)
    }

    fn long(&mut self) -> Read<i64> {
        if !self.format.tight {
            return self.cursor.i64();
        }
        // Two flags say whether the number takes 0, 2, 4 or 8 bytes.
        match (self.flag()?, self.flag()?) {
            (false, false) => Ok(0),
            (false, true) => self.cursor.u16().map(i64::from),
            (true, false) => self.cursor.u32().map(i64::from),
            (true, true) => self.cursor.i64(),
        }
    }

    fn magic(&mut self) -> Read<Token> {
        let at = self.cursor.position();
        if self.cursor.take(MAGIC.len())? != MAGIC {
            return Err(Flaw::expected("the word ActiveMQ", at));
        }
        Ok(Token::Absent)
    }

    /// Reads a string, and notes where it lies if it must be masked.
    fn text(&mut self, kind: FieldKind) -> Read<Token> {
        if self.is_null()? {
            return Ok(Token::Absent);
        }
        if self.format.tight {
            // ASCII is also valid as modified UTF-8, so this flag changes nothing for us.
            let _is_ascii = self.flag()?;
        }
        let size = usize::from(self.cursor.u16()?);
        let start = self.cursor.position();
        let text = self.cursor.take(size)?;
        if kind.is_secret(text) {
            self.tokens.passwords.push(start..start + size);
        }
        Ok(Token::Bytes(CompactRange::new(start..start + size)))
    }

    /// Reads an array of bytes, and notes where it lies if it is a content or a map.
    fn bytes(&mut self, kind: FieldKind) -> Read<Token> {
        if self.is_null()? {
            return Ok(Token::Absent);
        }
        let at = self.cursor.position();
        let Ok(size) = usize::try_from(self.cursor.i32()?) else {
            return Err(Flaw::expected("a size of 0 or more", at));
        };
        let start = self.cursor.position();

        // A content is noted before it is read, because even a part of one is shown and masked.
        if matches!(kind, FieldKind::Content) {
            if self.tokens.content.is_none() {
                self.tokens.content = Some(start..start + size);
                self.tokens.tail_fills_no_slot = self.tail_fills_no_slot();
            } else {
                self.tokens.attached_contents.push(start..start + size);
            }
        }
        self.cursor.take(size)?;
        if matches!(kind, FieldKind::Primitives) {
            self.tokens.maps.push(start..start + size);
        }
        Ok(Token::Bytes(CompactRange::new(start..start + size)))
    }

    /// Looks ahead at the flags of the three fields behind a message's content, and returns whether
    /// they leave the cache as it is. The loose encoding has no flags ahead, and gives `false`.
    fn tail_fills_no_slot(&self) -> bool {
        let mut flags = self.flags;
        let _has_properties = flags.next_flag();
        let has_data_structure = flags.next_flag();
        let target_consumer_is_new = flags.next_flag();
        has_data_structure == Some(false) && target_consumer_is_new == Some(false)
    }

    /// Reads a field that holds null, or an object that `category` admits.
    fn nested(&mut self, category: Category, index: usize, depth: usize) -> Read<Token> {
        if self.is_null()? {
            return Ok(Token::Absent);
        }
        let at = self.cursor.position();
        let code = self.cursor.u8()?;
        let layout = table::layout_of(code)
            .filter(|layout| category.admits(layout.category))
            .ok_or(Flaw::expected("a type of object that fits its field", at))?;
        self.tokens.typed_objects += 1;
        let first = self.reserve(layout.fields.len())?;
        self.tokens.list[index] = Token::Object {
            code,
            first: first as u32,
        };

        // A broker may pass on a message in the very bytes in which it received it. A flag says so,
        // and the message then comes as a whole frame, with a head and flags of its own.
        let may_be_frame = self.format.tight
            && matches!(layout.category, Category::Message | Category::WireFormat);
        if may_be_frame && self.flag()? {
            self.cursor.take(HEAD_LENGTH)?;
            let outer_flags = self.flags;
            self.flags = FlagBlock::read(&mut self.cursor)?;
            self.fields(layout, first, depth)?;
            self.flags = outer_flags;
        } else {
            self.fields(layout, first, depth)?;
        }

        let frame = self.cursor.since(0);
        let token = ids::token_for_object(self.tokens, frame, code, layout.category, first);
        self.check_id_text()?;
        Ok(token)
    }

    /// Reads a field that goes through the cache. It has a flag and the number of a slot. If the
    /// flag is set, a new value for that slot follows.
    fn cached(&mut self, category: Category, index: usize, depth: usize) -> Read<Token> {
        let is_new = self.flag()?;
        let at = self.cursor.position();
        let slot = self.cursor.u16()?;
        if is_new && (slot <= LAST_SLOT || slot == NO_SLOT) {
            let token = self.nested(category, index, depth)?;
            self.tokens.cache_updates.insert(slot, token);
            return Ok(token);
        }
        if slot > LAST_SLOT {
            return Err(Flaw::expected("a slot of the cache", at));
        }

        let token = self.look_up(slot);
        if let Token::Id(found, _) = token
            && !category.admits(found)
        {
            return Err(Flaw::expected(
                "a slot of the cache that fits its field",
                at,
            ));
        }
        self.check_id_text()?;
        Ok(token)
    }

    /// Returns the token for what a slot of the cache holds at this point of the command.
    fn look_up(&mut self, slot: u16) -> Token {
        // An earlier field of this same command may have filled the slot.
        if let Some(&token) = self.tokens.cache_updates.get(&slot) {
            return match token {
                Token::Absent | Token::Id(..) => token,
                _ => Token::Unknown,
            };
        }
        match self.source.slots.get(&slot) {
            None => Token::UnseenSlot(slot),
            Some(Cached::Null) => Token::Absent,
            Some(Cached::Id(category, text)) => {
                let start = self.tokens.id_text.len();
                self.tokens.id_text.extend_from_slice(text);
                Token::Id(*category, CompactRange::new(start..start + text.len()))
            }
        }
    }

    /// Fails if the texts of the command's ids have grown beyond their limit.
    fn check_id_text(&self) -> Read<()> {
        if self.tokens.id_text.len() > ID_TEXT.max {
            return Err(self.cursor.flaw(Problem::Beyond(&ID_TEXT)));
        }
        Ok(())
    }

    /// Reads a field that holds null, or an array of objects that `category` admits.
    fn array(&mut self, category: Category, depth: usize) -> Read<Token> {
        if self.is_null()? {
            return Ok(Token::Absent);
        }
        self.list(depth, |reader, index, depth| {
            reader.nested(category, index, depth)
        })
    }

    /// Reads a count, and then that many elements by calling `element(self, index, depth)`.
    fn list(
        &mut self,
        depth: usize,
        element: impl Fn(&mut Self, usize, usize) -> Read<Token>,
    ) -> Read<Token> {
        let depth = self.cursor.deeper(depth)?;
        let count = usize::from(self.cursor.u16()?);
        // Each element takes at least a flag or a byte. We reserve no tokens for more than there
        // can be, and ask for more bytes instead.
        let bytes_left = self.cursor.rest().len();
        if count > bytes_left + self.flags.bit_count() {
            return Err(self.cursor.flaw(Problem::Short(bytes_left + 1)));
        }

        let first = self.reserve(count)?;
        for index in first..first + count {
            self.tokens.list[index] = element(self, index, depth)?;
        }
        Ok(Token::List(CompactRange::new(first..first + count)))
    }

    /// Reads a field that holds null or an exception.
    fn throwable(&mut self, depth: usize) -> Read<Token> {
        if self.is_null()? {
            return Ok(Token::Absent);
        }
        self.untyped_object(&THROWABLE, depth).map(Token::Throwable)
    }

    /// Reads an exception's stack trace or its cause, which are sent only if that was agreed.
    fn exception_detail(&mut self, kind: FieldKind, depth: usize) -> Read<Token> {
        self.tokens.mismatch.reached_stack_trace = true;
        if !self.format.stack_traces {
            return Ok(Token::Absent);
        }
        match kind {
            FieldKind::StackTrace => self.list(depth, |reader, _, depth| {
                reader
                    .untyped_object(&STACK_FRAME, depth)
                    .map(Token::StackFrame)
            }),
            _ => self.throwable(depth),
        }
    }

    /// Reads an object that has no type in front, and returns the index of its first field.
    fn untyped_object(&mut self, layout: &Layout, depth: usize) -> Read<u32> {
        let first = self.reserve(layout.fields.len())?;
        self.fields(layout, first, depth)?;
        Ok(first as u32)
    }
}
