//! Presents JSON text as values, one level at a time and without building a tree.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer;
use serde::de::{self, MapAccess, SeqAccess};
use serde_json::value::RawValue;

use crate::model::{Field, Fields, Put, Value, Visitor};

/// Parses the top level of the JSON text, and returns the result of `test` for that value.
///
/// The members of an object or an array stay JSON text. So does a number, which keeps every digit.
pub fn test_top_level(json: &str, test: &mut dyn FnMut(Value<'_>) -> bool) -> bool {
    let json = json.trim_ascii();
    match json.as_bytes().first() {
        Some(b'{') => test(Value::Map(&Container(json))),
        Some(b'[') => test(Value::List(&Container(json))),
        Some(b'"') => test(Value::Text(unquote(json).as_bytes())),
        Some(b't') => test(Value::Bool(true)),
        Some(b'f') => test(Value::Bool(false)),
        Some(b'n') => test(Value::Null),
        _ => test(Value::Json(json)),
    }
}

/// Returns the content of a JSON string. It is copied only if it has escapes.
fn unquote(string: &str) -> Cow<'_, str> {
    if string.contains('\\') {
        Cow::Owned(serde_json::from_str(string).unwrap_or_default())
    } else {
        Cow::Borrowed(string.trim_matches('"'))
    }
}

/// The text of a JSON object or array, whose members are its fields.
struct Container<'a>(&'a str);

impl Fields for Container<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        // This cannot fail, because the text was checked when it became a `Value::Json`.
        serde_json::Deserializer::from_str(self.0)
            .deserialize_any(MemberForwarder { visitor })
            .ok();
    }
}

/// A serde visitor that passes each member of an object or array to a visitor of fields.
struct MemberForwarder<'a> {
    visitor: &'a mut dyn Visitor,
}

impl<'de> de::Visitor<'de> for MemberForwarder<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            let name = unquote(key.get());
            self.visitor
                .field(Field::new(&*name, Value::Json(value.get())));
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<&RawValue>()? {
            self.visitor.put("", Value::Json(item.get()));
        }
        Ok(())
    }
}
