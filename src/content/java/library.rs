//! What the JDK's own classes stand for. One that is not as expected is shown by its fields.

use super::stream::{Item, Object, Part};
use super::time;
use crate::limits::JAVA_NUMBER;
use crate::model::WireType;
use crate::util::cursor::Cursor;

pub enum Meaning<'a> {
    /// A box or a wrapper.
    Same(Item<'a>),
    Text(String, Option<WireType>),
    List(Vec<Item<'a>>),
    /// Keys and values in turn.
    Map(Vec<Item<'a>>),
}

pub fn unboxed<'a>(parts: &[Part<'a>]) -> Option<Item<'a>> {
    let part = parts.last()?;
    match part.class.strip_prefix(b"java.lang.")? {
        b"Boolean" | b"Byte" | b"Character" | b"Short" | b"Integer" | b"Long" | b"Float"
        | b"Double" => part
            .field("value")
            .filter(|value| !matches!(value, Item::Object(_) | Item::Block(_))),
        _ => None,
    }
}

pub fn meaning<'a>(parts: &[Part<'a>], objects: &[Object<'a>]) -> Option<Meaning<'a>> {
    // An application's subclass has a name and fields of its own to show.
    let own = parts.last().filter(|own| own.class.starts_with(b"java."))?;
    match (own.class, own.field("nanos")) {
        (b"java.sql.Timestamp", Some(Item::Int(nanos))) => {
            text(time::timestamp(parts[0].block()?.i64().ok()?, nanos)?)
        }
        _ => unboxed(parts)
            .map(Meaning::Same)
            .or_else(|| parts.iter().find_map(|part| known(part, objects))),
    }
}

fn known<'a>(part: &Part<'a>, objects: &[Object<'a>]) -> Option<Meaning<'a>> {
    let written = || {
        part.annotation
            .iter()
            .copied()
            .filter(|item| !matches!(item, Item::Block(_)))
    };
    let map = |items: Vec<_>| items.len().is_multiple_of(2).then_some(Meaning::Map(items));
    let same = |name| part.field(name).map(Meaning::Same);
    match str::from_utf8(part.class).ok()?.strip_prefix("java.")? {
        "util.ArrayList"
        | "util.LinkedList"
        | "util.ArrayDeque"
        | "util.PriorityQueue"
        | "util.HashSet"
        | "util.concurrent.CopyOnWriteArrayList" => Some(Meaning::List(written().collect())),
        // The comparator comes first.
        "util.TreeSet" => Some(Meaning::List(written().skip(1).collect())),
        "util.HashMap"
        | "util.TreeMap"
        | "util.Hashtable"
        | "util.IdentityHashMap"
        | "util.EnumMap" => map(written().collect()),
        "util.concurrent.ConcurrentHashMap" | "util.concurrent.ConcurrentSkipListMap" => {
            map(written()
                .take_while(|item| !matches!(item, Item::Null))
                .collect())
        }
        "util.CollSer" if part.integer("tag")? & 0xff == 3 => map(written().collect()),
        "util.CollSer" => Some(Meaning::List(written().collect())),
        "util.Vector" => {
            let Object::Array(_, items) = part.object("elementData", objects)? else {
                return None;
            };
            Some(Meaning::List(
                items
                    .get(..part.integer("elementCount")?.try_into().ok()?)?
                    .to_vec(),
            ))
        }
        "util.Arrays$ArrayList" => same("a"),
        "util.EnumSet$SerializationProxy" => same("elements"),
        "util.Collections$UnmodifiableCollection" | "util.Collections$SynchronizedCollection" => {
            same("c")
        }
        "util.Collections$UnmodifiableMap" | "util.Collections$SynchronizedMap" => same("m"),
        "util.Collections$EmptyList" | "util.Collections$EmptySet" => {
            Some(Meaning::List(Vec::new()))
        }
        "util.Collections$EmptyMap" => map(Vec::new()),
        "util.Collections$SingletonList" | "util.Collections$SingletonSet" => {
            Some(Meaning::List(vec![part.field("element")?]))
        }
        "util.Collections$SingletonMap" => map(vec![part.field("k")?, part.field("v")?]),
        "util.UUID" => {
            let hex = format!(
                "{:016x}{:016x}",
                part.integer("mostSigBits")?,
                part.integer("leastSigBits")?
            );
            let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &hex[group]);
            Some(Meaning::Text(groups.join("-"), Some(WireType::Uuid)))
        }
        "util.Date" => text(time::date(part.block()?.i64().ok()?)?),
        "time.Ser" => text(time::external(part.block()?)?),
        "math.BigInteger" => decimal(part, 0, objects),
        "math.BigDecimal" => {
            let Object::Instance(unscaled) = part.object("intVal", objects)? else {
                return None;
            };
            decimal(unscaled.last()?, part.integer("scale")?, objects)
        }
        _ => None,
    }
}

fn text<'a>(text: String) -> Option<Meaning<'a>> {
    Some(Meaning::Text(text, None))
}

fn decimal<'a>(integer: &Part<'a>, scale: i64, objects: &[Object<'a>]) -> Option<Meaning<'a>> {
    let Object::Bytes(magnitude) = integer.object("magnitude", objects)? else {
        return None;
    };
    let digits = (magnitude.len() <= JAVA_NUMBER).then(|| digits(magnitude))?;
    let sign = if integer.integer("signum")? < 0 {
        "-"
    } else {
        ""
    };
    let number = match usize::try_from(scale) {
        Ok(0) => format!("{sign}{digits}"),
        Ok(scale @ ..=JAVA_NUMBER) => {
            let padded = format!("{digits:0>width$}", width = scale + 1);
            let (whole, fraction) = padded.split_at(padded.len() - scale);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{sign}{digits}E{:+}", -i128::from(scale)),
    };
    Some(Meaning::Text(number, Some(WireType::Decimal)))
}

/// A big-endian number in decimal.
fn digits(magnitude: &[u8]) -> String {
    const LIMB: u64 = 10u64.pow(16);
    let mut limbs = vec![0];
    for &byte in magnitude {
        let mut carry = u64::from(byte);
        for limb in &mut limbs {
            carry += *limb << 8;
            (*limb, carry) = (carry % LIMB, carry / LIMB);
        }
        limbs.extend((carry > 0).then_some(carry));
    }
    let first = limbs.pop().unwrap_or(0).to_string();
    limbs
        .iter()
        .rev()
        .fold(first, |digits, limb| digits + &format!("{limb:016}"))
}

impl<'a> Part<'a> {
    fn field(&self, name: &str) -> Option<Item<'a>> {
        // No class that we know has more, and a hostile one must not make each look a long one.
        self.fields
            .iter()
            .take(16)
            .find(|field| field.0 == name.as_bytes())
            .map(|field| field.1)
    }

    fn integer(&self, name: &str) -> Option<i64> {
        match self.field(name)? {
            Item::Int(number) => Some(number.into()),
            Item::Long(number) => Some(number),
            _ => None,
        }
    }

    fn object<'g>(&self, name: &str, objects: &'g [Object<'a>]) -> Option<&'g Object<'a>> {
        if let Item::Object(id) = self.field(name)? {
            objects.get(id)
        } else {
            None
        }
    }

    fn block(&self) -> Option<Cursor<'a>> {
        if let Item::Block(bytes) = self.annotation.first()? {
            Some(Cursor::new(bytes))
        } else {
            None
        }
    }
}
