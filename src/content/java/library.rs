//! Knows what objects of the JDK's own classes stand for, so that a `HashMap` is shown as a map
//! and a `BigDecimal` as a number. An object that is not as we expect is shown by its fields.

use super::stream::{ClassData, Item, Object};
use super::time;
use crate::limits::JAVA_NUMBER;
use crate::model::WireType;
use crate::util::cursor::Cursor;

/// How many of a class's fields are searched for a name. No class that we know has more, and a
/// hostile class must not make each look-up a long one.
const MOST_FIELDS: usize = 16;
/// The low byte of a `CollSer`'s tag if it stands for a `Map.of`, rather than a list or a set.
const IMMUTABLE_MAP_TAG: i64 = 3;

/// What an object of the JDK stands for.
pub enum Meaning<'a> {
    /// The object is a box or a wrapper around this item.
    Wrapped(Item<'a>),
    /// A number, a time or a UUID, written as text.
    Text(String, Option<WireType>),
    List(Vec<Item<'a>>),
    /// A map, as keys and values in turn.
    Map(Vec<Item<'a>>),
}

/// Returns the primitive in an instance of a class such as `java.lang.Integer`.
pub fn unboxed<'a>(classes: &[ClassData<'a>]) -> Option<Item<'a>> {
    let data = classes.last()?;
    match data.class.strip_prefix(b"java.lang.")? {
        b"Boolean" | b"Byte" | b"Character" | b"Short" | b"Integer" | b"Long" | b"Float"
        | b"Double" => data
            .field("value")
            .filter(|value| !matches!(value, Item::Object(_) | Item::Block(_))),
        _ => None,
    }
}

