//! Shows JSON text as values, one level at a time and without building a tree.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer;
use serde::de::{MapAccess, SeqAccess};
use serde_json::value::RawValue;

use crate::model::{Field, Fields, Put, Value, Visitor};

/// Tests the outermost value. A number stays a `Value::Json`, so that it loses no digit.
pub fn open(json: &str, test: &mut dyn FnMut(Value<'_>) -> bool) -> bool {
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

fn unquote(string: &str) -> Cow<'_, str> {
    match string.contains('\\') {
        true => Cow::Owned(serde_json::from_str(string).unwrap_or_default()),
        false => Cow::Borrowed(string.trim_matches('"')),
    }
}

struct Container<'a>(&'a str);

impl Fields for Container<'_> {
    fn walk(&self, visitor: &mut dyn Visitor) {
        // The text was checked when it became a `Value::Json`.
        serde_json::Deserializer::from_str(self.0)
            .deserialize_any(Entries(visitor))
            .ok();
    }
}

struct Entries<'a>(&'a mut dyn Visitor);

impl<'de> serde::de::Visitor<'de> for Entries<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object or an array")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some((key, value)) = map.next_entry::<&RawValue, &RawValue>()? {
            self.0
                .field(Field::new(&*unquote(key.get()), Value::Json(value.get())));
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<&RawValue>()? {
            self.0.put("", Value::Json(item.get()));
        }
        Ok(())
    }
}