/// Returns what an instance stands for, or `None` if it is to be shown by its fields.
///
/// `classes` is what the instance's classes wrote, from its topmost superclass down to its own.
/// `objects` are all those of the stream, to which its fields may refer.
pub fn meaning<'a>(classes: &[ClassData<'a>], objects: &[Object<'a>]) -> Option<Meaning<'a>> {
    let own = classes.last()?;
    // An application's subclass has a name and fields of its own to show.
    if !own.class.starts_with(b"java.") {
        return None;
    }
    if own.class == b"java.sql.Timestamp"
        && let Some(Item::Int(nanos)) = own.field("nanos")
    {
        // The milliseconds are written by its superclass, `java.util.Date`.
        let millis = classes[0].first_block()?.i64().ok()?;
        return time::timestamp(millis, nanos).map(untyped_text);
    }
    if let Some(primitive) = unboxed(classes) {
        return Some(Meaning::Wrapped(primitive));
    }
    classes
        .iter()
        .find_map(|data| meaning_of_class(data, objects))
}

/// Returns what the data of one class in a hierarchy stands for, if we know the class.
fn meaning_of_class<'a>(data: &ClassData<'a>, objects: &[Object<'a>]) -> Option<Meaning<'a>> {
    // A collection writes its elements as objects. Its size and capacity are in block data.
    let written = || {
        data.annotation
            .iter()
            .copied()
            .filter(|item| !matches!(item, Item::Block(_)))
    };
    let map = |items: Vec<_>| items.len().is_multiple_of(2).then_some(Meaning::Map(items));
    let wrapped = |name| data.field(name).map(Meaning::Wrapped);

    match str::from_utf8(data.class).ok()?.strip_prefix("java.")? {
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
        // These two end their entries with a null.
        "util.concurrent.ConcurrentHashMap" | "util.concurrent.ConcurrentSkipListMap" => {
            map(written()
                .take_while(|item| !matches!(item, Item::Null))
                .collect())
        }
        // The collections of `List.of`, `Set.of` and `Map.of` are all written as a `CollSer`.
        "util.CollSer" if data.integer("tag")? & 0xff == IMMUTABLE_MAP_TAG => {
            map(written().collect())
        }
        "util.CollSer" => Some(Meaning::List(written().collect())),
        "util.Vector" => {
            let Object::Array(_, items) = data.object("elementData", objects)? else {
                return None;
            };
            let count = usize::try_from(data.integer("elementCount")?).ok()?;
            Some(Meaning::List(items.get(..count)?.to_vec()))
        }
        "util.Arrays$ArrayList" => wrapped("a"),
        "util.EnumSet$SerializationProxy" => wrapped("elements"),
        "util.Collections$UnmodifiableCollection" | "util.Collections$SynchronizedCollection" => {
            wrapped("c")
        }
        "util.Collections$UnmodifiableMap" | "util.Collections$SynchronizedMap" => wrapped("m"),
        "util.Collections$EmptyList" | "util.Collections$EmptySet" => {
            Some(Meaning::List(Vec::new()))
        }
        "util.Collections$EmptyMap" => map(Vec::new()),
        "util.Collections$SingletonList" | "util.Collections$SingletonSet" => {
            Some(Meaning::List(vec![data.field("element")?]))
        }
        "util.Collections$SingletonMap" => map(vec![data.field("k")?, data.field("v")?]),
        "util.UUID" => {
            let hex = format!(
                "{:016x}{:016x}",
                data.integer("mostSigBits")?,
                data.integer("leastSigBits")?
            );
            let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &hex[group]);
            Some(Meaning::Text(groups.join("-"), Some(WireType::Uuid)))
        }
        "util.Date" => time::date(data.first_block()?.i64().ok()?).map(untyped_text),
        "time.Ser" => time::java_time(data.first_block()?).map(untyped_text),
        "math.BigInteger" => decimal(data, 0, objects),
        "math.BigDecimal" => {
            let Object::Instance(unscaled) = data.object("intVal", objects)? else {
                return None;
            };
            decimal(unscaled.last()?, data.integer("scale")?, objects)
        }
        _ => None,
    }
}

fn untyped_text<'a>(text: String) -> Meaning<'a> {
    Meaning::Text(text, None)
}

/// Writes the `BigInteger` in `integer`, divided by ten to the power of `scale`, in decimal.
fn decimal<'a>(integer: &ClassData<'a>, scale: i64, objects: &[Object<'a>]) -> Option<Meaning<'a>> {
    let Object::Bytes(magnitude) = integer.object("magnitude", objects)? else {
        return None;
    };
    if magnitude.len() > JAVA_NUMBER {
        return None;
    }
    let digits = decimal_digits(magnitude);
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
        // The scale is negative, or so large that the zeros would be too many.
        _ => format!("{sign}{digits}E{:+}", -i128::from(scale)),
    };
    Some(Meaning::Text(number, Some(WireType::Decimal)))
}

/// Writes an unsigned big-endian number of any length in decimal.
fn decimal_digits(magnitude: &[u8]) -> String {
    const LIMB_DIGITS: usize = 16;
    const LIMB_BASE: u64 = 10u64.pow(LIMB_DIGITS as u32);

    // Each limb holds sixteen decimal digits of the number, and the least significant comes first.
    // For each byte, the number so far is multiplied by 256 and the byte is added.
    let mut limbs = vec![0];
    for &byte in magnitude {
        let mut carry = u64::from(byte);
        for limb in &mut limbs {
            let sum = *limb * 256 + carry;
            *limb = sum % LIMB_BASE;
            carry = sum / LIMB_BASE;
        }
        if carry > 0 {
            limbs.push(carry);
        }
    }

    let mut digits = limbs.pop().unwrap_or(0).to_string();
    for limb in limbs.iter().rev() {
        digits += &format!("{limb:0LIMB_DIGITS$}");
    }
    digits
}

impl<'a> ClassData<'a> {
    fn field(&self, name: &str) -> Option<Item<'a>> {
        self.fields
            .iter()
            .take(MOST_FIELDS)
            .find(|(field_name, _)| *field_name == name.as_bytes())
            .map(|&(_, value)| value)
    }

    /// Returns the value of a field that is an `int` or a `long`.
    fn integer(&self, name: &str) -> Option<i64> {
        match self.field(name)? {
            Item::Int(number) => Some(number.into()),
            Item::Long(number) => Some(number),
            _ => None,
        }
    }

    /// Returns the object, among the stream's `objects`, to which a field refers.
    fn object<'g>(&self, name: &str, objects: &'g [Object<'a>]) -> Option<&'g Object<'a>> {
        if let Item::Object(id) = self.field(name)? {
            objects.get(id)
        } else {
            None
        }
    }

    /// Returns a cursor on the block data with which the class's annotation starts, if it does.
    fn first_block(&self) -> Option<Cursor<'a>> {
        if let Item::Block(bytes) = self.annotation.first()? {
            Some(Cursor::new(bytes))
        } else {
            None
        }
    }
}
